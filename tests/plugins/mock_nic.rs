//! A network adapter in software, for jobs whose "nodes" are all on this machine.
//!
//! It reaches other processes through the kernel, and delays and reorders what it is given. Its
//! atomics are atomic among themselves and, like a real adapter's, not against the CPU's.

#[path = "../../examples/plugin/src/backlog.rs"]
mod backlog;
#[path = "mock_nic/bus.rs"]
mod bus;
#[path = "mock_nic/requests.rs"]
mod requests;
mod target;

use std::fs::File;
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;
use std::{ptr, thread};

use oxshmem_framework::{
    Amo, Arena, Atomic, AtomicChannel, Channel, Component, Error, Extension, ExtensionId, Handle,
    Host, Offers, Ranged, Reach, Remote, Result, Sharing, Span, SpanMut, Spml, Strided,
    enumeration, params, plugin,
};

use crate::backlog::{Backlog, Order};
use crate::bus::Bus;
use crate::requests::Requests;
use crate::target::{Target, after_retrying, key};

plugin! {
    /// A mock network adapter.
    spml "mock" => Nic, priority 50;
    /// Its atomics.
    atomic "mock" => NicAtomics, priority 50;
}

enumeration! {
    enum Devices {
        Accept = "accept",
        Stage = "stage",
        FailToRegister = "fail_to_register",
        RefuseKinds = "refuse_kinds",
    }
}

params! {
    struct NicParams {
        /// Chooses each operation's delay.
        seed: Ranged<0, 1_000_000_000> = "1", level = 9;
        /// The longest that an operation is held back.
        delay: Duration = "20us", level = 9;
        /// Carry requests, which spaces need.
        requests: bool = "false", level = 9;
        /// Offer put_signal.
        put_signal: bool = "false", level = 9;
        /// Offer strided transfers.
        strided: bool = "false", level = 9;
        /// What it does with device memory.
        devices: Devices = "stage", level = 9;
    }
}

params! {
    struct AtomicParams {
        /// The time between an atomic operation's load and its store.
        pause: Duration = "0s", level = 9;
        /// Queue atomics with the puts, so that the transport's fence orders them.
        ordered: bool = "true", level = 9;
        /// Grant the CPU's atomics on the node's heaps and variables, which is wrong.
        wrongly_direct: bool = "false", level = 9;
    }
}

impl Target {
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

/// The adapter, which spml `mock` offers to atomic `mock`.
#[derive(Clone)]
#[repr(C)]
struct Nic {
    params: NicParams,
    host: Arc<dyn Host>,
    ports: Arc<Ports>,
}

/// What its queues share.
struct Ports {
    bus: Bus,
    requests: OnceLock<Requests>,
    host: Arc<dyn Host>,
    /// For a signal, a strided put and a strided get: `None` if it is not offered.
    first_use: [Option<Once>; 3],
}

#[derive(Clone, Copy)]
enum Optional {
    Signal,
    StridedPut,
    StridedGet,
}

impl Ports {
    /// Refuses what was not offered, and logs the first use of the rest.
    fn admit(&self, operation: Optional) -> Result<()> {
        let name = ["put_signal", "strided put", "strided get"][operation as usize];
        let Some(first_use) = &self.first_use[operation as usize] else {
            return Err(Error::unsupported(format!("a {name} was not offered")));
        };
        first_use.call_once(|| _ = self.host.log(1, &format!("carried a {name}")));
        Ok(())
    }
}

/// One of its queues, which a channel offers likewise.
#[derive(Clone)]
#[repr(C)]
struct Queue(Arc<Backlog>, Arc<Ports>);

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
        let offered = [params.put_signal, params.strided, params.strided];
        let ports = Arc::new(Ports {
            bus: Bus::default(),
            requests: OnceLock::new(),
            host: host.clone(),
            first_use: offered.map(|is_offered| is_offered.then(Once::new)),
        });
        Ok(Self {
            params,
            host,
            ports,
        })
    }
}

impl Nic {
    fn queue(&self, salt: u64) -> Result<Queue> {
        let NicParams { seed, delay, .. } = self.params;
        let backlog = Backlog::new(&self.host, !salt ^ seed.get() as u64, delay)?;
        Ok(Queue(Arc::new(backlog), self.ports.clone()))
    }
}

impl Spml for Nic {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Everywhere)
    }

    fn start(&self) -> Result<()> {
        if self.params.requests {
            let _ = self.ports.requests.set(Requests::start(&self.host)?);
        }
        Ok(())
    }

    fn offers(&self) -> Result<Offers> {
        Ok(Offers {
            progress_thread: true,
            put_signal: self.params.put_signal,
            strided: self.params.strided,
            ..Offers::default()
        })
    }

    unsafe fn register(&self, region: u32, memory: SpanMut<'_>) -> Result<Vec<u8>> {
        Ok(key(region, memory, memory))
    }

    fn kind_created(&self, kind: u32, class: &str, device: u32) -> Result<()> {
        if self.params.devices == Devices::RefuseKinds {
            return Err(Error::failed("the adapter is on another bus"));
        }
        let text = format!("heard of kind {kind}, on {class} {device}");
        self.host.log(1, &text)
    }

    fn kind_destroyed(&self, kind: u32) -> Result<()> {
        // No test has regions of two kinds.
        match self.ports.bus.is_in_use() {
            true => self.host.end_job("a region has outlived its kind"),
            false => self.host.log(1, &format!("heard the end of kind {kind}")),
        }
    }

    unsafe fn register_device(
        &self,
        region: u32,
        memory: SpanMut<'_>,
        _: u32,
    ) -> Result<Option<Vec<u8>>> {
        let bus = &self.ports.bus;
        match self.params.devices {
            Devices::Accept => bus.accept(region, memory)?,
            Devices::FailToRegister => return Err(Error::failed("the adapter has no room")),
            _ => return Ok(None),
        }
        Ok(Some(key(region, memory, bus.dest(memory))))
    }

    fn deregister(&self, region: u32) -> Result<()> {
        self.ports.bus.forget(region);
        Ok(())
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
        let copy = self.1.bus.source(source).to_vec();
        self.later(dest, Order::Fenced, move |it| it.write(copy[..].into()))
    }

    unsafe fn put_nbi(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        // SAFETY: `quiet` performs the put.
        let source = unsafe { self.1.bus.source(source).keep() };
        self.later(dest, Order::Fenced, move |it| it.write(*source))
    }

    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        Target::of(source)?.read(self.1.bus.dest(dest))
    }

    unsafe fn get_nbi(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        // SAFETY: `quiet` performs the get.
        let dest = unsafe { self.1.bus.dest(dest).keep() };
        self.later(source, Order::Free, move |it| it.read(*dest))
    }

    unsafe fn put_signal(
        &self,
        dest: Remote<'_>,
        source: Span<'_>,
        deferred: bool,
        signal: Remote<'_>,
        amo: Amo,
    ) -> Result<()> {
        self.1.admit(Optional::Signal)?;
        // SAFETY: `quiet` performs the put.
        let (source, signal) = (
            unsafe { self.1.bus.source(source).keep() },
            Target::of(signal)?,
        );
        let copy = (!deferred).then(|| source.to_vec());
        self.later(dest, Order::Fenced, move |it| {
            it.write(copy.as_deref().map_or(*source, Span::from))?;
            signal.update(8, amo, Duration::ZERO).map(drop)
        })
    }

    fn put_strided(&self, dest: Remote<'_>, source: Span<'_>, shape: Strided) -> Result<()> {
        self.1.admit(Optional::StridedPut)?;
        let source = self.1.bus.source(source);
        let block = |(to, from)| (to, source.part(from..from + shape.len).to_vec());
        let blocks = Vec::from_iter(shape.offsets().map(block));
        self.later(dest, Order::Fenced, move |it| {
            (blocks.iter()).try_for_each(|(to, bytes)| it.at(*to).write(bytes[..].into()))
        })
    }

    fn get_strided(&self, dest: SpanMut<'_>, source: Remote<'_>, shape: Strided) -> Result<()> {
        self.1.admit(Optional::StridedGet)?;
        let (dest, source) = (self.1.bus.dest(dest), Target::of(source)?);
        let read = |(to, from)| source.at(from).read(dest.part(to..to + shape.len));
        shape.offsets().try_for_each(read)
    }

    fn request(&self, pe: u32, message: &[u8]) -> Result<Vec<u8>> {
        let requests = self.1.requests.get();
        requests
            .ok_or_else(|| Error::unsupported("spml_mock_requests is off"))?
            .ask(pe, message)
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
    fn grants_direct(&self, _: u32, arena: Arena) -> Result<bool> {
        // Lost updates to the runtime's own counters would end a job before it reached the test.
        Ok(self.params.wrongly_direct && arena != Arena::CONTROL)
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

    unsafe fn fetch_nbi(&self, result: SpanMut<'_>, target: Remote<'_>, amo: Amo) -> Result<()> {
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
