//! spml `ib`: puts, gets and requests.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use oxshmem_framework::{
    Channel, Component, Error, ExtensionId, Handle, Host, Offers, Reach, Remote, Result, Sharing,
    Span, SpanMut, Spml,
};
use rdma_sys::{IBV_FORK_UNNEEDED, ibv_fork_init, ibv_is_fork_initialized};

use crate::device::Device;
use crate::engine::Engine;
use crate::link::Link;
use crate::lock;
use crate::operation::{Local, Work, refusal};
use crate::params::IbParams;
use crate::progress::Progress;
use crate::queue::Target;
use crate::stream::{Stream, target};
use crate::verbs::status;
use crate::wire::{
    Buffer, CARD, MAX_MESSAGE, MAX_PAYLOAD, Reply, Request, decode, encode, too_long,
};

pub struct Ib {
    progress: Mutex<Option<Progress>>,
    engine: Link<Engine>,
}

impl Component for Ib {
    type Params = IbParams;

    fn query(params: IbParams, host: Arc<dyn Host>) -> Result<Self> {
        params.check()?;
        let device = Device::open(&params)?;
        // Before Linux 5.12 or so, a fork would part the queues from the pages that the device holds.
        // SAFETY: neither call takes anything.
        let forks = status(unsafe {
            match ibv_is_fork_initialized() {
                IBV_FORK_UNNEEDED => 0,
                _ => ibv_fork_init(),
            }
        });
        if let Err(error) = forks {
            host.log(
                1,
                &format!("fork is not safe ({error}): set RDMAV_FORK_SAFE=1"),
            )?;
        }
        Ok(Self {
            progress: Mutex::new(None),
            engine: Link::new(Engine::new(device, host).map_err(Error::declined)?),
        })
    }
}

impl Spml for Ib {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Everywhere)
    }

    fn start(&self) -> Result<()> {
        let endpoint = &self.engine.object.endpoint;
        *lock(&self.progress) = Some(Progress::start(&self.engine.object)?);
        let (name, gid) = (&endpoint.device.name, endpoint.card.address.gid);
        let gid = std::net::Ipv6Addr::from(gid);
        endpoint
            .host
            .log(1, &format!("using {name} with GID {gid}"))?;
        endpoint
            .host
            .publish(CARD, encode(&endpoint.card, &mut [0; _])?)
    }

    fn offers(&self) -> Result<Offers> {
        Ok(Offers {
            progress_thread: true,
            ..Offers::default()
        })
    }

    unsafe fn register(&self, region: u32, memory: SpanMut<'_>) -> Result<Vec<u8>> {
        let endpoint = &self.engine.object.endpoint;
        // SAFETY: it is valid until `deregister`, which forgets it.
        let memory = unsafe { memory.keep() };
        let key = endpoint.regions.add(&endpoint.device, region, memory)?;
        Ok(key.to_le_bytes().into())
    }

    fn deregister(&self, region: u32) -> Result<()> {
        self.engine.object.endpoint.regions.remove(region);
        Ok(())
    }

    fn open_channel(&self, _sharing: Sharing) -> Result<Arc<dyn Channel>> {
        let stream = Stream::new(&self.engine.object)?;
        Ok(Arc::new(Transfers(Link::new(stream))))
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, &self.engine))
    }
}

struct Transfers(Link<Stream>);

impl Transfers {
    fn stream(&self) -> &Stream {
        &self.0.object
    }

    /// The key for using `local` in place, if it is symmetric memory longer than `cheap_to_copy`.
    fn key_above(&self, cheap_to_copy: usize, local: Span<'_>) -> Option<u32> {
        let regions = &self.stream().engine.endpoint.regions;
        (local.len() > cheap_to_copy).then(|| regions.local_key(local))?
    }

    fn buffer_size(&self) -> usize {
        self.stream()
            .engine
            .endpoint
            .device
            .params
            .buffer_size
            .get() as usize
    }

    /// Splits a transfer into messages: each one's target, and its part of the local bytes.
    fn messages(
        &self,
        remote: Remote<'_>,
        key: Option<u32>,
    ) -> Result<impl Iterator<Item = (Target, Range<usize>)> + use<>> {
        let mut most = self.stream().engine.endpoint.device.max_message;
        if key.is_none() {
            most = most.min(self.buffer_size());
        }
        let (start, len) = (target(remote)?, remote.len());
        Ok((0..len).step_by(most).map(move |offset| {
            let address = start.address + offset as u64;
            (Target { address, ..start }, offset..len.min(offset + most))
        }))
    }

    fn puts<'a>(
        &self,
        dest: Remote<'_>,
        source: Span<'a>,
        key: Option<u32>,
    ) -> Result<impl Iterator<Item = Work<'a>>> {
        assert_eq!(dest.len(), source.len(), "spans differ in length");
        let put = move |(target, range)| Work::Put(target, local(source.part(range), key));
        Ok(self.messages(dest, key)?.map(put))
    }

    fn gets<'a>(
        &self,
        dest: SpanMut<'a>,
        source: Remote<'_>,
    ) -> Result<impl Iterator<Item = Work<'a>>> {
        let key = self.key_above(MAX_MESSAGE, dest.read_only());
        let get = move |(target, range)| Work::Get(target, local(dest.part(range), key));
        Ok(self.messages(source, key)?.map(get))
    }

    /// # Safety
    /// As for [`Stream::start`].
    unsafe fn start<'a>(&self, pe: u32, mut works: impl Iterator<Item = Work<'a>>) -> Result<()> {
        // SAFETY: the caller's promise.
        works.try_for_each(|work| unsafe { self.stream().start(pe, work) })
    }
}

fn local<S>(bytes: S, key: Option<u32>) -> Local<S> {
    match key {
        Some(key) => Local::Registered(bytes, key),
        None => Local::Staged(bytes),
    }
}

impl Channel for Transfers {
    fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        // Copying a short source takes less time than waiting for the target.
        let key = self.key_above(self.buffer_size(), source);
        let puts = self.puts(dest, source, key)?;
        match key {
            Some(_) => self.stream().perform(dest.pe(), puts),
            // SAFETY: staged sources are copied during the call.
            None => unsafe { self.start(dest.pe(), puts) },
        }
    }

    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        self.stream().perform(source.pe(), self.gets(dest, source)?)
    }

    unsafe fn put_nbi(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        let puts = self.puts(dest, source, self.key_above(MAX_MESSAGE, source))?;
        // SAFETY: the source stays valid until the next quiet.
        unsafe { self.start(dest.pe(), puts) }
    }

    unsafe fn get_nbi(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        // SAFETY: the destination stays valid until the next quiet.
        unsafe { self.start(source.pe(), self.gets(dest, source)?) }
    }

    fn request(&self, pe: u32, message: &[u8]) -> Result<Vec<u8>> {
        if message.len() > MAX_PAYLOAD {
            return Err(too_long());
        }
        let (mut request, mut reply): (Buffer, Buffer) = ([0; _], [0; _]);
        let request = encode(&Request::Serve(message), &mut request)?;
        let work = Work::Request(request.into(), reply.as_mut_slice().into());
        self.stream().perform(pe, [work])?;
        match decode(&reply)? {
            Reply::Bytes(answer) => Ok(answer.into()),
            other => Err(refusal(&other)),
        }
    }

    fn fence(&self) -> Result<()> {
        self.stream().lane.fence();
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        self.stream().quiet(..)
    }

    fn quiet_pe(&self, pe: u32) -> Result<()> {
        self.stream().quiet(pe..=pe)
    }

    fn progress(&self) -> Result<()> {
        self.stream().progress()
    }

    fn extension(&self, id: ExtensionId) -> Result<Option<Handle<'_>>> {
        Ok(Handle::offer(id, &self.0))
    }
}
