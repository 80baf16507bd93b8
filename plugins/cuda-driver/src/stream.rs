//! A stream that keeps clear of the program's waiting kernels.
//!
//! All of a context's streams share a few connections to the compute engine, and a kernel that waits
//! for this stream's data, with more work behind it, holds up one of them. So data from the host goes
//! by a copy engine. The driver chooses that for a long copy and for one of several rows, and puts a
//! write on the engine of the stream's last work.

use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use oxshmem_framework::{Result, Span, SpanMut, Strided, WordStore};
use oxshmem_gpu_kind::{KernelArguments, Store, Stream, Target, answer};

use crate::copies::{copy_rows, store};
use crate::plain::{Module, PlainStream};
use crate::sys::CUmemorytype::CU_MEMORYTYPE_DEVICE;
use crate::sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
use crate::{rows, sys};

/// Work of up to so many bytes is awaited by watching a flag, which ends sooner than the driver's
/// own wait does.
const SHORT_WORK: usize = 32 << 20;
/// After this the driver takes over, and reports any error.
const WATCH: Duration = Duration::from_micros(40);
/// The driver gives the compute engine a plain copy from the host of up to so many bytes.
const LONGEST_INLINE: usize = 64 << 10;
/// The most operations that cuStreamBatchMemOp takes.
const LONGEST_BATCH: usize = 255;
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
    pub fn open(module: Option<&(Module, usize)>, flag: usize, scratch: usize) -> Result<Self> {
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
            let shape = Strided {
                len: width,
                count: height,
                dest_stride: width as isize,
                source_stride: width as isize,
            };
            // SAFETY: as the caller promises, and the rows are within the ranges.
            unsafe {
                copy_rows(
                    self.plain.handle,
                    [to, from].map(|it| it as usize + offset),
                    shape,
                )
            }?;
            self.is_on_copy_engine = height > 1;
        }
        Ok(())
    }

    /// Has the next write go by the copy engine, if it should.
    fn steer_write(&mut self, target: Target) -> Result<()> {
        if self.is_on_copy_engine || !wants_copy_engine(target) {
            return Ok(());
        }
        // SAFETY: the source is static, and the scratch memory outlives the stream.
        unsafe { self.upload(self.scratch as u64, SCRATCH.as_ptr() as u64, SCRATCH.len()) }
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
        self.steer_write(target)?;
        self.plain.write(word, value, target)
    }

    fn write_all(&mut self, stores: &[WordStore]) -> Result<usize> {
        use sys::CUstreamBatchMemOpType::*;
        self.steer_write(Target::Own)?;
        for (number, batch) in stores.chunks(LONGEST_BATCH).enumerate() {
            let mut operations = Vec::from_iter(batch.iter().map(|it| {
                let mut operation = sys::CUstreamBatchMemOpParams { pad: [0; 6] };
                // SAFETY: zeros are a valid value of all but the first field, which is set here.
                unsafe {
                    let write = &raw mut operation.writeValue;
                    (*write).address = it.address as u64;
                    if it.width == 4 {
                        (*write).operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
                        (*write).__bindgen_anon_1.value = it.value as u32;
                    } else {
                        (*write).operation = CU_STREAM_MEM_OP_WRITE_VALUE_64;
                        (*write).__bindgen_anon_1.value64 = it.value;
                    }
                }
                operation
            }));
            let (count, first) = (batch.len() as u32, operations.as_mut_ptr());
            // SAFETY: the words stay valid until the stores are complete.
            match unsafe { sys::cuStreamBatchMemOp_v2(self.plain.handle, count, first, 0) } {
                sys::CUresult::CUDA_ERROR_NOT_SUPPORTED => return Ok(number * LONGEST_BATCH),
                status => crate::check("cuStreamBatchMemOp", status)?,
            }
            self.started += batch.len() * size_of::<u64>();
        }
        Ok(stores.len())
    }

    fn copy_rows(&mut self, dest: SpanMut<'_>, source: Span<'_>, shape: Strided) -> Result<bool> {
        self.started += shape.len * shape.count;
        let is_upload = !is_on_a_device(source.as_ptr() as u64)?;
        let has_copied = self.plain.copy_rows(dest, source, shape)?;
        self.is_on_copy_engine = is_upload && has_copied;
        Ok(has_copied)
    }

    fn lend(&mut self) -> Result<usize> {
        self.started += 1;
        self.is_on_copy_engine = false;
        self.plain.lend()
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
