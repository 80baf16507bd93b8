//! A stream and its events.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUevent, CUfunction, CUstream};
use oxshmem_framework::{QUEUE_EVENTS, Result, Span, SpanMut};
use oxshmem_gpu_kind::{KernelArguments, Stream};

pub struct CudaStream {
    stream: CUstream,
    kernel: CUfunction,
    /// Each is null until it is first recorded.
    events: [CUevent; QUEUE_EVENTS as usize],
}

// SAFETY: any thread may use the driver's handles.
unsafe impl Send for CudaStream {}

impl CudaStream {
    pub fn open(kernel: CUfunction) -> Result<Self> {
        // Any other stream would wait for the program's default stream.
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        let mut stream = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuStreamCreate(&mut stream, flags)) }?;
        Ok(Self {
            stream,
            kernel,
            events: Default::default(),
        })
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        // SAFETY: the handles are this value's own.
        unsafe {
            for event in self.events.into_iter().filter(|event| !event.is_null()) {
                sys::cuEventDestroy_v2(event);
            }
            sys::cuStreamDestroy_v2(self.stream);
        }
    }
}

fn address(span: SpanMut<'_>) -> u64 {
    span.as_ptr().expose_provenance() as u64
}

impl Stream for CudaStream {
    fn copy(&mut self, dest: SpanMut<'_>, source: Span<'_>) -> Result<()> {
        let from = source.as_ptr().expose_provenance() as u64;
        // SAFETY: the spans stay valid until the copy is complete.
        unsafe { call!(cuMemcpyAsync(address(dest), from, dest.len(), self.stream)) }
    }

    fn zero(&mut self, dest: SpanMut<'_>) -> Result<()> {
        // SAFETY: as for a copy.
        unsafe { call!(cuMemsetD8Async(address(dest), 0, dest.len(), self.stream)) }
    }

    fn write(&mut self, word: SpanMut<'_>, value: u64) -> Result<bool> {
        let (stream, to) = (self.stream, address(word));
        // SAFETY: as for a copy. With no flag, earlier writes of the stream are fenced first.
        unsafe {
            match word.len() {
                4 => call!(cuStreamWriteValue32_v2(stream, to, value as u32, 0)),
                _ => call!(cuStreamWriteValue64_v2(stream, to, value, 0)),
            }
        }?;
        Ok(true)
    }

    fn launch(&mut self, mut arguments: KernelArguments) -> Result<()> {
        let (kernel, stream, mut pointers) = (self.kernel, self.stream, arguments.pointers());
        let (values, extra) = (pointers.as_mut_ptr(), null_mut());
        // SAFETY: these are the kernel's parameters, and the driver copies them before it returns.
        unsafe {
            call!(cuLaunchKernel(
                kernel, 1, 1, 1, 1, 1, 1, 0, stream, values, extra
            ))
        }
    }

    fn record(&mut self, event: usize) -> Result<()> {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        let event = &mut self.events[event];
        // SAFETY: the handles are this value's own.
        unsafe {
            if event.is_null() {
                call!(cuEventCreate(event, flags))?;
            }
            call!(cuEventRecord(*event, self.stream))
        }
    }

    fn wait_for(&mut self, event: usize) -> Result<()> {
        match self.events[event] {
            event if event.is_null() => Ok(()),
            // SAFETY: the handle is this value's own.
            event => unsafe { call!(cuEventSynchronize(event)) },
        }
    }

    fn synchronize(&mut self) -> Result<()> {
        // SAFETY: the handle is this value's own.
        unsafe { call!(cuStreamSynchronize(self.stream)) }
    }
}
