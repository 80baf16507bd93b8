//! What the memory kinds for GPUs have in common.
//!
//! A plugin supplies its vendor's calls, as a [`Driver`], its [`Gpu`]s and their [`Stream`]s.
//! [`Kind`] makes a memkind component of them: it sets and restores the current device, checks
//! arguments, releases what was taken and builds the tickets.

mod buffer;
mod device;
mod library;
mod programs;
mod queue;
mod ranges;
mod reservation;
mod shared;
mod ticket;
mod vendor;
mod watchdog;

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use oxshmem_framework::{Component, Device, DeviceChoice, DeviceClass, Error, Host, Result};

pub use crate::library::*;
pub use crate::ticket::wrong_ticket;
pub use crate::vendor::*;
use crate::watchdog::Watchdog;

/// The memkind component for a vendor's GPUs.
pub struct Kind<V> {
    driver: Driver,
    host: Arc<dyn Host>,
    vendor: PhantomData<fn() -> V>,
}

impl<V: Vendor> Component for Kind<V> {
    type Params = V::Params;

    fn query(params: V::Params, host: Arc<dyn Host>) -> Result<Self> {
        // A broken driver must not stop a job that can do without it.
        let driver = V::load(params).map_err(Error::declined)?;
        if driver.names.is_empty() {
            return Err(Error::declined("the driver finds no device"));
        }
        host.log(1, &format!("using {}", driver.library))?;
        Ok(Self {
            driver,
            host,
            vendor: PhantomData,
        })
    }
}

impl<V: Vendor> DeviceClass for Kind<V> {
    fn devices(&self) -> Result<Vec<String>> {
        Ok(self.driver.names.clone())
    }

    fn open(&self, choice: DeviceChoice) -> Result<Arc<dyn Device>> {
        let ordinal = match choice.native_device {
            0 => choice.ordinal,
            handle => self.ordinal_of(handle)?,
        };
        let last = self.driver.names.len() - 1;
        if ordinal as usize > last {
            return Err(Error::failed(format_args!(
                "there is no device {ordinal}: the ordinals are 0 to {last}"
            )));
        }
        let gpu = (self.driver.open)(DeviceChoice { ordinal, ..choice })?;
        let watchdog = Watchdog::start(self.host.clone(), ordinal, self.driver.more_queues)?;
        device::open(gpu, ordinal, watchdog)
    }

    fn ordinal_of(&self, native_device: usize) -> Result<u32> {
        (self.driver.ordinal_of)(native_device)
    }

    fn current(&self) -> Result<Option<u32>> {
        (self.driver.current)()
    }

    fn finish_current(&self) -> Result<()> {
        self.current()?
            .map_or(Ok(()), |_| (self.driver.finish_current)())
    }

    fn peers(&self) -> Result<Vec<Vec<u32>>> {
        let ordinals = 0..self.driver.names.len() as u32;
        let open = |ordinal| {
            let gpu = (self.driver.open)(DeviceChoice {
                ordinal,
                ..DeviceChoice::default()
            })?;
            let identity = Current::enter(&*gpu).and_then(|_current| gpu.identity())?;
            Ok((ordinal, gpu, identity))
        };
        let all = ordinals.map(open).collect::<Result<Vec<_>>>()?;
        let peers_of = |(own, gpu, _): &(u32, Box<dyn Gpu>, _)| {
            let _current = Current::enter(&**gpu)?;
            let others = all.iter().filter(|it| it.0 != *own);
            others
                .filter_map(|(other, _, identity)| {
                    gpu.reaches(identity)
                        .map(|yes| yes.then_some(*other))
                        .transpose()
                })
                .collect()
        };
        all.iter().map(peers_of).collect()
    }
}

/// No update of what these locks guard can be left half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
