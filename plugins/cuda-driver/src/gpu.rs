//! One device, in one context.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use oxshmem_framework::{Grid, Language, Result};
use oxshmem_gpu_kind::*;

use crate::plain::{self, Module};
use crate::stream::{CudaStream, SCRATCH};
use crate::sys::CUpointer_attribute::*;
use crate::sys::*;

const KERNEL: &str = concat!(include_str!("atomic.ptx"), "\0");

pub struct Device {
    ordinal: i32,
    pub handle: CUdevice,
    context: CUcontext,
    holds_primary: bool,
    language: Language,
    /// Device memory that streams write and nobody reads, or 0 until it is allocated.
    scratch: usize,
    /// With the atomics' kernel.
    module: OnceLock<(Module, usize)>,
}

pub fn handle(ordinal: i32) -> Result<CUdevice> {
    // SAFETY: the pointer is to a local.
    answer(|it| unsafe { call!(cuDeviceGet(it, ordinal)) })
}

fn current_context() -> Result<CUcontext> {
    // SAFETY: the pointer is to a local.
    answer(|it| unsafe { call!(cuCtxGetCurrent(it)) })
}

/// Before CUDA 12.3, a graph cannot capture a launch that starts early.
fn language_of(device: CUdevice) -> Result<Language> {
    let question = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    // SAFETY: the pointers are to locals.
    let is_new = unsafe {
        answer(|it| call!(cuDeviceGetAttribute(it, question, device)))? >= 9
            && answer(|it| call!(cuDriverGetVersion(it)))? >= 12_030
    };
    Ok(if is_new {
        Language::PTX_90
    } else {
        Language::PTX
    })
}

impl Device {
    /// In the calling thread's context if that is on this device. Otherwise in the primary
    /// context, which is the one that the CUDA runtime uses.
    pub fn open(ordinal: i32) -> Result<Self> {
        let (handle, current) = (handle(ordinal)?, current_context()?);
        let language = language_of(handle)?;
        let (is_here, mut primary);
        // SAFETY: the pointers are to locals.
        unsafe {
            is_here = !current.is_null() && answer(|it| call!(cuCtxGetDevice(it)))? == handle;
            let is_active = answer(|it| call!(cuDevicePrimaryCtxGetState(handle, &mut 0, it)))?;
            primary = null_mut();
            // An active primary context may be the current one, which must then outlive us.
            if !is_here || is_active != 0 {
                call!(cuDevicePrimaryCtxRetain(&mut primary, handle))?;
            }
        }
        let mut gpu = Self {
            ordinal,
            handle,
            context: if is_here { current } else { primary },
            holds_primary: !primary.is_null(),
            language,
            scratch: 0,
            module: OnceLock::new(),
        };
        gpu.scratch = Current::enter(&gpu).and_then(|_current| gpu.allocate(SCRATCH.len()))?;
        Ok(gpu)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        let (module, current) = (self.module.take(), Current::enter(self));
        if self.scratch != 0 {
            // SAFETY: the streams that used it have gone.
            unsafe { self.release(Origin::Allocated, self.scratch) };
        }
        drop((module, current));
        if self.holds_primary {
            // SAFETY: `open` retained it.
            unsafe { cuDevicePrimaryCtxRelease_v2(self.handle) };
        }
    }
}

impl Gpu for Device {
    fn enter(&self) -> Result<Option<usize>> {
        if current_context()? == self.context {
            return Ok(None);
        }
        // SAFETY: the context is retained, or the program's own.
        unsafe { call!(cuCtxPushCurrent_v2(self.context)) }.map(|()| Some(0))
    }

    fn leave(&self, _previous: usize) {
        // SAFETY: the pointer is to a temporary.
        unsafe { cuCtxPopCurrent_v2(&mut null_mut()) };
    }

    fn exchange_capture_mode(&self, mut mode: u32) -> Result<u32> {
        // SAFETY: the pointer is to a local, which has one of the modes.
        unsafe { call!(cuThreadExchangeStreamCaptureMode((&raw mut mode).cast())) }.map(|()| mode)
    }

    fn load_kernel(&self) -> Result<()> {
        // SAFETY: it ends in a null.
        let module = unsafe { Module::load(KERNEL.as_bytes()) }?;
        module.with_atomic().map(|it| _ = self.module.set(it))
    }

    fn virtual_memory(&self) -> Result<&dyn VirtualMemory> {
        Ok(self)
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
        let is_device = memory_type == CUmemorytype::CU_MEMORYTYPE_DEVICE as u32;
        let is_here = ordinal == self.ordinal;
        Ok(is_device.then_some(Allocation { base, len, is_here }))
    }

    fn open_stream(&self, flag: usize) -> Result<Box<dyn Stream>> {
        let stream = CudaStream::open(self.module.get(), flag, self.scratch)?;
        Ok(Box::new(stream))
    }

    /// From Ampere on, most devices order them for their own kernels.
    fn flush_remote_writes(&self) -> Result<bool> {
        let question = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING;
        // SAFETY: the pointer is to a local.
        let ordering =
            answer(|it| unsafe { call!(cuDeviceGetAttribute(it, question, self.handle)) })?;
        if ordering
            >= CUGPUDirectRDMAWritesOrdering::CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER as i32
        {
            return Ok(false);
        }
        let target =
            CUflushGPUDirectRDMAWritesTarget::CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX;
        let scope = CUflushGPUDirectRDMAWritesScope::CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER;
        // SAFETY: it has no preconditions.
        unsafe { call!(cuFlushGPUDirectRDMAWrites(target, scope)) }.map(|()| true)
    }

    /// A driver before CUDA 12.3 refuses the question.
    fn is_time_sliced(&self) -> bool {
        let question = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED;
        // SAFETY: the pointer is to a local.
        !matches!(
            answer(|it| unsafe { call!(cuDeviceGetAttribute(it, question, self.handle)) }),
            Ok(1)
        )
    }

    fn language(&self) -> Language {
        self.language
    }

    fn load_program(&self, source: &[u8]) -> Result<Box<dyn Program>> {
        // SAFETY: it ends in a null.
        Ok(Box::new(unsafe { Module::load(source) }?))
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
        let mut values = [argument.as_ptr().cast_mut().cast()];
        // A larger grid that waited on the device could keep out the kernel that all wait for.
        if self.language != Language::PTX_90 || grid.blocks > 1 {
            // SAFETY: as the caller promises.
            return unsafe { plain::launch(kernel, grid, &mut values, stream) };
        }
        let mut early = CUlaunchAttribute {
            id: CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: CUlaunchAttributeValue {
                programmaticStreamSerializationAllowed: 1,
            },
        };
        let config = CUlaunchConfig {
            gridDimX: 1,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: grid.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: stream as _,
            attrs: &mut early,
            numAttrs: 1,
        };
        // SAFETY: as the caller promises, and a kernel in this language waits for its turn.
        unsafe {
            call!(cuLaunchKernelEx(
                &config,
                kernel as _,
                values.as_mut_ptr(),
                null_mut()
            ))
        }
    }
}
