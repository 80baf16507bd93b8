//! Devices and their memory, as CUDA and HIP both have them. The `hip` kind compiles this file too, against its own bindings.
//!
//! `call!(a | b(..))` and `pick!(a, b)` mean `a` in CUDA's crate and `b` in HIP's.

use std::ffi::{CString, c_char, c_int};

use oxshmem_framework::{Error, Result, SpanMut, Ticket};
use oxshmem_gpu_kind::*;

use crate::gpu::Device;
use crate::sys::*;

type IpcHandle = pick!(type CUipcMemHandle, hipIpcMemHandle_t);

// SAFETY: any thread may use a context, and the driver's other handles.
unsafe impl Send for Device {}
// SAFETY: as above, and several at once.
unsafe impl Sync for Device {}

/// Lists the devices of a library that has been initialized.
pub fn driver(library: String, more_queues: &'static str) -> Result<Driver> {
    // SAFETY: the pointer is to a local.
    let count = answer(|it| unsafe { call!(cuDeviceGetCount | hipGetDeviceCount(it)) })?;
    let name_of = |ordinal| {
        let (device, mut name) = (pick!(crate::gpu::handle(ordinal)?, ordinal), [0; 256]);
        // SAFETY: the buffer has the stated length.
        unsafe { call!(cuDeviceGetName | hipDeviceGetName(name.as_mut_ptr(), 256, device)) }?;
        Ok(text_in(&name))
    };
    const NO_CHOICE: &str = "this class takes a device's ordinal only";
    Ok(Driver {
        library,
        names: (0..count).map(name_of).collect::<Result<_>>()?,
        open: |choice| match (choice.native_context, choice.memory_ordinal) {
            (0, 0) => Ok(Box::new(Device::open(choice.ordinal as c_int)?)),
            _ => Err(Error::unsupported(NO_CHOICE)),
        },
        ordinal_of: |_| Err(Error::unsupported(NO_CHOICE)),
        current: || {
            // SAFETY: the pointer is to a local. CUDA refuses a thread that has no context.
            let device = answer(|it| unsafe { call!(cuCtxGetDevice | hipGetDevice(it)) });
            Ok(device.ok().map(|it| it as u32))
        },
        // SAFETY: it has no arguments.
        finish_current: || unsafe { call!(cuCtxSynchronize | hipDeviceSynchronize()) },
        more_queues: Some(more_queues),
    })
}

impl Allocator for Device {
    fn allocate(&self, len: usize) -> Result<usize> {
        // SAFETY: the pointer is to a local.
        Ok(answer(|it| unsafe { call!(cuMemAlloc_v2 | hipMalloc(it, len)) })? as usize)
    }

    fn allocate_pinned(&self, len: usize) -> Result<usize> {
        let flags = pick!(
            CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP,
            hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent
        );
        // SAFETY: the pointer is to a local.
        Ok(answer(|it| unsafe { call!(cuMemHostAlloc | hipHostMalloc(it, len, flags)) })? as usize)
    }

    fn pin(&self, memory: SpanMut<'_>) -> Result<()> {
        let flags = pick!(
            CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP,
            hipHostRegisterPortable
        );
        let (start, len) = (memory.as_ptr().cast(), memory.len());
        // SAFETY: the span is valid memory.
        unsafe { call!(cuMemHostRegister_v2 | hipHostRegister(start, len, flags)) }
    }

    unsafe fn release(&self, origin: Origin, address: usize) {
        // SAFETY: each call undoes the one that gave the address.
        let _ = unsafe {
            match origin {
                Origin::Adopted => Ok(()),
                Origin::Allocated | Origin::Symmetric => {
                    call!(cuMemFree_v2 | hipFree(address as _))
                }
                Origin::AllocatedPinned => call!(cuMemFreeHost | hipHostFree(address as _)),
                Origin::Pinned => call!(cuMemHostUnregister | hipHostUnregister(address as _)),
                Origin::Imported => call!(cuIpcCloseMemHandle | hipIpcCloseMemHandle(address as _)),
            }
        };
    }

    fn identity(&self) -> Result<String> {
        let mut bus = [0; 32];
        let (buffer, own) = (bus.as_mut_ptr(), self.handle);
        // SAFETY: the buffer has the stated length.
        unsafe { call!(cuDeviceGetPCIBusId | hipDeviceGetPCIBusId(buffer, 32, own)) }?;
        Ok(text_in(&bus))
    }

    fn reaches(&self, identity: &str) -> Result<bool> {
        let (bus, own) = (CString::new(identity).map_err(Error::failed)?, self.handle);
        let access = pick!(
            CUdevice_P2PAttribute::CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED,
            hipDeviceP2PAttr::hipDevP2PAttrAccessSupported
        );
        let atomics = pick!(
            CUdevice_P2PAttribute::CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
            hipDeviceP2PAttr::hipDevP2PAttrNativeAtomicSupported
        );
        // SAFETY: the pointers are to locals.
        unsafe {
            let find = |it| call!(cuDeviceGetByPCIBusId | hipDeviceGetByPCIBusId(it, bus.as_ptr()));
            let peer = answer(find)?;
            let has = |what| {
                answer(|it| {
                    call!(cuDeviceGetP2PAttribute | hipDeviceGetP2PAttribute(it, what, own, peer))
                })
            };
            Ok(has(access)? != 0 && has(atomics)? != 0)
        }
    }

    fn export(&self, Allocation { base, .. }: Allocation, _origin: Origin) -> Result<Ticket> {
        let mut handle = IpcHandle { reserved: [0; 64] };
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuIpcGetMemHandle | hipIpcGetMemHandle(&mut handle, base as _)) }?;
        Ok(Ticket {
            bytes: handle.reserved.map(|byte| byte.to_ne_bytes()[0]).into(),
            descriptor: None,
        })
    }

    fn import(&self, ticket: Ticket, _len: usize) -> Result<usize> {
        let bytes = <[u8; 64]>::try_from(ticket.bytes).map_err(|_| wrong_ticket())?;
        let reserved = bytes.map(|byte| c_char::from_ne_bytes([byte]));
        let handle = IpcHandle { reserved };
        // SAFETY: the pointer is to a local, and the driver checks the handle.
        let open = |flags| unsafe {
            answer(|it| call!(cuIpcOpenMemHandle_v2 | hipIpcOpenMemHandle(it, handle, flags)))
        };
        // The flag that enables peer access lazily is required. It was 0 in early ROCm 5.
        let again = |error| pick!(Err(error), open(0).map_err(|_| error));
        Ok(open(1).or_else(again)? as usize)
    }
}
