//! A queue's work in the device's one stream, and its events.

use std::ptr::null_mut;

use hip_sys::hiprt::hipMemcpyKind::hipMemcpyDefault;
use hip_sys::hiprt::{hipEvent_t, hipEventDisableTiming, hipFunction_t, hipStream_t};
use oxshmem_framework::{QUEUE_EVENTS, Result, Span, SpanMut};
use oxshmem_gpu_kind::{KernelArguments, Store, Stream, Target};

use crate::library::Hip;

/// The event after the queue's own, which `synchronize` uses.
const LAST: usize = QUEUE_EVENTS as usize;

pub struct HipStream {
    hip: &'static Hip,
    handle: hipStream_t,
    kernel: hipFunction_t,
    /// Each is made when it is first recorded.
    events: [Option<hipEvent_t>; LAST + 1],
}

// SAFETY: any thread may use HIP's handles.
unsafe impl Send for HipStream {}

impl HipStream {
    /// The handles outlive it.
    pub fn new(hip: &'static Hip, handle: hipStream_t, kernel: hipFunction_t) -> Self {
        Self {
            hip,
            handle,
            kernel,
            events: Default::default(),
        }
    }
}

impl Drop for HipStream {
    fn drop(&mut self) {
        for event in self.events.into_iter().flatten() {
            // SAFETY: the handle is this value's own.
            unsafe { self.hip.hipEventDestroy(event) };
        }
    }
}

impl Stream for HipStream {
    fn copy(&mut self, dest: SpanMut<'_>, source: Span<'_>, _target: Target) -> Result<()> {
        let (to, from, len) = (dest.as_ptr().cast(), source.as_ptr().cast(), dest.len());
        // SAFETY: the spans stay valid until the copy is complete.
        unsafe {
            call!(
                self.hip,
                hipMemcpyAsync(to, from, len, hipMemcpyDefault, self.handle)
            )
        }
    }

    fn zero(&mut self, dest: SpanMut<'_>) -> Result<()> {
        let (to, len) = (dest.as_ptr().cast(), dest.len());
        // SAFETY: as for a copy.
        unsafe { call!(self.hip, hipMemsetAsync(to, 0, len, self.handle)) }
    }

    fn write(&mut self, word: SpanMut<'_>, value: u64, _target: Target) -> Result<Store> {
        let to = word.as_ptr().cast();
        // SAFETY: as for a copy.
        let written = unsafe {
            match word.len() {
                4 => call!(
                    self.hip,
                    hipStreamWriteValue32(self.handle, to, value as u32, 0)
                ),
                _ => call!(self.hip, hipStreamWriteValue64(self.handle, to, value, 0)),
            }
        };
        written.map(|()| Store::Started)
    }

    fn launch(&mut self, mut arguments: KernelArguments) -> Result<()> {
        let Self {
            hip,
            handle,
            kernel,
            ..
        } = *self;
        let mut pointers = arguments.pointers();
        let values = pointers.as_mut_ptr();
        // SAFETY: these are the kernel's parameters, and HIP copies them before it returns.
        unsafe {
            call!(
                hip,
                hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, handle, values, null_mut())
            )
        }
    }

    fn record(&mut self, event: usize) -> Result<()> {
        let mut made = self.events[event].unwrap_or_default();
        // SAFETY: the handles are this value's own.
        unsafe {
            if made.is_null() {
                call!(
                    self.hip,
                    hipEventCreateWithFlags(&mut made, hipEventDisableTiming)
                )?;
                self.events[event] = Some(made);
            }
            call!(self.hip, hipEventRecord(made, self.handle))
        }
    }

    fn wait_for(&mut self, event: usize) -> Result<()> {
        // SAFETY: the handle is this value's own.
        let wait = |event| unsafe { call!(self.hip, hipEventSynchronize(event)) };
        self.events[event].map_or(Ok(()), wait)
    }

    /// Up to ROCm 6.0, `hipStreamSynchronize` fails during any capture, whatever the thread's mode.
    fn synchronize(&mut self) -> Result<()> {
        self.record(LAST)?;
        self.wait_for(LAST)
    }
}
