//! An endpoint with its buffers and peers' addresses, and what is posted on it.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;
use std::{mem, ptr};

use libfabric_sys::{fi_addr_t, fi_context2};
use oxshmem_framework::transport::BounceBuffers;
use oxshmem_framework::{Error, Result, Span};

use crate::endpoint::{Buffer, Completion, Endpoint, HOST, Registration, Verb};
use crate::network::{Network, Region};
use crate::wire::{self, OVERHEAD};

const RECEIVES: usize = 16;
const MOST_POSTED: usize = 1024;
/// Emptied vectors that are kept for the next messages.
const SPARES: usize = 8;

/// Bounce buffers for short and long local data that is not symmetric, and how many there are.
pub const CELL: usize = 128;
pub const BOUNCE: usize = 64 << 10;
const STAGING: [(usize, usize); 3] = [(CELL, 512), (4 << 10, 64), (BOUNCE, 16)];
/// Messages have their own, so that staged writes which wait for a message cannot keep it back.
const SENDING: usize = 32;

/// An address in the endpoint's vector.
#[derive(Clone, Copy)]
pub struct Route(usize);

/// An operation in the queue to a PE.
#[derive(Clone, Copy)]
pub struct Owner {
    pub pe: u32,
    /// None for an answer.
    pub number: Option<u64>,
}

/// What the provider is using until a completion.
struct Posted {
    owner: Owner,
    message: Vec<u8>,
    copy: Option<usize>,
}

pub enum Event {
    /// The receive buffer, which is to be [given back](Port::give_back), and the message's length.
    Message(usize, usize),
    Done(Owner, Result<()>),
}

struct Pinned {
    pool: BounceBuffers,
    descriptor: *mut c_void,
}

pub struct Port {
    /// By region. They are closed first, and the memory that the provider uses last.
    pub registrations: BTreeMap<u32, Registration>,
    pub endpoint: Endpoint,
    /// With whether anything has been sent there.
    routes: Vec<(fi_addr_t, bool)>,
    by_name: BTreeMap<Vec<u8>, Route>,
    /// For the receives, and then for `posted`.
    contexts: Box<[UnsafeCell<fi_context2>]>,
    posted: Vec<Option<Posted>>,
    free: Vec<usize>,
    /// Receives that are not posted.
    idle: Vec<usize>,
    receiving: Pinned,
    sending: Pinned,
    staging: Pinned,
    longest: usize,
    spares: Vec<Vec<u8>>,
    completions: Vec<Completion>,
    is_stream: bool,
}

// SAFETY: its pointers are to its own memory and libfabric's objects, which any thread may use.
unsafe impl Send for Port {}

impl Port {
    pub fn open(network: &Network) -> Result<Self> {
        let (provider, is_stream) = (&network.provider, network.is_stream());
        // A stream has that depth for each connection.
        let depth = if is_stream {
            MOST_POSTED
        } else {
            provider.depths[0].min(MOST_POSTED)
        };
        let (receives, longest) = (provider.depths[1].min(RECEIVES), network.eager + OVERHEAD);
        let mut endpoint = Endpoint::open(&Arc::clone(provider), depth + receives)?;
        let mut pin = |sizes: &[(usize, usize)]| {
            let (pool, mut descriptor) = (BounceBuffers::new(sizes)?, ptr::null_mut());
            if !is_stream {
                // SAFETY: the pool is dropped after the endpoint.
                let it = unsafe { endpoint.register(pool.memory().read_only(), HOST, false) }?;
                descriptor = it.descriptor();
                endpoint.lasting.push(it);
            }
            Ok::<_, Error>(Pinned { pool, descriptor })
        };
        let mut port = Self {
            receiving: pin(&[(longest, receives)])?,
            sending: pin(&[(longest, if is_stream { 0 } else { SENDING })])?,
            staging: pin(if is_stream { &[] } else { &STAGING })?,
            registrations: BTreeMap::new(),
            endpoint,
            routes: Vec::new(),
            by_name: BTreeMap::new(),
            // SAFETY: a context is only pointers. Its pages are touched when it is used.
            contexts: unsafe { Box::new_zeroed_slice(RECEIVES + depth).assume_init() },
            posted: Vec::new(),
            free: Vec::new(),
            idle: Vec::from_iter(0..receives),
            longest,
            spares: Vec::new(),
            completions: Vec::new(),
            is_stream,
        };
        port.post_receives().map(|()| port)
    }

    pub fn route(&mut self, name: &[u8]) -> Result<Route> {
        if let Some(route) = self.by_name.get(name) {
            return Ok(*route);
        }
        let route = Route(self.routes.len());
        self.routes.push((self.endpoint.insert(name)?, false));
        self.by_name.insert(name.into(), route);
        Ok(route)
    }

    /// An empty vector, with room if possible.
    pub fn spare(&mut self) -> Vec<u8> {
        self.spares.pop().unwrap_or_default()
    }

    pub fn recycle(&mut self, mut message: Vec<u8>) {
        if self.spares.len() < SPARES && message.capacity() > 0 {
            message.clear();
            self.spares.push(message);
        }
    }

    pub fn staging(&mut self) -> &mut BounceBuffers {
        &mut self.staging.pool
    }

    /// `len` bytes of a buffer that was taken from [`Self::staging`].
    pub fn staged(&self, buffer: usize, len: usize) -> Buffer<'_> {
        Buffer(
            self.staging.pool.bytes(buffer, len).read_only(),
            self.staging.descriptor,
        )
    }

    /// For using part of `region` as a local buffer.
    pub fn descriptor(&mut self, region: Region) -> Result<*mut c_void> {
        if !self.registrations.contains_key(&region.number) {
            // SAFETY: the region is valid until it is deregistered, which drops this too.
            let registration = unsafe {
                let memory = Span::new(ptr::with_exposed_provenance(region.start), region.len);
                self.endpoint.register(memory, region.residence, false)
            };
            self.registrations.insert(region.number, registration?);
        }
        Ok(self.registrations[&region.number].descriptor())
    }

    /// A stream refuses only while it connects. A second connection would hide what the first lost.
    #[inline(always)]
    fn note(&mut self, route: Route, is_posted: bool) -> Result<bool> {
        let has_carried = &mut self.routes[route.0].1;
        if self.is_stream && *has_carried && !is_posted {
            return Err(Error::failed("its connection has closed"));
        }
        *has_carried |= is_posted;
        Ok(is_posted)
    }

    fn vacancy(&mut self) -> Option<usize> {
        if self.free.is_empty() && RECEIVES + self.posted.len() < self.contexts.len() {
            self.free.push(self.posted.len());
            self.posted.push(None);
        }
        self.free.last().copied()
    }

    /// Returns false if it is to be tried again.
    ///
    /// # Safety
    /// `local` stays valid until the completion.
    pub unsafe fn post(
        &mut self,
        (route, owner): (Route, Owner),
        verb: Verb,
        local: Buffer<'_>,
        is_fenced: bool,
    ) -> Result<bool> {
        let Some(slot) = self.vacancy() else {
            return Ok(false);
        };
        let (to, context) = (
            self.routes[route.0].0,
            self.contexts[RECEIVES + slot].get().cast(),
        );
        // SAFETY: the caller's promise. The context is free until the completion.
        let is_posted = unsafe { self.endpoint.post(to, verb, local, context, is_fenced) }?;
        if is_posted {
            self.free.pop();
            self.posted[slot] = Some(Posted {
                owner,
                message: Vec::new(),
                copy: None,
            });
        }
        self.note(route, is_posted)
    }

    /// Takes the message, unless it returns false and is to be tried again.
    #[inline(always)]
    pub fn send(
        &mut self,
        route: Route,
        pe: u32,
        message: &mut Vec<u8>,
        is_fenced: bool,
    ) -> Result<bool> {
        if message.len() <= self.endpoint.provider.inject_size && !is_fenced {
            let is_sent = self.endpoint.inject(self.routes[route.0].0, message)?;
            if is_sent {
                self.recycle(mem::take(message));
            }
            return self.note(route, is_sent);
        }
        let (slot, copy) = (self.vacancy(), self.sending.pool.take(message.len()));
        let (to, mut bytes) = (
            (route, Owner { pe, number: None }),
            Span::from(&message[..]),
        );
        if let Some(copy) = copy {
            let buffer = self.sending.pool.bytes(copy, bytes.len());
            buffer.copy_from(bytes);
            // SAFETY: the buffer is taken until the completion.
            bytes = *unsafe { buffer.read_only().keep() };
        }
        let local = Buffer(bytes, self.sending.descriptor);
        // SAFETY: the bytes are kept below until the completion.
        let is_sent = (self.is_stream || copy.is_some())
            && unsafe { self.post(to, Verb::Send, local, is_fenced) }?;
        match slot
            .filter(|_| is_sent)
            .and_then(|slot| self.posted[slot].as_mut())
        {
            Some(posted) => (posted.message, posted.copy) = (mem::take(message), copy),
            None => copy
                .into_iter()
                .for_each(|it| self.sending.pool.give_back(it)),
        }
        Ok(is_sent)
    }

    /// # Safety
    /// The slice is not used after the buffer has been given back.
    pub unsafe fn message<'a>(&self, buffer: usize, len: usize) -> &'a [u8] {
        let bytes = self.receiving.pool.bytes(buffer * self.longest, len);
        // SAFETY: the provider has finished with it.
        unsafe { std::slice::from_raw_parts(bytes.as_ptr(), len) }
    }

    pub fn give_back(&mut self, buffer: usize) {
        self.idle.push(buffer);
    }

    #[inline(always)]
    fn post_receives(&mut self) -> Result<()> {
        while let Some(&buffer) = self.idle.last() {
            let bytes = self
                .receiving
                .pool
                .bytes(buffer * self.longest, self.longest);
            let into = Buffer(bytes.read_only(), self.receiving.descriptor);
            // SAFETY: neither is touched until the completion.
            if !unsafe {
                self.endpoint
                    .receive(into, self.contexts[buffer].get().cast())
            }? {
                break;
            }
            self.idle.pop();
        }
        Ok(())
    }

    /// Drives the provider, and adds what has happened to `events`.
    #[inline(always)]
    pub fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        self.post_receives()?;
        self.endpoint.poll(&mut self.completions)?;
        while let Some(Completion { context, outcome }) = self.completions.pop() {
            let index = context.addr().wrapping_sub(self.contexts.as_ptr().addr())
                / size_of::<fi_context2>();
            if index < RECEIVES {
                // A stranger can make a receive fail. A peer's loss shows in what is sent to it.
                events.push(Event::Message(index, outcome.unwrap_or(0)));
            } else if let Some(posted) =
                self.posted.get_mut(index - RECEIVES).and_then(Option::take)
            {
                self.free.push(index - RECEIVES);
                self.recycle(posted.message);
                posted.copy.inspect(|&it| self.sending.pool.give_back(it));
                events.push(Event::Done(posted.owner, outcome.map(drop)));
            } else if outcome.is_ok() && !context.is_null() {
                return Err(wire::garbled());
            }
        }
        Ok(())
    }
}
