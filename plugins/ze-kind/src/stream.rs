//! An immediate command list. Its commands may overlap, so a barrier follows each.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use level_zero_sys::*;
use oxshmem_framework::{QUEUE_EVENTS, Result, Span, SpanMut};
use oxshmem_gpu_kind::{KERNEL_NAME, KernelArguments, Stream, Target};

use crate::gpu::ZeGpu;

/// The event after the queue's own, which `synchronize` uses.
const LAST: usize = QUEUE_EVENTS as usize;

#[derive(Clone, Copy, Default)]
struct Event {
    handle: ze_event_handle_t,
    is_recorded: bool,
}

/// A handle is null until it is made.
pub struct ZeStream {
    ze: &'static Ze,
    list: ze_command_list_handle_t,
    /// A kernel holds its arguments, so each stream has its own.
    kernel: ze_kernel_handle_t,
    pool: ze_event_pool_handle_t,
    events: [Event; LAST + 1],
}

// SAFETY: Level Zero lets any thread use these handles, one at a time.
unsafe impl Send for ZeStream {}

impl ZeStream {
    pub fn open(gpu: &ZeGpu) -> Result<Self> {
        let (ze, context, mut device) = (gpu.ze, gpu.context, gpu.device.handle);
        let mut it = Self {
            ze,
            list: null_mut(),
            kernel: null_mut(),
            pool: null_mut(),
            events: Default::default(),
        };
        let queue = structure!(
            ze_command_queue_desc_t: ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
            ordinal: gpu.engines,
            mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
        );
        let pool = structure!(
            ze_event_pool_desc_t: ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
            count: QUEUE_EVENTS + 1,
        );
        let kernel = structure!(
            ze_kernel_desc_t: ZE_STRUCTURE_TYPE_KERNEL_DESC,
            pKernelName: KERNEL_NAME.as_ptr(),
        );
        let module = gpu.module.load(Relaxed);
        // SAFETY: the pointers are to locals, and the handles are the device's.
        unsafe {
            call!(
                ze,
                zeCommandListCreateImmediate(context, device, &queue, &mut it.list)
            )?;
            call!(
                ze,
                zeEventPoolCreate(context, &pool, 1, &mut device, &mut it.pool)
            )?;
            if !module.is_null() {
                call!(ze, zeKernelCreate(module, &kernel, &mut it.kernel))?;
                call!(ze, zeKernelSetGroupSize(it.kernel, 1, 1, 1))?;
            }
        }
        Ok(it)
    }

    /// `signal` is null, or one of this stream's events that is not signalled.
    fn barrier(&self, signal: ze_event_handle_t) -> Result<()> {
        // SAFETY: the handles are this value's own.
        unsafe {
            call!(
                self.ze,
                zeCommandListAppendBarrier(self.list, signal, 0, null_mut())
            )
        }
    }
}

impl Drop for ZeStream {
    fn drop(&mut self) {
        // SAFETY: the handles are this value's own, and the queue has waited for the list.
        unsafe {
            if !self.list.is_null() {
                self.ze.zeCommandListDestroy(self.list);
            }
            for event in self.events.iter().filter(|it| !it.handle.is_null()) {
                self.ze.zeEventDestroy(event.handle);
            }
            if !self.pool.is_null() {
                self.ze.zeEventPoolDestroy(self.pool);
            }
            if !self.kernel.is_null() {
                self.ze.zeKernelDestroy(self.kernel);
            }
        }
    }
}

/// Appends a command that signals and awaits no event, and a barrier.
macro_rules! append {
    ($stream:expr, $function:ident($($argument:expr),*)) => {
        call!($stream.ze, $function($stream.list, $($argument,)* null_mut(), 0, null_mut()))
            .and_then(|()| $stream.barrier(null_mut()))
    };
}

impl Stream for ZeStream {
    fn copy(&mut self, dest: SpanMut<'_>, source: Span<'_>, _target: Target) -> Result<()> {
        let (to, from) = (dest.as_ptr().cast(), source.as_ptr().cast());
        // SAFETY: the spans stay valid until the copy is complete.
        unsafe { append!(self, zeCommandListAppendMemoryCopy(to, from, dest.len())) }
    }

    fn zero(&mut self, dest: SpanMut<'_>) -> Result<()> {
        let (to, zero) = (dest.as_ptr().cast(), c"".as_ptr().cast());
        // SAFETY: as for a copy, and the pattern is a static byte.
        unsafe { append!(self, zeCommandListAppendMemoryFill(to, zero, 1, dest.len())) }
    }

    fn launch(&mut self, mut arguments: KernelArguments) -> Result<()> {
        let one = ze_group_count_t {
            groupCountX: 1,
            groupCountY: 1,
            groupCountZ: 1,
        };
        // SAFETY: these are the kernel's parameters, of 8 bytes each, and they are copied.
        unsafe {
            for (index, value) in (0..).zip(arguments.pointers()) {
                call!(
                    self.ze,
                    zeKernelSetArgumentValue(self.kernel, index, 8, value)
                )?;
            }
            append!(self, zeCommandListAppendLaunchKernel(self.kernel, &one))
        }
    }

    fn record(&mut self, index: usize) -> Result<()> {
        // An event cannot be reset while the device may still signal it.
        self.wait_for(index)?;
        let wanted = structure!(
            ze_event_desc_t: ZE_STRUCTURE_TYPE_EVENT_DESC,
            index: index as u32,
            signal: ZE_EVENT_SCOPE_FLAG_HOST,
            wait: ZE_EVENT_SCOPE_FLAG_HOST,
        );
        let Event {
            handle,
            is_recorded,
        } = &mut self.events[index];
        // SAFETY: the handles are this value's own.
        unsafe {
            match handle.is_null() {
                true => call!(self.ze, zeEventCreate(self.pool, &wanted, handle)),
                false => call!(self.ze, zeEventHostReset(*handle)),
            }
        }?;
        *is_recorded = false;
        self.barrier(self.events[index].handle)?;
        self.events[index].is_recorded = true;
        Ok(())
    }

    fn wait_for(&mut self, index: usize) -> Result<()> {
        let event = self.events[index];
        if event.is_recorded {
            // SAFETY: the handle is this value's own.
            unsafe { call!(self.ze, zeEventHostSynchronize(event.handle, u64::MAX)) }?;
        }
        Ok(())
    }

    fn synchronize(&mut self) -> Result<()> {
        self.record(LAST)?;
        self.wait_for(LAST)
    }
}
