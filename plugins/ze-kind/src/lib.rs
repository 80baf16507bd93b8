//! memkind `ze`: memory on Intel GPUs, through Level Zero.

/// Calls Level Zero, and turns its result into an error that names the call.
macro_rules! call {
    ($function:ident $arguments:tt) => {
        call_in!($crate::loader(), $function $arguments)
            .and_then(|result| $crate::result::check(stringify!($function), result))
    };
}

/// One of Level Zero's structures, with zeros in the fields that are not given.
macro_rules! structure {
    ($type:ident: $tag:ident $(, $field:ident: $value:expr)* $(,)?) => {
        // SAFETY: its fields are integers and pointers.
        $type { stype: $tag, $($field: $value,)* ..unsafe { std::mem::zeroed() } }
    };
}

mod dma_buf;
mod gpu;
mod result;
mod stream;

use std::ptr::null_mut;
use std::sync::LazyLock;

use level_zero_sys::*;
use oxshmem_framework::{Error, Result, plugin};
use oxshmem_gpu_kind::{Driver, Kind, Library, Vendor, answer, call_in, open, text_in};

plugin! {
    /// Memory on Intel GPUs, through Level Zero.
    device_class "ze" => Kind<LevelZero>, priority 30;
}

/// A root device.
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

fn loader() -> Result<&'static Library> {
    static LOADER: LazyLock<Result<&Library>> =
        LazyLock::new(|| open("Level Zero", "libze_loader.so.1", 0));
    LOADER.clone()
}

/// Ordinals count through the GPUs of all drivers, in the loader's order.
fn devices() -> Result<&'static [Listed]> {
    static DEVICES: LazyLock<Result<Vec<Listed>>> = LazyLock::new(find_devices);
    DEVICES.as_deref().map_err(Error::clone)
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

fn find_devices() -> Result<Vec<Listed>> {
    loader()?;
    let mut devices = Vec::new();
    let mut facts = structure!(ze_device_properties_t: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
    // SAFETY: `list` gives room for as many as it asks for; the other pointer is to a local.
    unsafe {
        call!(zeInit(ZE_INIT_FLAG_GPU_ONLY))
            .map_err(|error| error.context("no driver has a usable device"))?;
        for driver in list(null_mut(), |n, all| call!(zeDriverGet(n, all)))? {
            for handle in list(null_mut(), |n, all| call!(zeDeviceGet(driver, n, all)))? {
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
    Ok(devices)
}

fn ordinal_of(handle: usize) -> Result<u32> {
    let found = devices()?.iter().position(|it| it.handle.addr() == handle);
    found.map(|ordinal| ordinal as u32).ok_or_else(|| {
        Error::failed(format_args!(
            "{handle:#x} is not a GPU that zeDeviceGet lists; for a tile, set ZE_AFFINITY_MASK or \
             ZE_FLAT_DEVICE_HIERARCHY so that it is"
        ))
    })
}

struct LevelZero;

impl Vendor for LevelZero {
    type Params = ();

    fn load((): ()) -> Result<Driver> {
        let version = |it: &Listed| {
            // SAFETY: the handle is a driver's, and the pointer is to a local.
            answer(|version| unsafe { call!(zeDriverGetApiVersion(it.driver, version)) })
        };
        let version = devices()?
            .first()
            .map(version)
            .transpose()?
            .unwrap_or_default();
        Ok(Driver {
            library: format!("Level Zero {}.{}", version >> 16, version as u16),
            current: || Ok(None),
            finish_current: || Ok(()),
            names: devices()?.iter().map(|it| it.name.clone()).collect(),
            open: |choice| Ok(Box::new(gpu::ZeGpu::open(choice)?)),
            ordinal_of,
            more_queues: None,
        })
    }
}
