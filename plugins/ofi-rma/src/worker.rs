//! A port and the queues that issue through it.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use oxshmem_framework::transport::{Driver, Locked, Turn, Worker};
use oxshmem_framework::{Error, Result};

use crate::network::Network;
use crate::pacing::Pacing;
use crate::port::{Event, Port};
use crate::queue::Queue;
use crate::responder::Responder;
use crate::wire::Header;

/// The longest delay for a peer on a device that cannot wake the progress thread, and for what the
/// provider has refused.
const LONGEST_NAP: Duration = Duration::from_millis(1);

pub struct OfiWorker {
    driver: Driver<State>,
    pub network: Arc<Network>,
    number: u16,
    /// The worker whose address is published, unless it is this one.
    listener: Option<Arc<Self>>,
}

#[derive(Default)]
pub struct Queues {
    by_pe: Vec<Option<Box<Queue>>>,
    pes: Vec<u32>,
}

impl Queues {
    #[inline(always)]
    pub fn get(&mut self, pe: u32) -> Option<&mut Queue> {
        self.by_pe.get_mut(pe as usize)?.as_deref_mut()
    }

    fn insert(&mut self, pe: u32, queue: Queue) {
        self.by_pe
            .resize_with(self.by_pe.len().max(pe as usize + 1), || None);
        self.by_pe[pe as usize] = Some(Box::new(queue));
        self.pes.push(pe);
    }
}

pub struct State {
    pub port: Port,
    pub queues: Queues,
    /// The PEs whose queues have something to post.
    listed: Vec<u32>,
    is_refused: bool,
    /// There may be an open message that nobody is about to send.
    pub is_holding: bool,
    responder: Responder,
    pub pacing: Pacing,
    pub fences: u64,
    /// For each channel, and each PE at which it has work, the count that completes it all.
    pub outstanding: Vec<Option<BTreeMap<u32, u64>>>,
    events: Vec<Event>,
    checks: usize,
    last_traffic: (u64, Instant),
}

impl OfiWorker {
    pub fn new(network: &Arc<Network>, number: usize, listener: Option<Arc<Self>>) -> Result<Self> {
        let state = State {
            port: Port::open(network)?,
            queues: Queues::default(),
            listed: Vec::new(),
            is_refused: false,
            is_holding: false,
            responder: Responder::default(),
            pacing: Pacing::default(),
            fences: 0,
            outstanding: Vec::new(),
            events: Vec::new(),
            checks: 0,
            last_traffic: (0, Instant::now()),
        };
        Ok(Self {
            driver: Driver::new(&network.base, state)?,
            network: network.clone(),
            number: number as u16,
            listener,
        })
    }

    /// Makes the queue to `pe`.
    #[cold]
    pub fn connect(&self, pe: u32) -> Result<()> {
        // The launcher may take a while, in which peers are to be served.
        let peer = self.network.peer_info(pe)?;
        let state = &mut *self.lock();
        if state.queues.get(pe).is_none() {
            match Queue::open(&self.network, &mut state.port, self.number, &peer) {
                Ok(queue) => state.queues.insert(pe, queue),
                Err(error) => self.network.base.lose(pe, error),
            }
        }
        self.network.base.check()
    }

    /// Looks for peers that have gone. The progress thread calls it once in each `period`.
    pub fn check_peers(&self, period: Duration) {
        let (network, state) = (&*self.network, &mut *self.lock());
        // A death shows only to a sender, so idle connections take turns to be tried.
        state.checks += 1;
        if let Some(turn) = state.checks.checked_rem(state.queues.pes.len())
            && let pe = state.queues.pes[turn]
            && let Some(queue) = state.queues.get(pe).filter(|it| it.is_idle())
            && network.is_stream()
            && !network.base.has_failed()
            && let Err(error) = queue.probe(&mut state.port, pe)
        {
            network.base.lose(pe, error);
        }
        for pe in state.queues.pes.clone() {
            if let Some(queue) = state.queues.get(pe).filter(|_| !network.base.has_failed()) {
                match queue.check(network, &mut state.port, pe, period) {
                    Ok(()) => state.advance(network, pe),
                    Err(error) => network.base.lose(pe, error),
                }
            }
        }
    }
}

impl State {
    /// Posts what the queue to `pe` has ready, and leaves the rest to later polls.
    #[inline(always)]
    pub fn advance(&mut self, network: &Network, pe: u32) {
        let Some(queue) = self.queues.get(pe) else {
            return;
        };
        match queue.advance(&mut self.port, pe) {
            // The progress thread must come back to it.
            Ok(true) if !mem::replace(&mut self.is_refused, true) => network.base.wake(),
            Ok(_) => {}
            Err(error) => return network.base.lose(pe, error),
        }
        if queue.has_unposted() && !mem::replace(&mut queue.is_listed, true) {
            self.listed.push(pe);
        }
    }

    fn advance_all(&mut self, network: &Network) {
        let mut is_refused = false;
        self.listed.retain(|&pe| {
            self.queues.get(pe).is_some_and(|queue| {
                queue.close(&mut self.port);
                let outcome = queue.advance(&mut self.port, pe);
                is_refused |= matches!(outcome, Ok(true));
                let is_alive = outcome
                    .map_err(|error| network.base.lose(pe, error))
                    .is_ok();
                queue.is_listed = is_alive && queue.has_unposted();
                queue.is_listed
            })
        });
        self.responder.resend(network, &mut self.port);
        is_refused |= self.responder.has_unsent();
        if !mem::replace(&mut self.is_refused, is_refused) && is_refused {
            network.base.wake();
        }
        self.is_holding = false;
    }

    /// What lacks the secret is a stranger's, and is dropped.
    #[inline(always)]
    fn receive(&mut self, network: &Network, message: &[u8]) -> Result<()> {
        let Some((header, body)) = Header::split(message) else {
            return Ok(());
        };
        let queue = self.queues.get(header.pe);
        let outcome = match header.kind {
            Header::ANSWERS => queue
                .filter(|queue| queue.secret() == header.secret)
                .map_or(Ok(()), |queue| queue.answer(header.number, body)),
            _ if header.secret != network.secret => Ok(()),
            kind => {
                // Its answers may be behind a long transfer of its own.
                queue.into_iter().for_each(Queue::hear);
                match kind {
                    Header::PROBES => Ok(()),
                    _ => self.responder.serve(network, &mut self.port, header, body),
                }
            }
        };
        outcome
            .map_err(|error: Error| error.context(format_args!("a message from PE {}", header.pe)))
    }

    #[inline(always)]
    fn handle(&mut self, network: &Network, event: Event) -> Result<()> {
        match event {
            Event::Message(buffer, len) => {
                // SAFETY: nothing keeps the slice.
                self.receive(network, unsafe { self.port.message(buffer, len) })?;
                self.port.give_back(buffer);
            }
            Event::Done(owner, Err(error)) => network.base.lose(owner.pe, error),
            Event::Done(owner, Ok(())) => {
                if let Some((queue, number)) = self.queues.get(owner.pe).zip(owner.number) {
                    queue.complete(&mut self.port, number);
                }
            }
        }
        Ok(())
    }
}

impl Worker for OfiWorker {
    type State = State;

    fn driver(&self) -> &Driver<State> {
        &self.driver
    }

    #[inline(always)]
    fn progress(locked: &mut Locked<'_, Self>) -> Result<bool> {
        let network = &*locked.worker.network;
        let state = &mut **locked;
        state.pacing.end_run(false);
        let has_work = |state: &State| !state.listed.is_empty() || state.responder.has_unsent();
        if has_work(state) || state.is_holding || state.is_refused {
            state.advance_all(network);
        }
        state.port.poll(&mut state.events)?;
        if state.events.is_empty() {
            return Ok(false);
        }
        while let Some(event) = state.events.pop().filter(|_| !network.base.has_failed()) {
            state.handle(network, event)?;
        }
        if has_work(state) && !network.base.has_failed() {
            state.advance_all(network);
        }
        network.traffic.0.fetch_add(1, Relaxed);
        Ok(true)
    }

    fn arm(locked: &mut Locked<'_, Self>, turn: &mut Turn) -> Result<bool> {
        let traffic = locked.worker.network.traffic.0.load(Relaxed);
        if locked.last_traffic.0 != traffic {
            locked.last_traffic = (traffic, Instant::now());
        }
        let descriptor = locked.port.endpoint.descriptor();
        descriptor.inspect(|&it| _ = turn.watch(it));
        if descriptor.is_none() || locked.is_refused {
            // Traffic comes in bursts, so the naps start short.
            turn.within(LONGEST_NAP.min(locked.last_traffic.1.elapsed() / 2));
        }
        Ok(locked.port.endpoint.may_sleep())
    }

    fn listener(&self) -> Option<&Self> {
        self.listener.as_deref()
    }
}
