//! The copies and stores that each vendor starts in its own way.

use oxshmem_framework::{Result, Strided};
use oxshmem_gpu_kind::{Store, call_in};

use crate::sys::*;

/// Starts a copy of blocks whose strides are at least their length.
///
/// # Safety
/// They stay valid until it is complete.
pub unsafe fn copy_rows(stream: hipStream_t, [to, from]: [usize; 2], shape: Strided) -> Result<()> {
    let (pitches, Strided { len, count, .. }) = ([shape.dest_stride, shape.source_stride], shape);
    // SAFETY: as the caller promises.
    unsafe {
        call!(hipMemcpy2DAsync(
            to as _,
            pitches[0] as usize,
            from as _,
            pitches[1] as usize,
            len,
            count,
            hipMemcpyDefault,
            stream
        ))
    }
}

/// # Safety
/// The word stays valid until the store is complete.
pub unsafe fn store(stream: hipStream_t, to: usize, width: usize, value: u64) -> Result<Store> {
    // SAFETY: as the caller promises.
    let written = unsafe {
        match width {
            4 => call!(hipStreamWriteValue32(stream, to as _, value as u32, 0)),
            _ => call!(hipStreamWriteValue64(stream, to as _, value, 0)),
        }
    };
    written.map(|()| Store::Started)
}
