//! A network adapter in software, for jobs whose "nodes" are all on this machine.
//!
//! It reaches other processes through the kernel, and delays and reorders what it is given. Its
//! atomics are atomic among themselves and, like a real adapter's, not against the CPU's.

#[path = "../../examples/plugin/src/backlog.rs"]
mod backlog;

use std::fs::File;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, process, ptr, thread};

use oxshmem_framework::{
    Amo, Atomic, AtomicChannel, Channel, Component, Error, Extension, ExtensionId, Handle, Host,
    Ranged, Reach, Remote, Result, Segment, Sharing, Span, SpanMut, Spml, params, plugin,
};

use crate::backlog::{Backlog, Order};

plugin! {
    /// A mock network adapter.
    spml "mock" => Nic, priority 50;
    /// Its atomics.
    atomic "mock" => NicAtomics, priority 50;
}

params! {
    struct NicParams {
        /// Chooses each operation's delay.
        seed: Ranged<0, 1_000_000_000> = "1", level = 9;
        /// The longest that an operation is held back.
        delay: Duration = "20us", level = 9;
    }
}

params! {
    struct AtomicParams {
        /// The time between an atomic operation's load and its store.
        pause: Duration = "0s", level = 9;
        /// Queue atomics with the puts, so that the transport's fence orders them.
        ordered: bool = "true", level = 9;
        /// Grant the CPU's atomics on the node, which is wrong.
        wrongly_direct: bool = "false", level = 9;
    }
}

/// A real adapter retries for a while, and meanwhile the launcher reports the peer's end.
const RETRY_TIME: Duration = Duration::from_secs(5);

/// Bytes of another process.
#[derive(Clone, Copy)]
struct Target {
    process: libc::pid_t,
    address: usize,
}

fn key(region: u32, memory: SpanMut<'_>) -> Vec<u8> {
    let start = memory.as_ptr().addr();
    let words = [
        process::id() as usize,
        region as usize,
        start,
        start + memory.len(),
    ];
    words.map(usize::to_ne_bytes).concat()
}

impl Target {
    /// Refuses, as an adapter does, bytes that the key does not cover.
    fn of(remote: Remote<'_>) -> Result<Self> {
        let words = remote.key().as_chunks().0.iter().copied();
        let address = remote.address() as usize;
        match words.map(usize::from_ne_bytes).collect::<Vec<_>>()[..] {
            [process, region, start, end]
                if region == remote.region() as usize
                    && start <= address
                    && address + remote.len() <= end =>
            {
                let process = process as libc::pid_t;
                Ok(Self { process, address })
            }
            _ => Err(Error::failed(format!("its key does not cover {remote:?}"))),
        }
    }

    fn read(self, dest: SpanMut<'_>) -> Result<()> {
        self.transfer(libc::process_vm_readv, dest.as_ptr(), dest.len())
    }

    fn write(self, source: Span<'_>) -> Result<()> {
        self.transfer(
            libc::process_vm_writev,
            source.as_ptr().cast_mut(),
            source.len(),
        )
    }

    fn transfer(self, call: SystemCall, local: *mut u8, len: usize) -> Result<()> {
        let [here, there] =
            [local, ptr::without_provenance_mut(self.address)].map(|base| libc::iovec {
                iov_base: base.cast(),
                iov_len: len,
            });
        // SAFETY: the local bytes are a span's, and the others are registered.
        match unsafe { call(self.process, &here, 1, &there, 1, 0) } {
            -1 => Err(after_retrying(io::Error::last_os_error())),
            done if done as usize == len => Ok(()),
            done => Err(Error::failed(format!("{done} of {len} bytes are mapped"))),
        }
    }

    /// Load, pause, store, under a lock that every adapter in the job takes for this process.
    fn update(self, width: usize, amo: Amo, pause: Duration) -> Result<u64> {
        let lock = File::open(format!("/proc/{}", self.process)).map_err(after_retrying)?;
        lock.lock()?;
        let mut word = 0u64;
        // SAFETY: a width is at most 8, and `word` is not used otherwise.
        let word = unsafe { SpanMut::new(ptr::from_mut(&mut word).cast(), width) };
        self.read(word)?;
        let before = word.read_only().to_vec();
        let old = word.apply(amo)?;
        if word.read_only().to_vec() != before {
            thread::sleep(pause);
            self.write(word.read_only())?;
        }
        // Closing would not do: a child forked meanwhile shares the lock.
        lock.unlock()?;
        Ok(old)
    }
}

type SystemCall = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;

fn after_retrying(error: io::Error) -> Error {
    thread::sleep(RETRY_TIME);
    Error::from(error).context("cannot reach its process")
}

/// The adapter, which spml `mock` offers to atomic `mock`.
#[derive(Clone)]
#[repr(C)]
struct Nic {
    params: NicParams,
    host: Arc<dyn Host>,
}

/// One of its queues, which a channel offers likewise.
#[derive(Clone)]
#[repr(C)]
struct Queue(Arc<Backlog>);

// SAFETY: only this library knows the name.
unsafe impl Extension for Nic {
    const ID: ExtensionId = ExtensionId::new("mock.nic", 1);
}

// SAFETY: as above.
unsafe impl Extension for Queue {
    const ID: ExtensionId = ExtensionId::new("mock.queue", 1);
}

fn offered<E: Extension + Clone>(handle: Option<Handle<'_>>) -> Result<E> {
    let extension = handle.and_then(Handle::open).cloned();
    extension.ok_or_else(|| Error::declined("it needs spml mock, which is not in use"))
}

impl Component for Nic {
    type Params = NicParams;

    fn query(params: NicParams, host: Arc<dyn Host>) -> Result<Self> {
        Ok(Self { params, host })
    }
}

impl Nic {
    fn queue(&self, salt: u64) -> Result<Queue> {
        let NicParams { seed, delay } = self.params;
        let backlog = Backlog::new(&self.host, !salt ^ seed.get() as u64, delay)?;
        Ok(Queue(Arc::new(backlog)))
    }
}

impl Spml for Nic {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Everywhere)
    }

    fn has_progress_thread(&self) -> Result<bool> {
        Ok(true)
    }

    fn register(&self, region: u32, memory: SpanMut<'_>) -> Result<Vec<u8>> {
        Ok(key(region, memory))
    }

    fn open_channel(&self, _: Sharing) -> Result<Arc<dyn Channel>> {
        Ok(Arc::new(self.queue(0)?))
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, self))
    }
}

impl Queue {
    fn later(
        &self,
        remote: Remote<'_>,
        order: Order,
        perform: impl FnOnce(Target) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let target = Target::of(remote)?;
        self.0
            .hold(remote.pe(), remote.len(), order, move || perform(target))
    }
}

impl Channel for Queue {
    fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        let copy = source.to_vec();
        self.later(dest, Order::Fenced, move |it| it.write(copy[..].into()))
    }

    fn put_nbi(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        // SAFETY: `quiet` performs the put.
        let source = unsafe { source.keep() };
        self.later(dest, Order::Fenced, move |it| it.write(source))
    }

    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        Target::of(source)?.read(dest)
    }

    fn get_nbi(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        // SAFETY: `quiet` performs the get.
        let dest = unsafe { dest.keep() };
        self.later(source, Order::Free, move |it| it.read(dest))
    }

    fn fence(&self) -> Result<()> {
        self.0.fence();
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        self.0.complete(|_| true)
    }

    fn quiet_pe(&self, pe: u32) -> Result<()> {
        self.0.complete(|target| target == pe)
    }

    fn progress(&self) -> Result<()> {
        self.0.progress()
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, self))
    }
}

struct NicAtomics {
    params: AtomicParams,
    nic: Nic,
}

impl Component for NicAtomics {
    type Params = AtomicParams;

    fn query(params: AtomicParams, host: Arc<dyn Host>) -> Result<Self> {
        let transport = host.transport()?;
        let handle = transport.as_ref().map(|spml| spml.extension(Nic::ID));
        let nic = offered(handle.transpose()?.flatten())?;
        Ok(Self { params, nic })
    }
}

impl Atomic for NicAtomics {
    fn grants_direct(&self, _: u32, _: Segment) -> Result<bool> {
        Ok(self.params.wrongly_direct)
    }

    fn ordered_with_transport(&self) -> Result<bool> {
        Ok(self.params.ordered)
    }

    fn open_channel(&self, transport: Arc<dyn Channel>) -> Result<Arc<dyn AtomicChannel>> {
        let AtomicParams { pause, ordered, .. } = self.params;
        let own = (!ordered).then(|| self.nic.queue(1)).transpose()?;
        let transports = || offered(transport.extension(Queue::ID)?);
        let queue = own.clone().map_or_else(transports, Ok)?;
        Ok(Arc::new(Updates { queue, own, pause }))
    }
}

struct Updates {
    queue: Queue,
    /// The same queue, unless it is the transport's and so left to that.
    own: Option<Queue>,
    pause: Duration,
}

impl Updates {
    fn later(
        &self,
        target: Remote<'_>,
        amo: Amo,
        keep: impl FnOnce(u64) + Send + 'static,
    ) -> Result<()> {
        let (width, pause) = (target.len(), self.pause);
        let update = move |word: Target| word.update(width, amo, pause).map(keep);
        self.queue.later(target, Order::Fenced, update)
    }
}

impl AtomicChannel for Updates {
    fn fetch(&self, target: Remote<'_>, amo: Amo) -> Result<u64> {
        let result = Arc::new(OnceLock::new());
        let slot = result.clone();
        self.later(target, amo, move |old| _ = slot.set(old))?;
        loop {
            self.queue.progress()?;
            if let Some(&old) = result.get() {
                return Ok(old);
            }
        }
    }

    fn post(&self, target: Remote<'_>, amo: Amo) -> Result<()> {
        self.later(target, amo, drop)
    }

    fn fetch_nbi(&self, result: SpanMut<'_>, target: Remote<'_>, amo: Amo) -> Result<()> {
        // SAFETY: `quiet` performs the operation.
        let result = unsafe { result.keep() };
        self.later(target, amo, move |old| result.store_word(old))
    }

    fn fence(&self) -> Result<()> {
        self.own.iter().try_for_each(Queue::fence)
    }

    fn quiet(&self) -> Result<()> {
        self.own.iter().try_for_each(Queue::quiet)
    }

    fn progress(&self) -> Result<()> {
        self.own.iter().try_for_each(Queue::progress)
    }
}
