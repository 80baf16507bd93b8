//! One device.

use std::ffi::{c_int, c_uint};
use std::mem::MaybeUninit;
use std::ptr::{self, null_mut};
use std::sync::OnceLock;

use oxshmem_framework::{Error, Grid, Language, Result};
use oxshmem_gpu_kind::*;

use crate::kernel;
use crate::library::{check, forget_error, hip};
use crate::plain::{self, Module, PlainStream};
use crate::sys::hipDeviceAttribute_t::hipDeviceAttributeFineGrainSupport;
use crate::sys::*;

const INVALID_VALUE: c_int = hipError_t::hipErrorInvalidValue as c_int;
const ROCM_6: c_int = 60_000_000;
/// `hipDeviceMallocFinegrained` and `hipDeviceMallocUncached`. Any other memory is coarse-grained:
/// coherent with peers only between kernels.
const FINE_GRAINED: c_uint = 1;
const UNCACHED: c_uint = 3;

pub struct Device {
    /// It is also the ordinal.
    pub handle: c_int,
    /// `hipMemoryTypeDevice`, which ROCm 6 renumbered.
    device_memory: u32,
    /// Without it HIP may give coarse-grained memory, and no error, for a request of fine.
    has_fine_grain: bool,
    /// That of all the queues, or null until it is made.
    stream: hipStream_t,
    /// With the atomics' kernel.
    module: OnceLock<(Module, usize)>,
}

impl Device {
    pub fn open(handle: c_int) -> Result<Self> {
        let question = hipDeviceAttributeFineGrainSupport;
        // SAFETY: the pointer is to a local.
        let version = answer(|it| unsafe { call!(hipRuntimeGetVersion(it)) })?;
        // SAFETY: as above.
        let fine = answer(|it| unsafe { call!(hipDeviceGetAttribute(it, question, handle)) })?;
        let mut gpu = Self {
            handle,
            device_memory: if version >= ROCM_6 { 2 } else { 1 },
            has_fine_grain: fine != 0,
            stream: null_mut(),
            module: OnceLock::new(),
        };
        gpu.stream = Current::enter(&gpu).and_then(|_current| create_stream())?;
        Ok(gpu)
    }

    /// If `address` is device memory: its device, and its flags of `hipExtMallocWithFlags`.
    fn examine(&self, address: usize) -> Result<Option<(c_int, c_uint)>> {
        let mut room = MaybeUninit::<hipPointerAttribute_t>::zeroed();
        let (found, pointer) = (room.as_mut_ptr(), ptr::with_exposed_provenance(address));
        // SAFETY: the answer is a local. Its type is read as an integer, whatever its value.
        unsafe {
            check("hipPointerGetAttributes", || {
                match call_in!(hip(), hipPointerGetAttributes(found, pointer))? {
                    // That is ROCm 5's answer for ordinary memory, whose type is zero.
                    INVALID_VALUE => forget_error().map(|_| 0),
                    status => Ok(status),
                }
            })?;
            let memory_type = (&raw const (*found).memoryType).cast::<u32>().read();
            let facts = ((*found).device, (*found).allocationFlags);
            Ok((memory_type == self.device_memory).then_some(facts))
        }
    }
}

/// HIP spreads the streams of each priority over four hardware queues, which work in order, and a
/// kernel in ours may be waiting for us. One stream of the high priority has a queue to itself while
/// the program has at most three such. A stream with a CU mask always has, but it waits for the
/// default stream.
fn create_stream() -> Result<hipStream_t> {
    // SAFETY: the pointers are to locals.
    unsafe {
        let high = answer(|it| call!(hipDeviceGetStreamPriorityRange(&mut 0, it)))?;
        answer(|it| call!(hipStreamCreateWithPriority(it, hipStreamNonBlocking, high)))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        let (module, _current) = (self.module.take(), Current::enter(self));
        if !self.stream.is_null() {
            // SAFETY: the queues that used it have gone.
            _ = unsafe { call!(hipStreamDestroy(self.stream)) };
        }
        drop(module);
    }
}

impl Gpu for Device {
    fn enter(&self) -> Result<Option<usize>> {
        // SAFETY: the pointer is to a local.
        let previous = answer(|it| unsafe { call!(hipGetDevice(it)) })?;
        if previous == self.handle {
            return Ok(None);
        }
        // SAFETY: it has no preconditions.
        unsafe { call!(hipSetDevice(self.handle)) }.map(|()| Some(previous as usize))
    }

    fn leave(&self, previous: usize) {
        // SAFETY: it has no preconditions.
        _ = unsafe { call!(hipSetDevice(previous as c_int)) };
    }

    fn exchange_capture_mode(&self, mut mode: u32) -> Result<u32> {
        // SAFETY: the pointer is to a local, which has one of the modes.
        unsafe { call!(hipThreadExchangeStreamCaptureMode((&raw mut mode).cast())) }.map(|()| mode)
    }

    fn load_kernel(&self) -> Result<()> {
        // SAFETY: the code is a whole object.
        let module = unsafe { Module::load(&kernel::compile(kernel::ATOMIC.as_bytes())?) }?;
        module.with_atomic().map(|it| _ = self.module.set(it))
    }

    fn allocate_symmetric(&self, len: usize) -> Result<usize> {
        if !self.has_fine_grain {
            return self.allocate(len);
        }
        // SAFETY: the pointer is to a local.
        Ok(answer(|it| unsafe { call!(hipExtMallocWithFlags(it, len, FINE_GRAINED)) })? as usize)
    }

    fn check_coherence(&self, base: usize, origin: Origin) -> Result<()> {
        if !self.has_fine_grain {
            return Err(Error::unsupported(
                "the device has only coarse-grained memory, which is not coherent with peers; on \
                 PCIe, HSA_FORCE_FINE_GRAIN_PCIE=1 gives it fine-grained memory",
            ));
        }
        let is_fine = |(_, flags)| matches!(flags, FINE_GRAINED | UNCACHED);
        if origin != Origin::Symmetric && !self.examine(base)?.is_some_and(is_fine) {
            return Err(Error::unsupported(
                "it is not known to be fine-grained, and so coherent with peers; allocate it with \
                 hipExtMallocWithFlags",
            ));
        }
        Ok(())
    }

    fn virtual_memory(&self) -> Result<&dyn VirtualMemory> {
        Err(Error::unsupported(
            "this memory cannot grow in place: what hipMemCreate gives is coarse-grained, and so \
             not coherent with peers",
        ))
    }

    fn locate(&self, address: usize) -> Result<Option<Allocation>> {
        let Some((device, _)) = self.examine(address)? else {
            return Ok(None);
        };
        let (pointer, mut len) = (ptr::with_exposed_provenance_mut(address), 0);
        // SAFETY: the pointers that are written are to locals.
        let base = answer(|it| unsafe { call!(hipMemGetAddressRange(it, &mut len, pointer)) })?;
        let (base, is_here) = (base.expose_provenance(), device == self.handle);
        Ok(Some(Allocation { base, len, is_here }))
    }

    fn open_stream(&self, _flag: usize) -> Result<Box<dyn Stream>> {
        Ok(Box::new(PlainStream::new(self.stream, self.module.get())))
    }

    /// Writes from the bus may wait in the host data path. A device that is coherent with the host has
    /// no register to flush that.
    fn flush_remote_writes(&self) -> Result<bool> {
        let question = hipDeviceAttribute_t::hipDeviceAttributeHdpMemFlushCntl;
        // SAFETY: the answer to this question is a whole pointer, which is to that register.
        unsafe {
            let ask =
                |it: *mut *mut u32| call!(hipDeviceGetAttribute(it.cast(), question, self.handle));
            let Some(register) = answer(ask).ok().filter(|it| !it.is_null()) else {
                return Ok(false);
            };
            register.write_volatile(1);
            // A read does not pass the write.
            register.read_volatile();
        }
        Ok(true)
    }

    fn language(&self) -> Language {
        Language::HIP
    }

    fn load_program(&self, source: &[u8]) -> Result<Box<dyn Program>> {
        // SAFETY: the code is a whole object.
        Ok(Box::new(unsafe {
            Module::load(&kernel::compile(source)?)
        }?))
    }

    fn multiprocessors(&self) -> Result<u32> {
        plain::multiprocessors(self.handle)
    }

    unsafe fn launch(
        &self,
        kernel: usize,
        grid: Grid,
        argument: &[u8],
        stream: usize,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            plain::launch(
                kernel,
                grid,
                &mut [argument.as_ptr().cast_mut().cast()],
                stream,
            )
        }
    }
}
