//! A stream that keeps clear of the program's waiting kernels.
//!
//! All of a context's streams share a few connections to the compute engine, and a kernel that waits
//! for this stream's data, with more work behind it, holds up one of them. So data from the host goes
//! by a copy engine. The driver chooses that for a long copy and for one of several rows, and puts a
//! write on the engine of the stream's last work.

use std::ptr::{self, null_mut};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use oxshmem_framework::{Result, Span, SpanMut};
use oxshmem_gpu_kind::{KernelArguments, Store, Stream, Target, answer};

use crate::alike::{Module, PlainStream};
use crate::gpu::store;
use crate::sys::CUmemorytype::{CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_UNIFIED};
use crate::sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
use crate::{rows, sys};

/// Work of up to so many bytes is awaited by watching a flag, which ends sooner than the driver's
/// own wait does.
const SHORT_WORK: usize = 32 << 20;
/// After this the driver takes over, and reports any error.
const WATCH: Duration = Duration::from_micros(40);
/// The driver gives the compute engine a plain copy from the host of up to so many bytes.
const LONGEST_INLINE: usize = 64 << 10;
/// What is copied only to bring a stream to the copy engine: an odd length makes several rows.
pub static SCRATCH: [u8; 3] = [0; 3];

pub struct CudaStream {
    flag: usize,
    scratch: usize,
    /// Its last work is known to have gone to the engine that copies from the host.
    is_on_copy_engine: bool,
    /// Bytes started since the last wait.
    started: usize,
    plain: PlainStream,
}

impl CudaStream {
    pub fn open(module: Option<&Module>, flag: usize, scratch: usize) -> Result<Self> {
        // Any other stream would wait for the program's default stream.
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the pointer is to a local.
        let stream = answer(|it| unsafe { call!(cuStreamCreate(it, flags)) })?;
        Ok(Self {
            flag,
            scratch,
            is_on_copy_engine: false,
            started: 0,
            plain: PlainStream::new(stream, module),
        })
    }

    /// Starts a copy from the host.
    ///
    /// # Safety
    /// Both ranges stay valid until it is complete.
    unsafe fn upload(&mut self, to: u64, from: u64, len: usize) -> Result<()> {
        self.is_on_copy_engine = false;
        for (offset, width, height) in rows::cut(to as usize, len) {
            let rectangle = sys::CUDA_MEMCPY2D {
                srcXInBytes: 0,
                srcY: 0,
                srcMemoryType: CU_MEMORYTYPE_UNIFIED,
                srcHost: ptr::null(),
                srcDevice: from + offset as u64,
                srcArray: null_mut(),
                srcPitch: width,
                dstXInBytes: 0,
                dstY: 0,
                dstMemoryType: CU_MEMORYTYPE_UNIFIED,
                dstHost: null_mut(),
                dstDevice: to + offset as u64,
                dstArray: null_mut(),
                dstPitch: width,
                WidthInBytes: width,
                Height: height,
            };
            // SAFETY: as the caller promises, and the rows are within the ranges.
            unsafe { call!(cuMemcpy2DAsync_v2(&rectangle, self.plain.handle)) }?;
            self.is_on_copy_engine = height > 1;
        }
        Ok(())
    }

    /// Whether all that was started is seen to end within [`WATCH`].
    fn ends_soon(&self) -> Result<bool> {
        // SAFETY: the word is pinned and this stream's own.
        let flag = unsafe { AtomicU32::from_ptr(ptr::with_exposed_provenance_mut(self.flag)) };
        // A wait that failed may have left its write behind, so each has its own odd value.
        static WAITS: AtomicU32 = AtomicU32::new(1);
        let value = WAITS.fetch_add(2, Relaxed);
        flag.store(0, Relaxed);
        let (stream, word) = (self.plain.handle, self.flag as u64);
        // SAFETY: as above.
        if unsafe { store(stream, word, size_of_val(flag), value.into()) }? != Store::Started {
            return Ok(false);
        }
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
        // SAFETY: the handle is this value's own.
        unsafe { sys::cuStreamDestroy_v2(self.plain.handle) };
    }
}

/// That way takes some 3 µs longer. A mapped peer's data is spared it unless the program has fewer
/// connections than the default, since the kernel that waits for that data is in another process.
fn wants_copy_engine(target: Target) -> bool {
    const DEFAULT_CONNECTIONS: u32 = 8;
    static HAS_FEW: LazyLock<bool> = LazyLock::new(|| {
        let count = std::env::var("CUDA_DEVICE_MAX_CONNECTIONS").ok();
        let count = count.and_then(|count| count.trim().parse::<u32>().ok());
        count.is_some_and(|count| count < DEFAULT_CONNECTIONS)
    });
    target == Target::Own || *HAS_FEW
}

fn is_on_a_device(address: u64) -> Result<bool> {
    let (mut wanted, mut memory_type) = (CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0_u32);
    let mut answer = (&raw mut memory_type).cast();
    // SAFETY: the answer has the attribute's type. An unknown address is no error.
    unsafe { call!(cuPointerGetAttributes(1, &mut wanted, &mut answer, address)) }?;
    Ok(memory_type == CU_MEMORYTYPE_DEVICE as u32)
}

impl Stream for CudaStream {
    fn copy(&mut self, dest: SpanMut<'_>, source: Span<'_>, target: Target) -> Result<()> {
        self.started += dest.len();
        let (to, from) = (dest.as_ptr() as u64, source.as_ptr() as u64);
        let is_upload = wants_copy_engine(target) && !is_on_a_device(from)?;
        if is_upload && dest.len() <= LONGEST_INLINE {
            // SAFETY: the spans stay valid until the copy is complete.
            return unsafe { self.upload(to, from, dest.len()) };
        }
        self.plain.copy(dest, source, target)?;
        self.is_on_copy_engine = is_upload;
        Ok(())
    }

    fn zero(&mut self, dest: SpanMut<'_>) -> Result<()> {
        self.started += dest.len();
        self.is_on_copy_engine = false;
        self.plain.zero(dest)
    }

    fn write(&mut self, word: SpanMut<'_>, value: u64, target: Target) -> Result<Store> {
        if !self.is_on_copy_engine && wants_copy_engine(target) {
            // SAFETY: the source is static, and the scratch memory outlives the stream.
            unsafe { self.upload(self.scratch as u64, SCRATCH.as_ptr() as u64, SCRATCH.len()) }?;
        }
        self.plain.write(word, value, target)
    }

    fn launch(&mut self, arguments: KernelArguments) -> Result<()> {
        self.is_on_copy_engine = false;
        self.plain.launch(arguments)
    }

    fn record(&mut self, event: usize) -> Result<()> {
        self.plain.record(event)
    }

    fn wait_for(&mut self, event: usize) -> Result<()> {
        self.plain.wait_for(event)
    }

    fn synchronize(&mut self) -> Result<()> {
        let is_short = (1..=SHORT_WORK).contains(&std::mem::take(&mut self.started));
        if is_short && self.ends_soon()? {
            return Ok(());
        }
        // SAFETY: the handle is this value's own.
        unsafe { call!(cuStreamSynchronize(self.plain.handle)) }
    }
}
