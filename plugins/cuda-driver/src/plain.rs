//! Modules, launches and streams, as CUDA and HIP both have them. The `hip` kind compiles this file
//! too, as it does `alike.rs`.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use oxshmem_framework::{Grid, Result, Span, SpanMut, Strided};
use oxshmem_gpu_kind::*;

use crate::copies::{copy_rows, store};
use crate::sys::*;

type StreamHandle = pick!(type CUstream, hipStream_t);

/// It is made and dropped with its device current.
pub struct Module {
    handle: pick!(type CUmodule, hipModule_t),
}

// SAFETY: any thread may use the driver's handles.
unsafe impl Send for Module {}

impl Module {
    /// # Safety
    /// `code` is a whole object, or PTX that ends in a null.
    pub unsafe fn load<T>(code: &[T]) -> Result<Self> {
        let code = code.as_ptr().cast();
        // SAFETY: the caller's promise, and the other pointer is to a local.
        let handle = answer(|it| unsafe { call!(cuModuleLoadData | hipModuleLoadData(it, code)) })?;
        Ok(Self { handle })
    }

    /// It with the atomics' kernel.
    pub fn with_atomic(self) -> Result<(Self, usize)> {
        self.kernel(KERNEL_NAME).map(|kernel| (self, kernel))
    }
}

impl Program for Module {
    fn kernel(&self, name: &CStr) -> Result<usize> {
        let (module, name) = (self.handle, name.as_ptr());
        // SAFETY: the module is this value's own, and the answer is a local.
        let find =
            |it| unsafe { call!(cuModuleGetFunction | hipModuleGetFunction(it, module, name)) };
        Ok(answer(find)?.expose_provenance())
    }
}

/// Those that this process may use, which under MPS may not be all.
pub fn multiprocessors(device: c_int) -> Result<u32> {
    let question = pick!(
        CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        hipDeviceAttribute_t::hipDeviceAttributeMultiprocessorCount
    );
    // SAFETY: the pointer is to a local.
    let ask =
        |it| unsafe { call!(cuDeviceGetAttribute | hipDeviceGetAttribute(it, question, device)) };
    Ok(answer(ask)? as u32)
}

/// # Safety
/// `values` point to the kernel's parameters, which the driver copies before it returns.
pub unsafe fn launch(
    kernel: usize,
    grid: Grid,
    values: &mut [*mut std::ffi::c_void],
    stream: usize,
) -> Result<()> {
    let (Grid { blocks, threads }, values) = (grid, values.as_mut_ptr());
    let (kernel, stream, extra) = (kernel as _, stream as _, null_mut());
    // SAFETY: as the caller promises.
    unsafe {
        call!(
            cuLaunchKernel
                | hipModuleLaunchKernel(
                    kernel, blocks, 1, 1, threads, 1, 1, 0, stream, values, extra
                )
        )
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the streams that used it have gone.
        let _ = unsafe { call!(cuModuleUnload | hipModuleUnload(self.handle)) };
    }
}

/// A queue's work in a stream that outlives it, with the driver's own choice of engines.
pub struct PlainStream {
    pub handle: StreamHandle,
    kernel: usize,
    /// Each is null until it is first recorded.
    events: [pick!(type CUevent, hipEvent_t); EVENTS],
}

// SAFETY: any thread may use the driver's handles.
unsafe impl Send for PlainStream {}

impl PlainStream {
    pub fn new(handle: StreamHandle, module: Option<&(Module, usize)>) -> Self {
        Self {
            handle,
            kernel: module.map_or(0, |module| module.1),
            events: Default::default(),
        }
    }
}

impl Drop for PlainStream {
    fn drop(&mut self) {
        for event in self.events.into_iter().filter(|event| !event.is_null()) {
            // SAFETY: the handle is this value's own.
            let _ = unsafe { call!(cuEventDestroy_v2 | hipEventDestroy(event)) };
        }
    }
}

impl Stream for PlainStream {
    fn copy(&mut self, dest: SpanMut<'_>, source: Span<'_>, _target: Target) -> Result<()> {
        let (to, from, len) = (dest.as_ptr() as _, source.as_ptr() as _, dest.len());
        let stream = self.handle;
        // SAFETY: the spans stay valid until the copy is complete.
        unsafe {
            pick!(
                call!(cuMemcpyAsync(to, from, len, stream)),
                call!(hipMemcpyAsync(to, from, len, hipMemcpyDefault, stream))
            )
        }
    }

    fn copy_rows(&mut self, dest: SpanMut<'_>, source: Span<'_>, shape: Strided) -> Result<bool> {
        // No device takes a longer pitch.
        if shape.dest_stride.max(shape.source_stride) > i32::MAX as isize {
            return Ok(false);
        }
        let ends = [dest.as_ptr() as usize, source.as_ptr() as usize];
        // SAFETY: as for a copy.
        unsafe { copy_rows(self.handle, ends, shape) }.map(|()| true)
    }

    fn zero(&mut self, dest: SpanMut<'_>) -> Result<()> {
        let (to, len) = (dest.as_ptr() as _, dest.len());
        // SAFETY: as for a copy.
        unsafe { call!(cuMemsetD8Async | hipMemsetAsync(to, 0, len, self.handle)) }
    }

    fn write(&mut self, word: SpanMut<'_>, value: u64, _target: Target) -> Result<Store> {
        // SAFETY: as for a copy.
        unsafe { store(self.handle, word.as_ptr() as _, word.len(), value) }
    }

    fn launch(&mut self, mut arguments: KernelArguments) -> Result<()> {
        let one = Grid {
            blocks: 1,
            threads: 1,
        };
        // SAFETY: these are the kernel's parameters.
        unsafe {
            launch(
                self.kernel,
                one,
                &mut arguments.pointers(),
                self.handle as usize,
            )
        }
    }

    fn lend(&mut self) -> Result<usize> {
        Ok(self.handle as usize)
    }

    fn record(&mut self, event: usize) -> Result<()> {
        let flags = pick!(
            CUevent_flags::CU_EVENT_DISABLE_TIMING as u32,
            hipEventDisableTiming
        );
        let event = &mut self.events[event];
        // SAFETY: the handles are this value's own.
        unsafe {
            if event.is_null() {
                *event = answer(|it| call!(cuEventCreate | hipEventCreateWithFlags(it, flags)))?;
            }
            call!(cuEventRecord | hipEventRecord(*event, self.handle))
        }
    }

    fn wait_for(&mut self, event: usize) -> Result<()> {
        match self.events[event] {
            event if event.is_null() => Ok(()),
            // SAFETY: the handle is this value's own.
            event => unsafe { call!(cuEventSynchronize | hipEventSynchronize(event)) },
        }
    }
}
