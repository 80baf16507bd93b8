//! One device.

use std::ffi::{CString, c_int, c_uint};
use std::mem::MaybeUninit;
use std::ptr::{self, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use hip_sys::hiprt::hipDeviceAttribute_t::hipDeviceAttributeFineGrainSupport;
use hip_sys::hiprt::hipDeviceP2PAttr::*;
use hip_sys::hiprt::{
    hipHostMallocCoherent, hipHostMallocMapped, hipHostMallocPortable, hipHostRegisterPortable,
    hipIpcMemHandle_t, hipPointerAttribute_t, hipStreamNonBlocking, ihipModule_t,
    ihipModuleSymbol_t, ihipStream_t,
};
use oxshmem_framework::{Error, Result, SpanMut, Ticket};
use oxshmem_gpu_kind::{
    Allocation, Current, Gpu, KERNEL_NAME, Origin, Stream, handle_in, text_in, ticket_of,
};

use crate::kernel;
use crate::library::Hip;
use crate::stream::HipStream;

const ROCM_6: c_int = 60_000_000;
/// `hipDeviceMallocFinegrained` and `hipDeviceMallocUncached`. Any other memory is coarse-grained:
/// coherent with peers only between kernels.
const FINE_GRAINED: c_uint = 1;
const UNCACHED: c_uint = 3;

pub struct HipGpu {
    hip: &'static Hip,
    ordinal: c_int,
    /// `hipMemoryTypeDevice`, which ROCm 6 renumbered.
    device_memory: u32,
    /// Without it HIP may give coarse-grained memory, and no error, for a request of fine.
    has_fine_grain: bool,
    /// That of all the queues.
    stream: AtomicPtr<ihipStream_t>,
    module: AtomicPtr<ihipModule_t>,
    kernel: AtomicPtr<ihipModuleSymbol_t>,
}

/// What HIP knows of device memory.
struct Attributes {
    device: c_int,
    /// Those of `hipExtMallocWithFlags`.
    flags: c_uint,
}

impl HipGpu {
    pub fn open(hip: &'static Hip, ordinal: c_int) -> Result<Self> {
        let (mut version, mut fine_grain) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(hip, hipRuntimeGetVersion(&mut version))?;
            let question = hipDeviceAttributeFineGrainSupport;
            call!(
                hip,
                hipDeviceGetAttribute(&mut fine_grain, question, ordinal)
            )?;
        }
        let gpu = Self {
            hip,
            ordinal,
            device_memory: if version >= ROCM_6 { 2 } else { 1 },
            has_fine_grain: fine_grain != 0,
            stream: AtomicPtr::default(),
            module: AtomicPtr::default(),
            kernel: AtomicPtr::default(),
        };
        gpu.create_stream()?;
        Ok(gpu)
    }

    /// HIP spreads the streams of each priority over four hardware queues, which work in order, and
    /// a kernel in ours may be waiting for us. One stream of the high priority has a queue to itself
    /// while the program has at most three such. A stream with a CU mask always has, but it waits for
    /// the default stream.
    fn create_stream(&self) -> Result<()> {
        let _current = Current::enter(self)?;
        let (hip, stream, mut highest) = (self.hip, self.stream.as_ptr(), 0);
        // SAFETY: the pointers are to locals, and no other thread has this device yet.
        unsafe {
            call!(hip, hipDeviceGetStreamPriorityRange(&mut 0, &mut highest))?;
            call!(
                hip,
                hipStreamCreateWithPriority(stream, hipStreamNonBlocking, highest)
            )
        }
    }

    /// `None` unless `address` is device memory.
    fn examine(&self, address: usize) -> Result<Option<Attributes>> {
        let mut room = MaybeUninit::<hipPointerAttribute_t>::zeroed();
        let (answer, pointer) = (room.as_mut_ptr(), ptr::with_exposed_provenance(address));
        // SAFETY: the answer is a local. Its type is read as an integer, whatever its value.
        unsafe {
            let status = self.hip.hipPointerGetAttributes(answer, pointer);
            // That is ROCm 5's answer for ordinary memory.
            if self.hip.is_invalid_value(status) {
                return Ok(None);
            }
            self.hip.check("hipPointerGetAttributes", status)?;
            let memory_type = (&raw const (*answer).memoryType).cast::<u32>().read();
            Ok((memory_type == self.device_memory).then(|| Attributes {
                device: (*answer).device,
                flags: (*answer).allocationFlags,
            }))
        }
    }
}

impl Drop for HipGpu {
    fn drop(&mut self) {
        let _current = Current::enter(self);
        let (stream, module) = (self.stream.load(Relaxed), self.module.load(Relaxed));
        // SAFETY: the queues that used them have gone.
        unsafe {
            if !stream.is_null() {
                self.hip.hipStreamDestroy(stream);
            }
            if !module.is_null() {
                self.hip.hipModuleUnload(module);
            }
        }
    }
}

impl Gpu for HipGpu {
    fn enter(&self) -> Result<Option<usize>> {
        let mut previous = 0;
        // SAFETY: the pointer is to a local.
        unsafe {
            call!(self.hip, hipGetDevice(&mut previous))?;
            if previous == self.ordinal {
                return Ok(None);
            }
            call!(self.hip, hipSetDevice(self.ordinal))?;
        }
        Ok(Some(previous as usize))
    }

    fn leave(&self, previous: usize) {
        // SAFETY: it has no preconditions.
        unsafe { self.hip.hipSetDevice(previous as c_int) };
    }

    fn exchange_capture_mode(&self, mut mode: u32) -> Result<u32> {
        let place = (&raw mut mode).cast();
        // SAFETY: the pointer is to a local, which has one of the modes.
        unsafe { call!(self.hip, hipThreadExchangeStreamCaptureMode(place)) }?;
        Ok(mode)
    }

    fn load_kernel(&self) -> Result<()> {
        let code = kernel::compile(self.hip)?;
        let (module, kernel) = (self.module.as_ptr(), self.kernel.as_ptr());
        // SAFETY: the code is a whole object, and no other thread has this device yet.
        unsafe {
            call!(self.hip, hipModuleLoadData(module, code.as_ptr().cast()))?;
            call!(
                self.hip,
                hipModuleGetFunction(kernel, *module, KERNEL_NAME.as_ptr())
            )
        }
    }

    fn allocate(&self, len: usize) -> Result<usize> {
        let mut memory = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.hip, hipMalloc(&mut memory, len)) }.map(|()| memory.expose_provenance())
    }

    fn allocate_segment(&self, len: usize) -> Result<usize> {
        if !self.has_fine_grain {
            return self.allocate(len);
        }
        let mut memory = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe {
            call!(
                self.hip,
                hipExtMallocWithFlags(&mut memory, len, FINE_GRAINED)
            )
        }?;
        Ok(memory.expose_provenance())
    }

    fn allocate_pinned(&self, len: usize) -> Result<usize> {
        let flags = hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent;
        let mut memory = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.hip, hipHostMalloc(&mut memory, len, flags)) }?;
        Ok(memory.expose_provenance())
    }

    fn pin(&self, memory: SpanMut<'_>) -> Result<()> {
        let (start, flags) = (memory.as_ptr().cast(), hipHostRegisterPortable);
        // SAFETY: the span is valid memory.
        unsafe { call!(self.hip, hipHostRegister(start, memory.len(), flags)) }
    }

    unsafe fn release(&self, origin: Origin, address: usize) {
        let release = match origin {
            Origin::Allocated | Origin::AllocatedSegment => Hip::hipFree,
            Origin::AllocatedPinned => Hip::hipHostFree,
            Origin::Pinned => Hip::hipHostUnregister,
            Origin::Imported => Hip::hipIpcCloseMemHandle,
        };
        // SAFETY: it undoes the call that gave the address.
        unsafe { release(self.hip, ptr::with_exposed_provenance_mut(address)) };
    }

    fn locate(&self, address: usize) -> Result<Option<Allocation>> {
        let Some(found) = self.examine(address)? else {
            return Ok(None);
        };
        let pointer = ptr::with_exposed_provenance_mut(address);
        let (mut base, mut len) = (null_mut(), 0);
        // SAFETY: the pointers that are written are to locals.
        unsafe {
            call!(
                self.hip,
                hipMemGetAddressRange(&mut base, &mut len, pointer)
            )
        }?;
        Ok(Some(Allocation {
            base: base.expose_provenance(),
            len,
            is_here: found.device == self.ordinal,
        }))
    }

    fn identity(&self) -> Result<String> {
        let mut bus = [0; 32];
        // SAFETY: the buffer has the stated length.
        unsafe {
            call!(
                self.hip,
                hipDeviceGetPCIBusId(bus.as_mut_ptr(), 32, self.ordinal)
            )
        }
        .map(|()| text_in(&bus))
    }

    fn reaches(&self, identity: &str) -> Result<bool> {
        let (bus, mut peer) = (CString::new(identity).map_err(Error::failed)?, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(self.hip, hipDeviceGetByPCIBusId(&mut peer, bus.as_ptr())) }?;
        let has = |question| {
            let mut answer = 0;
            // SAFETY: the pointer is to a local.
            unsafe {
                call!(
                    self.hip,
                    hipDeviceGetP2PAttribute(&mut answer, question, self.ordinal, peer)
                )
            }
            .map(|()| answer != 0)
        };
        Ok(has(hipDevP2PAttrAccessSupported)? && has(hipDevP2PAttrNativeAtomicSupported)?)
    }

    fn export(
        &self,
        Allocation { base, .. }: Allocation,
        origin: Option<Origin>,
    ) -> Result<Ticket> {
        if !self.has_fine_grain {
            return Err(Error::unsupported(
                "the device has only coarse-grained memory, which is not coherent with peers; on \
                 PCIe, HSA_FORCE_FINE_GRAIN_PCIE=1 gives it fine-grained memory",
            ));
        }
        let is_fine = |found: Attributes| matches!(found.flags, FINE_GRAINED | UNCACHED);
        if origin != Some(Origin::AllocatedSegment) && !self.examine(base)?.is_some_and(is_fine) {
            return Err(Error::unsupported(
                "it is not known to be fine-grained, and so coherent with peers; allocate it with \
                 hipExtMallocWithFlags",
            ));
        }
        let mut handle = hipIpcMemHandle_t { reserved: [0; 64] };
        let memory = ptr::with_exposed_provenance_mut(base);
        // SAFETY: the handle is a local.
        unsafe { call!(self.hip, hipIpcGetMemHandle(&mut handle, memory)) }?;
        Ok(ticket_of(handle.reserved))
    }

    fn import(&self, ticket: Ticket, _len: usize) -> Result<usize> {
        let (reserved, mut memory) = (handle_in(&ticket)?, null_mut());
        // SAFETY: the pointer is to a local, and HIP checks the handle.
        let mut open = |flags| unsafe {
            self.hip
                .hipIpcOpenMemHandle(&mut memory, hipIpcMemHandle_t { reserved }, flags)
        };
        // `hipIpcMemLazyEnablePeerAccess` is required. It is 1, but was 0 in early ROCm 5.
        let mut status = open(1);
        if self.hip.is_invalid_value(status) {
            status = open(0);
        }
        self.hip.check("hipIpcOpenMemHandle", status)?;
        Ok(memory.expose_provenance())
    }

    fn open_stream(&self, _flag: usize) -> Result<Box<dyn Stream>> {
        let (stream, kernel) = (self.stream.load(Relaxed), self.kernel.load(Relaxed));
        Ok(Box::new(HipStream::new(self.hip, stream, kernel)))
    }
}
