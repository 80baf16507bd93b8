//! One UCX call, from its start to its completion.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::SpanMut;
use oxshmem_framework::transport::lock;
use ucx_sys::*;

use crate::link::{Counter, Link};

/// What must outlive a call that does not complete at once.
pub struct Operation {
    pub ucx: &'static Ucx,
    /// A message's header, or an atomic's operand and reply.
    pub words: [u64; 3],
    pub payload: Vec<u8>,
    /// The bounce buffer that UCX is given in place of the program's memory, and its bytes.
    pub buffer: Option<(usize, SpanMut<'static>)>,
    /// Where the buffer, or else the second word's first bytes, go on completion.
    pub result: Option<SpanMut<'static>>,
    /// Null for an answer, which nobody here waits for.
    link: *const Link,
    counter: *const Counter,
}

impl Operation {
    pub fn unwatched(ucx: &'static Ucx) -> Self {
        Self {
            ucx,
            words: [0; 3],
            payload: Vec::new(),
            buffer: None,
            result: None,
            link: ptr::null(),
            counter: ptr::null(),
        }
    }

    pub fn on(link: &Link, counter: Option<&Counter>) -> Self {
        Self {
            link,
            counter: counter.map_or(ptr::null(), ptr::from_ref),
            ..Self::unwatched(link.network.ucx)
        }
    }

    /// Makes `call`. A failure goes to the link, and then leaves the counter above zero.
    ///
    /// # Safety
    /// The worker is locked. The counter, and the memory that `call` hands to UCX, stay valid until
    /// the counter is zero or the network has failed.
    pub unsafe fn start(
        self,
        call: impl FnOnce(*mut Self, &mut ucp_request_param_t) -> ucs_status_ptr_t,
    ) {
        // SAFETY: the caller has just lent both.
        let (link, counter) = unsafe { (self.link.as_ref(), self.counter.as_ref()) };
        if let Some(Link { health, .. }) = link {
            health.unfinished.add();
            health.was_used.store(true, Relaxed);
        }
        counter.inspect(|it| it.add());
        let this = Box::into_raw(Box::new(self));
        let mut parameters = ucp_request_param_t {
            op_attr_mask: UCP_OP_ATTR_FIELD_CALLBACK
                | UCP_OP_ATTR_FIELD_USER_DATA
                | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
            user_data: this.cast(),
            memory_type: UCS_MEMORY_TYPE_HOST,
            ..Default::default()
        };
        parameters.cb.send = Some(on_completion);
        let outcome = match link {
            Some(link) => link.network.logged(|| call(this, &mut parameters)),
            None => call(this, &mut parameters),
        };
        if let Ok(status) = ucs_status_t::try_from(outcome.addr().cast_signed()) {
            // SAFETY: UCX returned no request, so it will not call back.
            unsafe { Box::from_raw(this).finish(status) }
        }
    }

    /// # Safety
    /// As for `start`.
    unsafe fn finish(&mut self, status: ucs_status_t) {
        // SAFETY: a worker frees its endpoints only after UCX is done with them.
        let Some(link) = (unsafe { self.link.as_ref() }) else {
            return;
        };
        // SAFETY: `start` added to it.
        unsafe { Counter::subtract(&link.health.unfinished) };
        if status != UCS_OK {
            link.fail(status);
        }
        if self.counter.is_null() || link.network.base.has_failed() {
            return;
        }
        if let Some(result) = self.result {
            let reply = self.words[1].to_ne_bytes();
            let bytes = self.buffer.map_or(reply[..].into(), |it| it.1.read_only());
            result.copy_from(bytes.part(0..result.len()));
        }
        if let Some((buffer, _)) = self.buffer {
            lock(&link.buffers).give_back(buffer);
        }
        // SAFETY: the network has not failed, so the counter's owner is still waiting.
        unsafe { Counter::subtract(self.counter) }
    }
}

unsafe extern "C" fn on_completion(request: *mut c_void, status: ucs_status_t, this: *mut c_void) {
    // SAFETY: `start` passed the box, and UCX calls back once, with the worker locked.
    unsafe {
        let mut operation = Box::from_raw(this.cast::<Operation>());
        (operation.ucx.ucp_request_free)(request);
        (operation.link.as_ref()).inspect(|it| it.health.has_advanced.store(true, Relaxed));
        operation.finish(status);
    }
}
