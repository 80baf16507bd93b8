//! One device, in one context.
//!
//! Memory is shared as a dma-buf. An IPC handle may hide a descriptor in a place that Level Zero
//! does not specify, and so cannot be sent as bytes.

use std::ffi::c_void;
use std::os::fd::BorrowedFd;
use std::ptr::{self, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use level_zero_sys::*;
use oxshmem_framework::{DeviceChoice, Error, Result, Ticket};
use oxshmem_gpu_kind::*;

use crate::stream::ZeStream;
use crate::{Listed, devices, dma_buf, list};

const ALIGN: usize = 256;
const DMA_BUF: u32 = ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF;

/// SPIR-V is read as words.
#[repr(align(4))]
struct Words<T: ?Sized>(T);

static KERNEL: &Words<[u8]> = &Words(*include_bytes!("atomic.spv"));

pub struct ZeGpu {
    context: ze_context_handle_t,
    device: &'static Listed,
    /// The group of engines that can both copy and run kernels.
    engines: u32,
    /// Null unless the kernel was loaded.
    module: AtomicPtr<_ze_module_handle_t>,
    owns_context: bool,
    memory_ordinal: u32,
}

// SAFETY: Level Zero lets several threads use a context, a device and a module at once.
unsafe impl Send for ZeGpu {}
// SAFETY: as above.
unsafe impl Sync for ZeGpu {}

impl ZeGpu {
    pub fn open(choice: DeviceChoice) -> Result<Self> {
        let device = &devices()?[choice.ordinal as usize];
        let handle = device.handle;
        // SAFETY: the pointer is to a local.
        let memories =
            answer(|it| unsafe { call!(zeDeviceGetMemoryProperties(handle, it, null_mut())) })?;
        if choice.memory_ordinal >= memories {
            return Err(Error::failed(format_args!(
                "there is no memory {}: the device has {memories}",
                choice.memory_ordinal
            )));
        }

        let blank = structure!(ze_command_queue_group_properties_t: ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
        // SAFETY: `list` gives room for as many as it asks for.
        let groups = list(blank, |n, all| unsafe {
            call!(zeDeviceGetCommandQueueGroupProperties(handle, n, all))
        })?;
        let wanted = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE
            | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
        let engines = groups.iter().position(|it| it.flags & wanted == wanted);
        let engines =
            engines.ok_or_else(|| Error::unsupported("no engine can both copy and compute"))?;

        let mut context: ze_context_handle_t =
            ptr::with_exposed_provenance_mut(choice.native_context);
        let owns_context = context.is_null();
        if owns_context {
            let plain = structure!(ze_context_desc_t: ZE_STRUCTURE_TYPE_CONTEXT_DESC);
            // SAFETY: the pointers are to locals.
            unsafe { call!(zeContextCreate(device.driver, &plain, &mut context)) }?;
        }
        Ok(Self {
            context,
            engines: engines as u32,
            module: AtomicPtr::default(),
            owns_context,
            memory_ordinal: choice.memory_ordinal,
            device,
        })
    }

    /// # Safety
    /// `extension` is a structure that may extend a device allocation's description.
    unsafe fn allocate_with(&self, extension: *const c_void, len: usize) -> Result<usize> {
        let relaxed = ze_relaxed_allocation_limits_exp_desc_t {
            stype: ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
            pNext: extension,
            flags: ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE,
        };
        let is_oversized = len as u64 > self.device.largest_allocation;
        let wanted = structure!(
            ze_device_mem_alloc_desc_t: ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
            pNext: if is_oversized { (&raw const relaxed).cast() } else { extension },
            ordinal: self.memory_ordinal,
        );
        let (context, device) = (self.context, self.device.handle);
        // SAFETY: the pointers are to locals, and to the caller's extension.
        let allocate =
            |it| unsafe { call!(zeMemAllocDevice(context, &wanted, len, ALIGN, device, it)) };
        Ok(answer(allocate)?.expose_provenance())
    }

    /// The type of the memory at `address`, and its device.
    ///
    /// # Safety
    /// `extension` is null, or a structure that may extend an allocation's properties.
    unsafe fn examine(
        &self,
        address: usize,
        extension: *mut c_void,
    ) -> Result<(ze_memory_type_t, ze_device_handle_t)> {
        let mut facts = structure!(
            ze_memory_allocation_properties_t: ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES,
            pNext: extension,
        );
        let (context, memory) = (self.context, ptr::with_exposed_provenance(address));
        // SAFETY: the pointers are to locals, and to the caller's extension.
        let ask = |it| unsafe { call!(zeMemGetAllocProperties(context, memory, &mut facts, it)) };
        let device = answer(ask)?;
        Ok((facts.type_, device))
    }
}

impl Drop for ZeGpu {
    fn drop(&mut self) {
        let module = *self.module.get_mut();
        // SAFETY: the handles are this value's own, and its streams and memory have gone.
        unsafe {
            if !module.is_null() {
                _ = call!(zeModuleDestroy(module));
            }
            if self.owns_context {
                _ = call!(zeContextDestroy(self.context));
            }
        }
    }
}

impl Gpu for ZeGpu {
    fn load_kernel(&self) -> Result<()> {
        let code = structure!(
            ze_module_desc_t: ZE_STRUCTURE_TYPE_MODULE_DESC,
            format: ZE_MODULE_FORMAT_IL_SPIRV,
            inputSize: KERNEL.0.len(),
            pInputModule: KERNEL.0.as_ptr(),
            pBuildFlags: c"-ze-opt-greater-than-4GB-buffer-required".as_ptr(),
        );
        let (context, device) = (self.context, self.device.handle);
        // SAFETY: the pointers are to locals and statics.
        let create = |it| unsafe { call!(zeModuleCreate(context, device, &code, it, null_mut())) };
        answer(create).map(|module| self.module.store(module, Relaxed))
    }

    fn virtual_memory(&self) -> Result<&dyn VirtualMemory> {
        Err(Error::unsupported(
            "this memory cannot grow in place: the class lacks the calls of Level Zero 1.15 that \
             share physical memory between processes",
        ))
    }

    fn locate(&self, address: usize) -> Result<Option<Allocation>> {
        // Level Zero answers for any address but this.
        if address == 0 {
            return Ok(None);
        }
        // SAFETY: there is no extension.
        let (memory_type, device) = unsafe { self.examine(address, null_mut()) }?;
        if !matches!(memory_type, ZE_MEMORY_TYPE_DEVICE | ZE_MEMORY_TYPE_SHARED) {
            return Ok(None);
        }
        let (context, memory, mut len) = (self.context, ptr::with_exposed_provenance(address), 0);
        // SAFETY: the pointers that are written are to locals.
        let base =
            answer(|it| unsafe { call!(zeMemGetAddressRange(context, memory, it, &mut len)) })?;
        let (base, is_here) = (base.expose_provenance(), device == self.device.handle);
        Ok(Some(Allocation { base, len, is_here }))
    }

    fn open_stream(&self, _flag: usize) -> Result<Box<dyn Stream>> {
        let (device, module) = (self.device.handle, self.module.load(Relaxed));
        // SAFETY: they are this device's.
        Ok(Box::new(unsafe {
            ZeStream::open(self.context, device, self.engines, module)
        }?))
    }
}

impl Allocator for ZeGpu {
    fn allocate(&self, len: usize) -> Result<usize> {
        let exportable = structure!(
            ze_external_memory_export_desc_t: ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC,
            flags: DMA_BUF,
        );
        // SAFETY: it is such an extension.
        unsafe { self.allocate_with((&raw const exportable).cast(), len) }
    }

    fn allocate_pinned(&self, len: usize) -> Result<usize> {
        let plain = structure!(ze_host_mem_alloc_desc_t: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
        // SAFETY: the pointers are to locals.
        let allocate = |it| unsafe { call!(zeMemAllocHost(self.context, &plain, len, ALIGN, it)) };
        Ok(answer(allocate)?.expose_provenance())
    }

    unsafe fn release(&self, _origin: Origin, address: usize) {
        let memory = ptr::with_exposed_provenance_mut(address);
        // SAFETY: all that this device gives is an allocation of its context.
        unsafe { _ = call!(zeMemFree(self.context, memory)) };
    }

    fn identity(&self) -> Result<String> {
        Ok(self.device.uuid.clone())
    }

    fn reaches(&self, identity: &str) -> Result<bool> {
        let own = self.device;
        let is_peer = |it: &&Listed| it.driver == own.driver && it.uuid == identity;
        let Some(peer) = devices()?.iter().find(is_peer) else {
            return Ok(false);
        };
        let mut link =
            structure!(ze_device_p2p_properties_t: ZE_STRUCTURE_TYPE_DEVICE_P2P_PROPERTIES);
        // SAFETY: the pointer is to a local.
        unsafe { call!(zeDeviceGetP2PProperties(own.handle, peer.handle, &mut link)) }?;
        let wanted = ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS | ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS;
        Ok(link.flags & wanted == wanted)
    }

    fn export(&self, allocation: Allocation, origin: Origin) -> Result<Ticket> {
        // The dma-buf of a pool's member is the whole pool's, and nothing tells where in it that lies.
        // What is allocated for export is in no pool.
        if origin == Origin::Adopted {
            return Err(Error::unsupported(
                "it is the program's own memory, which may be part of a pool of the driver's",
            ));
        }
        let mut file = structure!(
            ze_external_memory_export_fd_t: ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD,
            flags: DMA_BUF,
            fd: -1,
        );
        // SAFETY: it is such an extension.
        unsafe { self.examine(allocation.base, (&raw mut file).cast()) }?;
        if file.fd < 0 {
            return Err(Error::unsupported(
                "the driver gives no dma-buf for this memory",
            ));
        }
        // SAFETY: it is open. The driver may hand it out again, so only a copy is closed.
        let descriptor = unsafe { BorrowedFd::borrow_raw(file.fd) }.try_clone_to_owned()?;
        if dma_buf::len(&descriptor)? < allocation.len {
            return Err(Error::unsupported(
                "it is spread over tiles, and its dma-buf has only the first; with \
                 ZE_FLAT_DEVICE_HIERARCHY=FLAT each tile is a device",
            ));
        }
        Ok(Ticket {
            bytes: Vec::new(),
            descriptor: Some(descriptor),
        })
    }

    fn import(&self, ticket: Ticket, len: usize) -> Result<usize> {
        let descriptor = ticket.descriptor.ok_or_else(wrong_ticket)?;
        dma_buf::lend(&descriptor, |fd| {
            let file = structure!(
                ze_external_memory_import_fd_t: ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD,
                flags: DMA_BUF,
                fd: fd,
            );
            // SAFETY: it is such an extension.
            unsafe { self.allocate_with((&raw const file).cast(), len) }
        })
    }
}
