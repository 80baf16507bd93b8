//! One device.

use std::ffi::{CString, c_int};
use std::mem::MaybeUninit;
use std::ptr::{self, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use hip_sys::hiprt::hipDeviceP2PAttr::*;
use hip_sys::hiprt::{
    hipHostMallocCoherent, hipHostMallocMapped, hipHostMallocPortable, hipHostRegisterPortable,
    hipIpcMemHandle_t, hipPointerAttribute_t, ihipModule_t, ihipModuleSymbol_t,
};
use oxshmem_framework::{Error, Result, SpanMut, Ticket};
use oxshmem_gpu_kind::{
    Allocation, Gpu, KERNEL_NAME, Origin, Stream, handle_in, text_in, ticket_of,
};

use crate::kernel;
use crate::library::Hip;
use crate::stream::HipStream;

const ROCM_6: c_int = 60_000_000;

pub struct HipGpu {
    hip: &'static Hip,
    ordinal: c_int,
    /// `hipMemoryTypeDevice`, which ROCm 6 renumbered.
    device_memory: u32,
    module: AtomicPtr<ihipModule_t>,
    kernel: AtomicPtr<ihipModuleSymbol_t>,
}

impl HipGpu {
    pub fn open(hip: &'static Hip, ordinal: c_int) -> Result<Self> {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(hip, hipRuntimeGetVersion(&mut version)) }?;
        Ok(Self {
            hip,
            ordinal,
            device_memory: if version >= ROCM_6 { 2 } else { 1 },
            module: AtomicPtr::default(),
            kernel: AtomicPtr::default(),
        })
    }
}

impl Drop for HipGpu {
    fn drop(&mut self) {
        let module = *self.module.get_mut();
        if !module.is_null() {
            // SAFETY: the streams that launched its kernel have gone.
            unsafe { (self.hip.hipModuleUnload)(module) };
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
        unsafe { (self.hip.hipSetDevice)(previous as c_int) };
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
            Origin::Allocated => self.hip.hipFree,
            Origin::AllocatedPinned => self.hip.hipHostFree,
            Origin::Pinned => self.hip.hipHostUnregister,
            Origin::Imported => self.hip.hipIpcCloseMemHandle,
        };
        // SAFETY: it undoes the call that gave the address.
        unsafe { release(ptr::with_exposed_provenance_mut(address)) };
    }

    fn locate(&self, address: usize) -> Result<Option<Allocation>> {
        let pointer = ptr::with_exposed_provenance_mut(address);
        let mut room = MaybeUninit::<hipPointerAttribute_t>::zeroed();
        let (answer, mut base, mut len) = (room.as_mut_ptr(), null_mut(), 0);
        // SAFETY: the pointers are to locals. The type is read as an integer, whatever its value.
        unsafe {
            let status = (self.hip.hipPointerGetAttributes)(answer, pointer);
            // That is ROCm 5's answer for ordinary memory.
            if self.hip.is_invalid_value(status) {
                return Ok(None);
            }
            self.hip.check("hipPointerGetAttributes", status)?;
            if (&raw const (*answer).memoryType).cast::<u32>().read() != self.device_memory {
                return Ok(None);
            }
            call!(
                self.hip,
                hipMemGetAddressRange(&mut base, &mut len, pointer)
            )?;
            Ok(Some(Allocation {
                base: base.expose_provenance(),
                len,
                is_here: (*answer).device == self.ordinal,
            }))
        }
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

    fn export(&self, base: usize) -> Result<Ticket> {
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
            (self.hip.hipIpcOpenMemHandle)(&mut memory, hipIpcMemHandle_t { reserved }, flags)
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
        Ok(Box::new(HipStream::open(
            self.hip,
            self.kernel.load(Relaxed),
        )?))
    }
}
