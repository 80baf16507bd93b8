//! An immediate command list. Its commands may overlap, so a barrier follows each.

use std::ptr::null_mut;

use level_zero_sys::*;
use oxshmem_framework::{Result, Span, SpanMut};
use oxshmem_gpu_kind::{EVENTS, KERNEL_NAME, KernelArguments, Stream, Target, answer, call_in};

#[derive(Clone, Copy, Default)]
struct Event {
    handle: ze_event_handle_t,
    is_recorded: bool,
}

/// A handle is null until it is made.
#[derive(Default)]
pub struct ZeStream {
    list: ze_command_list_handle_t,
    /// A kernel holds its arguments, so each stream has its own.
    kernel: ze_kernel_handle_t,
    pool: ze_event_pool_handle_t,
    events: [Event; EVENTS],
}

// SAFETY: Level Zero lets any thread use these handles, one at a time.
unsafe impl Send for ZeStream {}

impl ZeStream {
    /// # Safety
    /// The handles are those of one open device, but `module` may be null.
    pub unsafe fn open(
        context: ze_context_handle_t,
        mut device: ze_device_handle_t,
        engines: u32,
        module: ze_module_handle_t,
    ) -> Result<Self> {
        let mut own = Self::default();
        let queue = structure!(
            ze_command_queue_desc_t: ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
            ordinal: engines,
            mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
        );
        let pool = structure!(
            ze_event_pool_desc_t: ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
            count: EVENTS as u32,
        );
        let kernel = structure!(
            ze_kernel_desc_t: ZE_STRUCTURE_TYPE_KERNEL_DESC,
            pKernelName: KERNEL_NAME.as_ptr(),
        );
        // SAFETY: the pointers are to locals, and the handles are the device's.
        unsafe {
            let list = |it| call!(zeCommandListCreateImmediate(context, device, &queue, it));
            own.list = answer(list)?;
            own.pool = answer(|it| call!(zeEventPoolCreate(context, &pool, 1, &mut device, it)))?;
            if !module.is_null() {
                own.kernel = answer(|it| call!(zeKernelCreate(module, &kernel, it)))?;
                call!(zeKernelSetGroupSize(own.kernel, 1, 1, 1))?;
            }
        }
        Ok(own)
    }

    /// `signal` is null, or one of this stream's events that is not signalled.
    fn barrier(&self, signal: ze_event_handle_t) -> Result<()> {
        // SAFETY: the handles are this value's own.
        unsafe { call!(zeCommandListAppendBarrier(self.list, signal, 0, null_mut())) }
    }
}

impl Drop for ZeStream {
    fn drop(&mut self) {
        // SAFETY: the handles are this value's own, and the queue has waited for the list.
        unsafe {
            if !self.list.is_null() {
                _ = call!(zeCommandListDestroy(self.list));
            }
            for event in self.events.iter().filter(|it| !it.handle.is_null()) {
                _ = call!(zeEventDestroy(event.handle));
            }
            if !self.pool.is_null() {
                _ = call!(zeEventPoolDestroy(self.pool));
            }
            if !self.kernel.is_null() {
                _ = call!(zeKernelDestroy(self.kernel));
            }
        }
    }
}

/// Appends a command that signals and awaits no event, and a barrier.
macro_rules! append {
    ($stream:expr, $function:ident($($argument:expr),*)) => {
        call!($function($stream.list, $($argument,)* null_mut(), 0, null_mut()))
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
                call!(zeKernelSetArgumentValue(self.kernel, index, 8, value))?;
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
        let event = &mut self.events[index];
        // SAFETY: the handles are this value's own.
        unsafe {
            match event.handle.is_null() {
                true => call!(zeEventCreate(self.pool, &wanted, &mut event.handle)),
                false => call!(zeEventHostReset(event.handle)),
            }
        }?;
        event.is_recorded = false;
        self.barrier(self.events[index].handle)?;
        self.events[index].is_recorded = true;
        Ok(())
    }

    fn wait_for(&mut self, index: usize) -> Result<()> {
        let event = self.events[index];
        if event.is_recorded {
            // SAFETY: the handle is this value's own.
            unsafe { call!(zeEventHostSynchronize(event.handle, u64::MAX)) }?;
        }
        Ok(())
    }
}
