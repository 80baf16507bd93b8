//! The driver's calls for virtual memory. Pieces are shared as descriptors, since IPC refuses them.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::null_mut;

use oxshmem_framework::{Error, Result};
use oxshmem_gpu_kind::{Piece, VirtualMemory, answer, function, open_cuda};

use crate::gpu::Device;
use crate::sys::CUdevice_attribute::*;
use crate::sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_RECOMMENDED;
use crate::sys::*;

const DESCRIPTOR: CUmemAllocationHandleType =
    CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

impl Device {
    /// How its pieces are made, if they can be.
    fn properties(&self) -> Result<CUmemAllocationProp> {
        // SAFETY: the pointer is to a local.
        let has = |what| answer(|it| unsafe { call!(cuDeviceGetAttribute(it, what, self.handle)) });
        // `cudarc` panics at a call that the library lacks. These all came in one release.
        // SAFETY: the symbol is not used.
        if unsafe { function::<*const ()>(open_cuda()?, "cuMemCreate") }.is_err()
            || has(CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED)? == 0
            || has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)? == 0
        {
            return Err(Error::unsupported(
                "the driver has no virtual memory management for this device, so its memory \
                 cannot grow in place",
            ));
        }
        Ok(CUmemAllocationProp {
            type_: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: DESCRIPTOR,
            location: CUmemLocation {
                type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: self.handle,
            },
            win32HandleMetaData: null_mut(),
            allocFlags: CUmemAllocationProp_st__bindgen_ty_1 {
                compressionType: 0,
                // Or an adapter could not register it, as it can other device memory.
                gpuDirectRDMACapable: has(
                    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED,
                )? as u8,
                usage: 0,
                reserved: [0; 4],
            },
        })
    }
}

impl VirtualMemory for Device {
    fn granularity(&self) -> Result<usize> {
        let (wanted, which) = (self.properties()?, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
        // SAFETY: the pointers are to locals.
        answer(|it| unsafe { call!(cuMemGetAllocationGranularity(it, &wanted, which)) })
    }

    fn reserve(&self, len: usize, align: usize) -> Result<usize> {
        // SAFETY: the pointer is to a local.
        Ok(answer(|it| unsafe { call!(cuMemAddressReserve(it, len, align, 0, 0)) })? as usize)
    }

    unsafe fn free(&self, address: usize, len: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemAddressFree(address as u64, len)) }
    }

    unsafe fn map(&self, address: usize, len: usize, peers: Option<OwnedFd>) -> Result<Piece> {
        let wanted = self.properties()?;
        let access = CUmemAccessDesc {
            location: wanted.location,
            flags: CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        let file = peers.as_ref().map(|it| it.as_raw_fd() as usize as _);
        // SAFETY: the caller's promise, and the descriptor is open. A failure undoes the earlier steps.
        unsafe {
            let handle = answer(|it| match file {
                Some(file) => call!(cuMemImportFromShareableHandle(it, file, DESCRIPTOR)),
                None => call!(cuMemCreate(it, len, &wanted, 0)),
            })?;
            let mapped = call!(cuMemMap(address as u64, len, 0, handle, 0));
            mapped.inspect_err(|_| _ = cuMemRelease(handle))?;
            let piece = Piece {
                address,
                len,
                handle,
            };
            let opened = call!(cuMemSetAccess(address as u64, len, &access, 1));
            opened.inspect_err(|_| _ = self.unmap(piece))?;
            Ok(piece)
        }
    }

    unsafe fn unmap(&self, piece: Piece) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let unmapped = call!(cuMemUnmap(piece.address as u64, piece.len));
            unmapped.and(call!(cuMemRelease(piece.handle)))
        }
    }

    fn share(&self, piece: &Piece) -> Result<OwnedFd> {
        let (mut file, handle): (RawFd, _) = (-1, piece.handle);
        let place = (&raw mut file).cast();
        // SAFETY: for this type of handle the driver stores a new descriptor.
        unsafe {
            call!(cuMemExportToShareableHandle(place, handle, DESCRIPTOR, 0))?;
            Ok(OwnedFd::from_raw_fd(file))
        }
    }
}
