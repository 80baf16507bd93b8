//! A stream and its events.

use std::ptr::{self, null_mut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUevent, CUfunction, CUstream};
use oxshmem_framework::{QUEUE_EVENTS, Result, Span, SpanMut};
use oxshmem_gpu_kind::{KernelArguments, Stream};

/// Work of up to so many bytes is awaited by watching a flag, which ends sooner than the driver's
/// own wait does.
const SHORT_WORK: usize = 32 << 20;
/// After this the driver takes over, and reports any error.
const WATCH: Duration = Duration::from_micros(40);

pub struct CudaStream {
    flag: usize,
    /// Bytes started since the last wait.
    started: usize,
    stream: CUstream,
    kernel: CUfunction,
    /// Each is null until it is first recorded.
    events: [CUevent; QUEUE_EVENTS as usize],
}

// SAFETY: any thread may use the driver's handles.
unsafe impl Send for CudaStream {}

impl CudaStream {
    pub fn open(kernel: CUfunction, flag: usize) -> Result<Self> {
        // Any other stream would wait for the program's default stream.
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        let mut stream = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuStreamCreate(&mut stream, flags)) }?;
        Ok(Self {
            flag,
            started: 0,
            stream,
            kernel,
            events: Default::default(),
        })
    }

    /// Whether all that was started is seen to end within [`WATCH`].
    fn ends_soon(&self) -> Result<bool> {
        // SAFETY: the word is pinned and this stream's own.
        let flag = unsafe { AtomicU64::from_ptr(ptr::with_exposed_provenance_mut(self.flag)) };
        // A wait that failed may have left its write behind, so no value is used twice.
        static WAITS: AtomicU64 = AtomicU64::new(1);
        let value = WAITS.fetch_add(1, Relaxed);
        flag.store(0, Relaxed);
        // SAFETY: as above. The write follows a system-wide fence.
        unsafe {
            call!(cuStreamWriteValue64_v2(
                self.stream,
                self.flag as u64,
                value,
                0
            ))
        }?;
        let deadline = Instant::now() + WATCH;
        while flag.load(Acquire) != value {
            if Instant::now() > deadline {
                return Ok(false);
            }
        }
        Ok(true)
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
        self.started += dest.len();
        let from = source.as_ptr().expose_provenance() as u64;
        // SAFETY: the spans stay valid until the copy is complete.
        unsafe { call!(cuMemcpyAsync(address(dest), from, dest.len(), self.stream)) }
    }

    fn zero(&mut self, dest: SpanMut<'_>) -> Result<()> {
        self.started += dest.len();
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
        let is_short = (1..=SHORT_WORK).contains(&std::mem::take(&mut self.started));
        if is_short && self.ends_soon()? {
            return Ok(());
        }
        // SAFETY: the handle is this value's own.
        unsafe { call!(cuStreamSynchronize(self.stream)) }
    }
}
