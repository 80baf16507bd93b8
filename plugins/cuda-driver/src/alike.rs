//! What CUDA and HIP do alike. The `hip` kind compiles this file too, against its own bindings.
//!
//! `call!(a | b(..))` and `pick!(a, b)` mean `a` in CUDA's crate and `b` in HIP's.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;

use oxshmem_framework::{Error, Grid, Result, Span, SpanMut, Strided, Ticket};
use oxshmem_gpu_kind::*;

use crate::gpu::{Device, copy_rows, store};
use crate::sys::*;

type StreamHandle = pick!(type CUstream, hipStream_t);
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
pub fn multiprocessors(device: &Device) -> Result<u32> {
    let question = pick!(
        CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        hipDeviceAttribute_t::hipDeviceAttributeMultiprocessorCount
    );
    // SAFETY: the pointer is to a local.
    let ask = |it| unsafe {
        call!(cuDeviceGetAttribute | hipDeviceGetAttribute(it, question, device.handle))
    };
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
