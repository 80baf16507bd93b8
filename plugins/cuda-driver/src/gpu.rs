//! One device, in one context.

use std::ffi::{CString, c_void};
use std::ptr::{self, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys::CUdevice_P2PAttribute::*;
use cudarc::driver::sys::CUpointer_attribute::*;
use cudarc::driver::sys::{self, CUcontext, CUdevice, CUfunc_st, CUipcMemHandle, CUmod_st};
use oxshmem_framework::{Error, Result, SpanMut, Ticket};
use oxshmem_gpu_kind::{Allocation, Current, Gpu, KERNEL_NAME, Origin, Stream, text_in};

use crate::stream::{CudaStream, SCRATCH};

const KERNEL: &str = concat!(include_str!("atomic.ptx"), "\0");

pub struct CudaGpu {
    ordinal: i32,
    device: CUdevice,
    context: CUcontext,
    holds_primary: bool,
    /// Device memory that streams write and nobody reads, or 0 until it is allocated.
    scratch: usize,
    module: AtomicPtr<CUmod_st>,
    kernel: AtomicPtr<CUfunc_st>,
}

// SAFETY: any thread may use a context.
unsafe impl Send for CudaGpu {}
// SAFETY: as above, and several at once.
unsafe impl Sync for CudaGpu {}

fn current_context() -> Result<CUcontext> {
    let mut context = null_mut();
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuCtxGetCurrent(&mut context)) }?;
    Ok(context)
}

impl CudaGpu {
    /// In the calling thread's context if that is on this device. Otherwise in the primary
    /// context, which is the one that the CUDA runtime uses.
    pub fn open(ordinal: i32) -> Result<Self> {
        let (device, current) = (crate::device(ordinal)?, current_context()?);
        let (mut current_device, mut flags, mut is_active) = (-1, 0, 0);
        let mut primary = null_mut();
        // SAFETY: the pointers are to locals.
        unsafe {
            if !current.is_null() {
                call!(cuCtxGetDevice(&mut current_device))?;
            }
            call!(cuDevicePrimaryCtxGetState(
                device,
                &mut flags,
                &mut is_active
            ))?;
            // An active primary context may be the current one, which must then outlive us.
            if current_device != device || is_active != 0 {
                call!(cuDevicePrimaryCtxRetain(&mut primary, device))?;
            }
        }
        let mut gpu = Self {
            ordinal,
            device,
            context: match current_device == device {
                true => current,
                false => primary,
            },
            holds_primary: !primary.is_null(),
            scratch: 0,
            module: AtomicPtr::default(),
            kernel: AtomicPtr::default(),
        };
        gpu.scratch = {
            let _current = Current::enter(&gpu)?;
            gpu.allocate(SCRATCH.len())?
        };
        Ok(gpu)
    }
}

impl Drop for CudaGpu {
    fn drop(&mut self) {
        let module = self.module.load(Relaxed);
        let current = Current::enter(self);
        // SAFETY: the streams that used them have gone.
        unsafe {
            if !module.is_null() {
                sys::cuModuleUnload(module);
            }
            if self.scratch != 0 {
                self.release(Origin::Allocated, self.scratch);
            }
        }
        drop(current);
        if self.holds_primary {
            // SAFETY: `open` retained it.
            unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device) };
        }
    }
}

impl Gpu for CudaGpu {
    fn enter(&self) -> Result<Option<usize>> {
        if current_context()? == self.context {
            return Ok(None);
        }
        // SAFETY: the context is retained, or the program's own.
        unsafe { call!(cuCtxPushCurrent_v2(self.context)) }?;
        Ok(Some(0))
    }

    fn leave(&self, _previous: usize) {
        // SAFETY: the pointer is to a temporary.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }

    fn exchange_capture_mode(&self, mut mode: u32) -> Result<u32> {
        // SAFETY: the pointer is to a local, which has one of the modes.
        unsafe { call!(cuThreadExchangeStreamCaptureMode((&raw mut mode).cast())) }?;
        Ok(mode)
    }

    fn load_kernel(&self) -> Result<()> {
        let (module, kernel) = (self.module.as_ptr(), self.kernel.as_ptr());
        // SAFETY: both strings end in a null, and no other thread has this device yet.
        unsafe {
            call!(cuModuleLoadData(module, KERNEL.as_ptr().cast()))?;
            call!(cuModuleGetFunction(kernel, *module, KERNEL_NAME.as_ptr()))
        }
    }

    fn allocate(&self, len: usize) -> Result<usize> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuMemAlloc_v2(&mut address, len)) }?;
        Ok(address as usize)
    }

    fn allocate_pinned(&self, len: usize) -> Result<usize> {
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        let mut address = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuMemHostAlloc(&mut address, len, flags)) }?;
        Ok(address.expose_provenance())
    }

    fn pin(&self, memory: SpanMut<'_>) -> Result<()> {
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        let (address, len) = (memory.as_ptr().cast(), memory.len());
        // SAFETY: the span is valid memory.
        unsafe { call!(cuMemHostRegister_v2(address, len, flags)) }
    }

    unsafe fn release(&self, origin: Origin, address: usize) {
        let host = ptr::with_exposed_provenance_mut(address);
        // SAFETY: each call undoes the one that gave the address.
        unsafe {
            match origin {
                Origin::Allocated | Origin::AllocatedSegment => sys::cuMemFree_v2(address as u64),
                Origin::AllocatedPinned => sys::cuMemFreeHost(host),
                Origin::Pinned => sys::cuMemHostUnregister(host),
                Origin::Imported => sys::cuIpcCloseMemHandle(address as u64),
            }
        };
    }

    fn locate(&self, address: usize) -> Result<Option<Allocation>> {
        let mut wanted = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let (mut memory_type, mut ordinal, mut base, mut len) = (0_u32, -1, 0_usize, 0_usize);
        let mut answers: [*mut c_void; 4] = [
            (&raw mut memory_type).cast(),
            (&raw mut ordinal).cast(),
            (&raw mut base).cast(),
            (&raw mut len).cast(),
        ];
        let (wanted, answers) = (wanted.as_mut_ptr(), answers.as_mut_ptr());
        // SAFETY: each answer has its attribute's type. An unknown address is no error.
        unsafe { call!(cuPointerGetAttributes(4, wanted, answers, address as u64)) }?;
        let is_device = memory_type == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32;
        Ok(is_device.then_some(Allocation {
            base,
            len,
            is_here: ordinal == self.ordinal,
        }))
    }

    fn identity(&self) -> Result<String> {
        let mut bus = [0; 32];
        // SAFETY: the buffer has the stated length.
        unsafe { call!(cuDeviceGetPCIBusId(bus.as_mut_ptr(), 32, self.device)) }?;
        Ok(text_in(&bus))
    }

    fn reaches(&self, identity: &str) -> Result<bool> {
        let bus = CString::new(identity).map_err(Error::failed)?;
        let (mut peer, mut access, mut atomics) = (0, 0, 0);
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(cuDeviceGetByPCIBusId(&mut peer, bus.as_ptr()))?;
            for (answer, question) in [
                (&mut access, CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED),
                (
                    &mut atomics,
                    CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
                ),
            ] {
                call!(cuDeviceGetP2PAttribute(answer, question, self.device, peer))?;
            }
        }
        Ok(access != 0 && atomics != 0)
    }

    fn export(&self, allocation: Allocation, _origin: Option<Origin>) -> Result<Ticket> {
        let mut handle = CUipcMemHandle { reserved: [0; 64] };
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuIpcGetMemHandle(&mut handle, allocation.base as u64)) }?;
        Ok(oxshmem_gpu_kind::ticket_of(handle.reserved))
    }

    fn import(&self, ticket: Ticket, _len: usize) -> Result<usize> {
        let reserved = oxshmem_gpu_kind::handle_in(&ticket)?;
        let flags = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        let (handle, mut address) = (CUipcMemHandle { reserved }, 0);
        // SAFETY: the pointer is to a local, and the driver checks the handle.
        unsafe { call!(cuIpcOpenMemHandle_v2(&mut address, handle, flags)) }?;
        Ok(address as usize)
    }

    fn open_stream(&self, flag: usize) -> Result<Box<dyn Stream>> {
        let kernel = self.kernel.load(Relaxed);
        Ok(Box::new(CudaStream::open(kernel, flag, self.scratch)?))
    }
}
