//! One UCX call, from its start to its completion.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use oxshmem_framework::{Span, SpanMut};
use ucx_sys::*;

use crate::endpoint::Endpoint;
use crate::staging::Buffer;

/// A count of things that have yet to happen.
#[derive(Default)]
pub struct Tally(AtomicUsize);

impl Tally {
    pub fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Its owner may free the tally as soon as it sees zero, hence the pointer.
    ///
    /// # Safety
    /// `this` was added to, and is still there.
    pub unsafe fn settle(this: *const Self) {
        // SAFETY: as the caller promises.
        unsafe { (*this).0.fetch_sub(1, Release) };
    }

    pub fn get(&self) -> usize {
        self.0.load(Acquire)
    }

    pub fn is_settled(&self) -> bool {
        self.get() == 0
    }
}

/// What must outlive a call that does not complete at once.
pub struct Operation {
    pub ucx: &'static Ucx,
    /// A message's header, or an atomic's operand and reply.
    pub words: [u64; 3],
    pub payload: Vec<u8>,
    /// What a staged transfer gives UCX in place of the program's memory.
    pub buffer: Option<Buffer>,
    /// Where the buffer, or else the second word's first bytes, go on completion.
    pub result: Option<SpanMut<'static>>,
    /// Null for an answer, which nobody here waits for.
    endpoint: *const Endpoint,
    tally: *const Tally,
}

impl Operation {
    pub fn unwatched(ucx: &'static Ucx) -> Self {
        Self {
            ucx,
            words: [0; 3],
            payload: Vec::new(),
            buffer: None,
            result: None,
            endpoint: ptr::null(),
            tally: ptr::null(),
        }
    }

    pub fn on(endpoint: &Endpoint, tally: Option<&Tally>) -> Self {
        Self {
            endpoint,
            tally: tally.map_or(ptr::null(), ptr::from_ref),
            ..Self::unwatched(endpoint.network.ucx)
        }
    }

    /// Makes `call`. A failure goes to the endpoint, and then leaves the tally unsettled.
    ///
    /// # Safety
    /// The worker is locked. The tally, and the memory that `call` hands to UCX, stay valid until
    /// the tally is settled or the network has failed.
    pub unsafe fn start(
        self,
        call: impl FnOnce(*mut Self, &mut ucp_request_param_t) -> ucs_status_ptr_t,
    ) {
        // SAFETY: the caller has just lent both.
        let (endpoint, tally) = unsafe { (self.endpoint.as_ref(), self.tally.as_ref()) };
        endpoint.inspect(|it| it.note_start());
        tally.inspect(|it| it.add());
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
        if let Some(status) = immediate_status(call(this, &mut parameters)) {
            // SAFETY: UCX returned no request, so it will not call back.
            unsafe { Box::from_raw(this).finish(status) }
        }
    }

    /// # Safety
    /// As for `start`.
    unsafe fn finish(&mut self, status: ucs_status_t) {
        // SAFETY: a worker frees its endpoints only after UCX is done with them.
        let Some(endpoint) = (unsafe { self.endpoint.as_ref() }) else {
            return;
        };
        endpoint.note_end(status);
        if self.tally.is_null() || endpoint.network.has_failed() {
            return;
        }
        match (self.result, &mut self.buffer) {
            (Some(result), Some(buffer)) => result.copy_from(buffer.bytes().read_only()),
            (Some(result), None) => {
                result.copy_from(Span::from(&self.words[1].to_ne_bytes()[..result.len()]))
            }
            (None, _) => {}
        }
        // SAFETY: the network has not failed, so the tally's owner is still waiting.
        unsafe { Tally::settle(self.tally) }
    }
}

/// The outcome of a call that returned no request.
fn immediate_status(outcome: ucs_status_ptr_t) -> Option<ucs_status_t> {
    ucs_status_t::try_from(outcome.addr().cast_signed()).ok()
}

unsafe extern "C" fn on_completion(request: *mut c_void, status: ucs_status_t, this: *mut c_void) {
    // SAFETY: `start` passed the box, and UCX calls back once, with the worker locked.
    unsafe {
        let mut operation = Box::from_raw(this.cast::<Operation>());
        (operation.ucx.ucp_request_free)(request);
        operation.endpoint.as_ref().inspect(|it| it.note_life());
        operation.finish(status);
    }
}
