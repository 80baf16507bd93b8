//! memkind `ze`: memory on Intel GPUs, through Level Zero.

/// Calls Level Zero, and turns its result into an error that names the call.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::loader().and_then(|ze| {
            $crate::result::check(stringify!($function), ze.$function($($argument),*))
        })
    };
}

/// One of Level Zero's structures, with zeros in the fields that are not given.
macro_rules! structure {
    ($type:ident: $tag:ident $(, $field:ident: $value:expr)* $(,)?) => {
        $type { stype: $tag, $($field: $value,)* ..Default::default() }
    };
}

mod dma_buf;
mod gpu;
mod result;
mod stream;

use std::ptr::null_mut;
use std::sync::LazyLock;

use level_zero_sys::*;
use oxshmem_framework::{DeviceChoice, Error, Result, plugin};
use oxshmem_gpu_kind::{Driver, Gpu, Kind, Vendor, cannot_load, text_in};

plugin! {
    /// Memory on Intel GPUs, through Level Zero.
    device_class "ze" => Kind<ZeDriver>, priority 30;
}

/// A root device.
#[derive(Clone)]
struct Listed {
    driver: ze_driver_handle_t,
    handle: ze_device_handle_t,
    name: String,
    uuid: String,
    largest_allocation: u64,
}

// SAFETY: any thread may use these handles, which last as long as the process.
unsafe impl Send for Listed {}
// SAFETY: as above.
unsafe impl Sync for Listed {}

/// Ordinals count through the GPUs of all drivers, in the loader's order.
struct ZeDriver {
    devices: Vec<Listed>,
}

fn loader() -> Result<&'static Ze> {
    static LOADER: LazyLock<Result<Ze>> = LazyLock::new(|| {
        // SAFETY: the loader's constructors may run at any time.
        unsafe { Ze::new("libze_loader.so.1") }.map_err(|error| cannot_load("Level Zero", &error))
    });
    LOADER.as_ref().map_err(Error::clone)
}

/// Asks for a list's length and then for its items, which start as `blank`.
fn list<T: Clone>(blank: T, ask: impl Fn(*mut u32, *mut T) -> Result<()>) -> Result<Vec<T>> {
    let mut count = 0;
    ask(&mut count, null_mut())?;
    let mut items = vec![blank; count as usize];
    ask(&mut count, items.as_mut_ptr())?;
    items.truncate(count as usize);
    Ok(items)
}

impl Vendor for ZeDriver {
    type Params = ();

    fn load((): ()) -> Result<Box<dyn Driver>> {
        loader()?;
        let mut devices = Vec::new();
        // SAFETY: `list` gives room for as many as it asks for; the other pointer is to a local.
        unsafe {
            call!(zeInit(ZE_INIT_FLAG_GPU_ONLY))
                .map_err(|error| error.context("no driver has a usable device"))?;
            for driver in list(null_mut(), |n, all| call!(zeDriverGet(n, all)))? {
                for handle in list(null_mut(), |n, all| call!(zeDeviceGet(driver, n, all)))? {
                    let mut facts =
                        structure!(ze_device_properties_t: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
                    call!(zeDeviceGetProperties(handle, &mut facts))?;
                    devices.extend((facts.type_ == ZE_DEVICE_TYPE_GPU).then(|| Listed {
                        driver,
                        handle,
                        name: text_in(&facts.name),
                        uuid: format!("{:032x}", u128::from_be_bytes(facts.uuid.id)),
                        largest_allocation: facts.maxMemAllocSize,
                    }));
                }
            }
        }
        Ok(Box::new(Self { devices }))
    }
}

impl Driver for ZeDriver {
    fn devices(&self) -> Result<Vec<String>> {
        Ok(self.devices.iter().map(|it| it.name.clone()).collect())
    }

    fn open(&self, choice: DeviceChoice) -> Result<Box<dyn Gpu>> {
        Ok(Box::new(gpu::ZeGpu::open(&self.devices, choice)?))
    }

    fn ordinal_of(&self, native_device: usize) -> Result<u32> {
        let mut devices = self.devices.iter();
        let found = devices.position(|it| it.handle.addr() == native_device);
        found.map(|ordinal| ordinal as u32).ok_or_else(|| {
            Error::failed(format_args!(
                "{native_device:#x} is not a GPU that zeDeviceGet lists; for a tile, set \
                 ZE_AFFINITY_MASK or ZE_FLAT_DEVICE_HIERARCHY so that it is"
            ))
        })
    }
}
