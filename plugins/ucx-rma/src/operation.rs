//! One UCX call, from its start to its completion.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use oxshmem_framework::SpanMut;
use oxshmem_framework::transport::lock;
use ucx_sys::*;

use crate::endpoint::Endpoint;

/// A count of things that have yet to happen.
#[derive(Default)]
pub struct Counter(AtomicUsize);

impl Counter {
    pub fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Its owner may free the counter as soon as it sees zero, hence the pointer.
    ///
    /// # Safety
    /// `this` was added to, and is still there.
    pub unsafe fn subtract(this: *const Self) {
        // SAFETY: as the caller promises.
        unsafe { (*this).0.fetch_sub(1, Release) };
    }

    pub fn get(&self) -> usize {
        self.0.load(Acquire)
    }

    pub fn is_zero(&self) -> bool {
        self.get() == 0
    }
}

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
    endpoint: *const Endpoint,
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
            endpoint: ptr::null(),
            counter: ptr::null(),
        }
    }

    pub fn on(endpoint: &Endpoint, counter: Option<&Counter>) -> Self {
        Self {
            endpoint,
            counter: counter.map_or(ptr::null(), ptr::from_ref),
            ..Self::unwatched(endpoint.network.ucx)
        }
    }

    /// Makes `call`. A failure goes to the endpoint, and then leaves the counter above zero.
    ///
    /// # Safety
    /// The worker is locked. The counter, and the memory that `call` hands to UCX, stay valid until
    /// the counter is zero or the network has failed.
    pub unsafe fn start(
        self,
        call: impl FnOnce(*mut Self, &mut ucp_request_param_t) -> ucs_status_ptr_t,
    ) {
        // SAFETY: the caller has just lent both.
        let (endpoint, counter) = unsafe { (self.endpoint.as_ref(), self.counter.as_ref()) };
        if let Some(Endpoint { health, .. }) = endpoint {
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
        let outcome = match endpoint {
            Some(endpoint) => endpoint.network.logged(|| call(this, &mut parameters)),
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
        let Some(endpoint) = (unsafe { self.endpoint.as_ref() }) else {
            return;
        };
        // SAFETY: `start` added to it.
        unsafe { Counter::subtract(&endpoint.health.unfinished) };
        if status != UCS_OK {
            endpoint.fail(status);
        }
        if self.counter.is_null() || endpoint.network.base.has_failed() {
            return;
        }
        if let Some(result) = self.result {
            let reply = self.words[1].to_ne_bytes();
            let bytes = self.buffer.map_or(reply[..].into(), |it| it.1.read_only());
            result.copy_from(bytes.part(0..result.len()));
        }
        if let Some((buffer, _)) = self.buffer {
            lock(&endpoint.buffers).give_back(buffer);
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
        (operation.endpoint.as_ref()).inspect(|it| it.health.has_advanced.store(true, Relaxed));
        operation.finish(status);
    }
}
