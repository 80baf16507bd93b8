//! An endpoint with a domain of its own, and the calls on it.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use libfabric_sys::*;
use oxshmem_framework::sanitizer::excusing_leaks;
use oxshmem_framework::{AmoKind, Error, Result, Span};

use crate::library::{Owned, text};
use crate::provider::Provider;

const AGAIN: isize = -(FI_EAGAIN as isize);

/// Where a region's memory is: libfabric's interface, and the device's number.
pub type Residence = (fi_hmem_iface, u32);
pub const HOST: Residence = (FI_HMEM_SYSTEM, 0);

/// A call that may make a connection. For each of those over TCP, libfabric 1.17 loses a few hundred
/// bytes, which a sanitizer would blame on the program.
macro_rules! leaky {
    ($($call:tt)*) => {
        excusing_leaks(|| call!($($call)*))
    };
}

/// Local bytes, with the descriptor of their registration or null.
#[derive(Clone, Copy)]
pub struct Buffer<'a>(pub Span<'a>, pub *mut c_void);

impl Buffer<'_> {
    fn vector(self) -> iovec {
        iovec {
            iov_base: self.0.as_ptr().cast_mut().cast(),
            iov_len: self.0.len(),
        }
    }
}

/// Bytes of another PE, as its provider names them.
#[derive(Clone, Copy)]
pub struct Target {
    pub address: u64,
    pub key: u64,
}

#[derive(Clone, Copy)]
pub enum Verb {
    Send,
    Write(Target),
    Read(Target),
    /// The buffer has three slots of 8 bytes: the old value, the operand and the comparand.
    Atomic {
        target: Target,
        kind: AmoKind,
        width: usize,
        fetches: bool,
    },
}

pub struct Completion {
    pub context: *mut c_void,
    /// The length of a message that has been received, or what went wrong.
    pub outcome: Result<usize>,
}

pub struct Registration(Owned<fid_mr>);

impl Registration {
    pub fn key(&self) -> u64 {
        // SAFETY: it is alive.
        unsafe { (*self.0.0).key }
    }

    pub fn descriptor(&self) -> *mut c_void {
        // SAFETY: it is alive.
        unsafe { (*self.0.0).mem_desc }
    }
}

/// The fields are in the order in which they are closed.
pub struct Endpoint {
    endpoint: Owned<fid_ep>,
    /// Registrations that posted receives use.
    pub lasting: Vec<Registration>,
    addresses: Owned<fid_av>,
    completions: Owned<fid_cq>,
    /// Gives a stream's descriptor. Libfabric 1.17 never clears that of a queue that has had an entry.
    _idle: Option<Owned<fid_cq>>,
    domain: Owned<fid_domain>,
    fabric: Owned<fid_fabric>,
    descriptor: Option<c_int>,
    pub provider: Arc<Provider>,
}

impl Endpoint {
    pub fn open(provider: &Arc<Provider>, depth: usize) -> Result<Self> {
        let (library, info, none) = (provider.library, provider.info(), null_mut());
        // SAFETY: each call gets live objects, and the fields and variables drop children first.
        unsafe {
            let open = |it| library.calls.fi_fabric((*info).fabric_attr, it, none);
            let fabric = library.make("open the fabric", open)?;
            let open = |it| call!(fabric.0, ops.domain(info, it, none));
            let domain = library.make(format_args!("open {}", provider.device), open);
            let domain = domain.map_err(|error| explain_refusal(provider, error))?;
            let queue = |wait_obj| {
                let mut wanted = fi_cq_attr {
                    size: depth,
                    format: FI_CQ_FORMAT_DATA,
                    wait_obj,
                    ..Default::default()
                };
                let open = |it| call!(domain.0, ops.cq_open(&mut wanted, it, none));
                library.make("make a completion queue", open)
            };
            let (mut waitable, mut descriptor) = (queue(FI_WAIT_FD).ok(), -1);
            let slot = (&raw mut descriptor).cast();
            waitable.take_if(|it| call!(it.fid(), ops.control(FI_GETWAIT as c_int, slot)) != 0);
            let descriptor = waitable.is_some().then_some(descriptor);
            let completions = waitable.take_if(|_| !provider.abilities.is_stream);
            let completions = completions.map_or_else(|| queue(FI_WAIT_NONE), Ok)?;
            let mut wanted = fi_av_attr::default();
            let open = |it| call!(domain.0, ops.av_open(&mut wanted, it, none));
            let addresses = library.make("make an address vector", open)?;
            let open = |it| leaky!(domain.0, ops.endpoint(info, it, none));
            let endpoint: Owned<fid_ep> = library.make("make an endpoint", open)?;
            let (it, both) = (endpoint.fid(), (FI_TRANSMIT | FI_RECV).into());
            let what = "set up an endpoint";
            library.check(call!(it, ops.bind(addresses.fid(), 0)), what)?;
            library.check(call!(it, ops.bind(completions.fid(), both)), what)?;
            library.check(call!(it, ops.control(FI_ENABLE as c_int, none)), what)?;
            Ok(Self {
                endpoint,
                lasting: Vec::new(),
                addresses,
                completions,
                _idle: waitable,
                domain,
                fabric,
                descriptor,
                provider: provider.clone(),
            })
        }
    }

    fn check(&self, code: i32, what: impl std::fmt::Display) -> Result<()> {
        self.provider.library.check(code, what)
    }

    /// False means that it is to be tried again.
    #[inline(always)]
    fn posted(&self, code: isize, what: &str) -> Result<bool> {
        match code {
            0 => Ok(true),
            AGAIN => Ok(false),
            _ => self.check(code as i32, what).map(|()| true),
        }
    }

    pub fn name(&self) -> Result<Vec<u8>> {
        let (mut name, mut len) = (vec![0u8; 256], 256);
        // SAFETY: there is that much room.
        let code = unsafe {
            call!(
                self.endpoint.0,
                cm.getname(name.as_mut_ptr().cast(), &mut len)
            )
        };
        name.truncate(len);
        self.check(code, "get the endpoint's address")
            .map(|()| name)
    }

    /// `name` is from a PE with the same provider.
    pub fn insert(&self, name: &[u8]) -> Result<fi_addr_t> {
        let (mut address, mut padded) = (0, [0u64; 33]);
        let room = bytemuck::cast_slice_mut::<_, u8>(&mut padded[..32]).iter_mut();
        room.zip(name).for_each(|(to, from)| *to = *from);
        let name = padded.as_ptr().cast();
        // SAFETY: no address is longer than the aligned copy.
        match unsafe {
            call!(
                self.addresses.0,
                ops.insert(name, 1, &mut address, 0, null_mut())
            )
        } {
            1 => Ok(address),
            code => self.check(code, "use its address").and(Err(Error::failed(
                "its address does not suit this PE's device: set spml_ofi_devices",
            ))),
        }
    }

    /// Whether the provider has every atomic operation, at both widths.
    pub fn has_every_atomic(&self) -> bool {
        use oxshmem_framework::transport::AMO_KINDS;
        let has = |kind, width, flags| {
            let (mut limits, (op, datatype)) = (fi_atomic_attr::default(), atomic(kind, width));
            // SAFETY: the domain is alive.
            unsafe {
                call!(
                    self.domain.0,
                    ops.query_atomic(datatype, op, &mut limits, flags)
                ) == 0
            }
        };
        let has_forms = |kind, width| match kind {
            AmoKind::Fetch => has(kind, width, FI_FETCH_ATOMIC),
            AmoKind::CompareSwap => has(kind, width, FI_COMPARE_ATOMIC),
            _ => has(kind, width, FI_FETCH_ATOMIC) && has(kind, width, 0),
        };
        AMO_KINDS
            .iter()
            .all(|&it| has_forms(it, 4) && has_forms(it, 8))
    }

    /// # Safety
    /// `memory` stays valid until the registration is dropped, which is before the endpoint.
    pub unsafe fn register(
        &self,
        memory: Span<'_>,
        (iface, device): Residence,
        is_open: bool,
    ) -> Result<Registration> {
        let provider = &self.provider;
        let remote = u32::from(is_open) * (FI_REMOTE_READ | FI_REMOTE_WRITE);
        let vector = Buffer(memory, null_mut()).vector();
        let mut wanted = fi_mr_attr {
            mr_iov: &vector,
            iov_count: 1,
            access: (FI_SEND | FI_RECV | FI_READ | FI_WRITE | remote).into(),
            iface,
            ..Default::default()
        };
        wanted.device.cuda = device as c_int;
        if provider.memory_mode & FI_MR_PROV_KEY == 0 {
            // The highest key of each size may stand for none.
            let keys = u64::MAX >> (64 - 8 * provider.key_size.clamp(1, 8));
            wanted.requested_key = random()? % keys;
        }
        let what = format_args!("register {} bytes with {}", memory.len(), provider.device);
        // SAFETY: the caller's promise.
        unsafe {
            let make = |it| call!(self.domain.0, mr.regattr(&wanted, 0, it));
            let region = provider.library.make(what, make)?;
            if provider.memory_mode & FI_MR_ENDPOINT != 0 {
                let (it, what) = (region.fid(), "bind memory to its endpoint");
                self.check(call!(it, ops.bind(self.endpoint.fid(), 0)), what)?;
                self.check(call!(it, ops.control(FI_ENABLE as c_int, null_mut())), what)?;
            }
            Ok(Registration(region))
        }
    }

    /// # Safety
    /// The provider may write `into` and `context` until the completion.
    #[inline(always)]
    pub unsafe fn receive(&self, into: Buffer<'_>, context: *mut c_void) -> Result<bool> {
        let (iovec { iov_base, iov_len }, anyone) = (into.vector(), u64::MAX);
        // SAFETY: the caller's promise.
        let code = unsafe {
            call!(
                self.endpoint.0,
                msg.recv(iov_base, iov_len, into.1, anyone, context)
            )
        };
        self.posted(code, "post a receive")
    }

    /// Sends up to the provider's `inject_size`, with no completion.
    #[inline(always)]
    pub fn inject(&self, to: fi_addr_t, bytes: &[u8]) -> Result<bool> {
        // SAFETY: the provider copies the bytes.
        let code = unsafe {
            leaky!(
                self.endpoint.0,
                msg.inject(bytes.as_ptr().cast(), bytes.len(), to)
            )
        };
        self.posted(code, "send")
    }

    /// # Safety
    /// The provider may use `local` and `context` until the completion.
    pub unsafe fn post(
        &self,
        addr: fi_addr_t,
        verb: Verb,
        local: Buffer<'_>,
        context: *mut c_void,
        is_fenced: bool,
    ) -> Result<bool> {
        let (endpoint, vector, mut descriptor) = (self.endpoint.0, local.vector(), local.1);
        let desc = &raw mut descriptor;
        let flags = u64::from(FI_COMPLETION | (u32::from(is_fenced) * FI_FENCE));
        let writing = flags | u64::from(u32::from(self.provider.delivers) * FI_DELIVERY_COMPLETE);
        // SAFETY: the caller's promise. The structures are read only during the calls.
        let code = unsafe {
            match verb {
                Verb::Send => {
                    let (msg_iov, iov_count, data) = (&vector, 1, 0);
                    let it = fi_msg {
                        msg_iov,
                        desc,
                        iov_count,
                        addr,
                        context,
                        data,
                    };
                    leaky!(endpoint, msg.sendmsg(&it, flags))
                }
                Verb::Write(Target { address, key }) | Verb::Read(Target { address, key }) => {
                    let it = fi_msg_rma {
                        msg_iov: &vector,
                        desc,
                        iov_count: 1,
                        addr,
                        rma_iov: &fi_rma_iov {
                            addr: address,
                            len: vector.iov_len,
                            key,
                        },
                        rma_iov_count: 1,
                        context,
                        data: 0,
                    };
                    match verb {
                        Verb::Write(_) => leaky!(endpoint, rma.writemsg(&it, writing)),
                        _ => leaky!(endpoint, rma.readmsg(&it, flags)),
                    }
                }
                Verb::Atomic {
                    target: Target { address, key },
                    kind,
                    width,
                    fetches,
                } => {
                    let slot = |at| fi_ioc {
                        addr: vector.iov_base.byte_add(at),
                        count: 1,
                    };
                    let ([mut old, operand, compare], (op, datatype)) =
                        ([0, 8, 16].map(slot), atomic(kind, width));
                    let it = fi_msg_atomic {
                        msg_iov: &operand,
                        desc,
                        iov_count: 1,
                        addr,
                        rma_iov: &fi_rma_ioc {
                            addr: address,
                            count: 1,
                            key,
                        },
                        rma_iov_count: 1,
                        datatype,
                        op,
                        context,
                        data: 0,
                    };
                    match kind {
                        AmoKind::CompareSwap => leaky!(
                            endpoint,
                            atomic.compwritemsg(&it, &compare, desc, 1, &mut old, desc, 1, writing)
                        ),
                        _ if fetches || kind == AmoKind::Fetch => {
                            leaky!(
                                endpoint,
                                atomic.readwritemsg(&it, &mut old, desc, 1, writing)
                            )
                        }
                        _ => leaky!(endpoint, atomic.writemsg(&it, writing)),
                    }
                }
            }
        };
        self.posted(code, "start a transfer")
    }

    /// Drives the provider, and adds a batch of completions to `into`.
    #[inline(always)]
    pub fn poll(&self, into: &mut Vec<Completion>) -> Result<()> {
        const BATCH: usize = 16;
        let (queue, mut batch) = (
            self.completions.0,
            MaybeUninit::<[fi_cq_data_entry; BATCH]>::uninit(),
        );
        // SAFETY: there is room for a batch.
        match unsafe { leaky!(queue, ops.read(batch.as_mut_ptr().cast(), BATCH)) } {
            AGAIN => {}
            count @ 0.. => {
                // SAFETY: it filled this many.
                let filled: &[fi_cq_data_entry] =
                    unsafe { std::slice::from_raw_parts(batch.as_ptr().cast(), count as usize) };
                into.extend(filled.iter().map(|it| Completion {
                    context: it.op_context,
                    outcome: Ok(it.len),
                }));
            }
            code if code == -(FI_EAVAIL as isize) => into.extend(self.read_error()),
            code => self.check(code as i32, "read completions")?,
        }
        Ok(())
    }

    #[cold]
    fn read_error(&self) -> Option<Completion> {
        // Later releases have a longer entry, and some copy all of it.
        let (queue, mut entries) = (self.completions.0, [fi_cq_err_entry::default(); 2]);
        // SAFETY: the entry's data stays valid until the next read.
        let detail = unsafe {
            (call!(queue, ops.readerr(entries.as_mut_ptr(), 0)) > 0).then_some(())?;
            let (code, data) = (entries[0].prov_errno, entries[0].err_data);
            // A stream's is whatever `errno` was.
            let is_telling = code != 0 && !self.provider.abilities.is_stream;
            text(if is_telling {
                call!(queue, ops.strerror(code, data, null_mut(), 0))
            } else {
                null()
            })
        };
        let cause = match entries[0].err {
            libc::ECANCELED => "its connection has closed".into(),
            code => self.provider.library.describe(code),
        };
        let cause = if detail.is_empty() {
            cause
        } else {
            format!("{cause} ({detail})")
        };
        Some(Completion {
            context: entries[0].op_context,
            outcome: Err(Error::failed(cause)),
        })
    }

    /// What is readable after an event, if the provider has such a thing.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: it is closed only with its queue.
        self.descriptor
            .map(|it| unsafe { BorrowedFd::borrow_raw(it) })
    }

    /// Whether it is safe to sleep on the descriptor, after a poll that found nothing.
    pub fn may_sleep(&self) -> bool {
        let mut queue = self.completions.fid();
        self.provider.abilities.is_stream
            || self.descriptor.is_none()
            // SAFETY: the queue is alive, and has a wait object.
            || unsafe { call!(self.fabric.0, ops.trywait(&mut queue, 1)) } as isize != AGAIN
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // An endpoint cannot be closed while memory is bound to it.
        if self.provider.memory_mode & FI_MR_ENDPOINT != 0 {
            self.lasting.clear();
        }
    }
}

fn atomic(kind: AmoKind, width: usize) -> (fi_op, fi_datatype) {
    let op = match kind {
        AmoKind::Fetch => FI_ATOMIC_READ,
        AmoKind::Swap => FI_ATOMIC_WRITE,
        AmoKind::CompareSwap => FI_CSWAP,
        AmoKind::Add => FI_SUM,
        AmoKind::And => FI_BAND,
        AmoKind::Or => FI_BOR,
        AmoKind::Xor => FI_BXOR,
    };
    (op, if width == 4 { FI_UINT32 } else { FI_UINT64 })
}

fn explain_refusal(provider: &Provider, error: Error) -> Error {
    if provider.name != "cxi" {
        return error;
    }
    Error::failed(format_args!(
        "{error}; a Slingshot job needs a VNI from its launcher, in SLINGSHOT_VNIS, SLINGSHOT_DEVICES \
         and SLINGSHOT_SVC_IDS: start it with srun (on one node, with --network=single_node_vni) or \
         the site's mpiexec, or set spml_ofi_provider=tcp"
    ))
}

pub fn random() -> Result<u64> {
    let mut bytes = [0; 8];
    let flags = rustix::rand::GetRandomFlags::empty();
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, flags))
        .map_err(|error| Error::failed(error).context("cannot get a random number"))?;
    Ok(u64::from_ne_bytes(bytes))
}
