//! The copies and stores that each vendor starts in its own way.

use std::ptr::null_mut;

use oxshmem_framework::{Result, Strided};
use oxshmem_gpu_kind::Store;

use crate::sys::CUresult::{CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_NOT_SUPPORTED};
use crate::sys::*;

/// Starts a copy of blocks whose strides are at least their length.
///
/// # Safety
/// They stay valid until it is complete.
pub unsafe fn copy_rows(stream: CUstream, [to, from]: [usize; 2], shape: Strided) -> Result<()> {
    let rectangle = CUDA_MEMCPY2D {
        srcXInBytes: 0,
        srcY: 0,
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        srcHost: std::ptr::null(),
        srcDevice: from as u64,
        srcArray: null_mut(),
        srcPitch: shape.source_stride as usize,
        dstXInBytes: 0,
        dstY: 0,
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        dstHost: null_mut(),
        dstDevice: to as u64,
        dstArray: null_mut(),
        dstPitch: shape.dest_stride as usize,
        WidthInBytes: shape.len,
        Height: shape.count,
    };
    // SAFETY: as the caller promises.
    unsafe { call!(cuMemcpy2DAsync_v2(&rectangle, stream)) }
}

/// Starts to store a word after the stream's earlier writes. The driver cannot in managed memory,
/// or on some devices.
///
/// # Safety
/// The word stays valid until the store is complete.
pub unsafe fn store(stream: CUstream, to: u64, width: usize, value: u64) -> Result<Store> {
    // SAFETY: as the caller promises. With no flag, a system-wide fence comes first.
    let status = unsafe {
        match width {
            4 => cuStreamWriteValue32_v2(stream, to, value as u32, 0),
            _ => cuStreamWriteValue64_v2(stream, to, value, 0),
        }
    };
    match status {
        CUDA_ERROR_INVALID_VALUE | CUDA_ERROR_NOT_SUPPORTED => Ok(Store::NeedsCopy),
        _ => crate::check("cuStreamWriteValue", status).map(|()| Store::Started),
    }
}
