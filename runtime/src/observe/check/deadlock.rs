//! Finds that every PE waits and nothing is in flight.
//!
//! A PE is stuck while none of its threads can run and all that it issued is complete. It shows
//! that in its status, with a number for this spell of being stuck and a count of the rounds
//! in which its threads have tested their conditions. PE 0, when stuck, reads them all. Once
//! a first pass has found everyone stuck, no memory changes until someone wakes. So if two more
//! passes find the same spells, with tests failed between them, nobody ever will.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use bytemuck::pod_read_unaligned;

use super::threads::{self, Tid};
use super::{Checker, UNKNOWN};
use crate::base::{Bytes, Result, bail, lock, shared};
use crate::memory::control::WAIT_STATUS;
use crate::observe::current;
use crate::observe::event::{Event, What};
use crate::rma::CtxHandle;
use crate::wait::{Stall, StallHook};
use crate::world::World;

/// Between two looks at the threads, and two passes over the PEs.
const PERIOD: Duration = Duration::from_millis(100);
/// After this many rounds, every thread has made a whole test that began later than the first.
const ROUNDS: u32 = 3;
/// Of the PEs that wait at one place, those that a report shows.
const SHOWN: usize = 4;
const TEXT: usize = WAIT_STATUS.1 - 24;

shared! {
struct Status {
    /// The spell in the high half and the round in the low one, or 0 when the PE is not stuck.
    stuck: AtomicU64,
    /// PE 0 sets it to ask for the text.
    is_asked: AtomicU64,
    /// The text's length, once it is written.
    len: AtomicU64,
    /// For each waiting thread, a line of its place, a tab, and what it waits for.
    text: Bytes<TEXT>,
}
}

fn status(world: &World) -> &Status {
    world.memory.field(WAIT_STATUS).own().view()
}

struct Sleeper {
    event: Event,
    awaited: Option<u32>,
    has_tested: bool,
}

#[derive(Default)]
pub(super) struct Deadlock(Mutex<State>);

#[derive(Default)]
struct State {
    sleepers: BTreeMap<Tid, Sleeper>,
    last_look: Option<Instant>,
    /// What the last look found of the other threads.
    parked: Option<Vec<(Tid, String)>>,
    spell: u32,
    round: u32,
    is_stuck: bool,
    /// On PE 0: what the last pass read, and how many before it found the same spells.
    statuses: Vec<u64>,
    confirmations: u32,
}

/// A wait that has begun to sleep. It is dropped before its thread does anything else.
struct Sleeping(Arc<Checker>);

impl StallHook for Checker {
    fn begin(self: Arc<Self>, awaited: Option<u32>) -> Option<Stall> {
        self.is_running.load(Relaxed).then_some(())?;
        let sleeper = Sleeper {
            event: current::event(UNKNOWN),
            awaited,
            has_tested: false,
        };
        let mut state = lock(&self.deadlock.0);
        state.sleepers.insert(threads::own(), sleeper);
        state.start_over(&self.world);
        let sleeping = Sleeping(self.clone());
        Some(Box::new(move |_| sleeping.goes_on()))
    }
}

impl Sleeping {
    /// The wait's condition has been tested once more, in vain.
    fn goes_on(&self) -> Result<()> {
        let (checker, world) = (&*self.0, &*self.0.world);
        let (state, status) = (&mut *lock(&checker.deadlock.0), status(world));
        state.count_test();
        if status.is_asked.load(SeqCst) != 0 && status.len.load(SeqCst) == 0 {
            status.write(&state.describe(checker));
        }
        let looks = state.last_look.is_some_and(|last| last.elapsed() >= PERIOD);
        if looks {
            state.look(checker)?;
        }
        let stuck = u64::from(state.spell) << 32 | u64::from(state.round);
        status
            .stuck
            .store(if state.is_stuck { stuck } else { 0 }, SeqCst);
        if looks && state.is_stuck && world.job.pe == 0 && state.pass(world)? {
            status.write(&state.describe(checker));
            bail!(
                "deadlock: every PE is waiting and nothing is in flight{}",
                gather(world)?
            );
        }
        Ok(())
    }
}

impl Drop for Sleeping {
    fn drop(&mut self) {
        let mut state = lock(&self.0.deadlock.0);
        state.sleepers.remove(&threads::own());
        state.start_over(&self.0.world);
    }
}

impl State {
    fn start_over(&mut self, world: &World) {
        status(world).stuck.store(0, SeqCst);
        (self.is_stuck, self.parked) = (false, None);
        self.last_look = Some(Instant::now());
    }

    fn count_test(&mut self) {
        if let Some(sleeper) = self.sleepers.get_mut(&threads::own()) {
            sleeper.has_tested = true;
        }
        if self.sleepers.values().all(|sleeper| sleeper.has_tested) {
            self.round = self.round.wrapping_add(1);
            for sleeper in self.sleepers.values_mut() {
                sleeper.has_tested = false;
            }
        }
    }

    /// Decides whether this PE is stuck.
    fn look(&mut self, checker: &Checker) -> Result<()> {
        let parked = checker
            .threads
            .parked(|tid| self.sleepers.contains_key(&tid));
        let is_stuck = parked.is_some() && parked == self.parked && checker.delay.is_empty();
        if is_stuck && !self.is_stuck {
            // No thread can leave its wait while the state is locked, so no context is in use.
            for ctx in checker
                .world
                .contexts
                .created(None)
                .into_iter()
                .chain([CtxHandle::DEFAULT])
            {
                ctx.context()?.quiet()?;
            }
            checker.world.context().quiet()?;
            self.spell += 1;
        }
        (self.is_stuck, self.parked) = (is_stuck, parked);
        self.last_look = Some(Instant::now());
        Ok(())
    }

    /// Reads every status, and returns whether the deadlock is certain.
    fn pass(&mut self, world: &World) -> Result<bool> {
        // A PE that has left cannot be read, and the waits report it themselves.
        if !world.job.launcher.link.poll().departed.is_empty() {
            return Ok(false);
        }
        let mut statuses = Vec::new();
        for pe in 0..world.job.n_pes {
            match read_word(world, offset_of!(Status, stuck), pe)? {
                0 => return Ok(false),
                stuck => statuses.push(stuck),
            }
        }
        let pairs = || statuses.iter().zip(&self.statuses);
        if self.statuses.is_empty() || pairs().any(|(new, old)| new >> 32 != old >> 32) {
            (self.statuses, self.confirmations) = (statuses, 0);
        } else if pairs().all(|(&new, &old)| (new as u32).wrapping_sub(old as u32) >= ROUNDS) {
            (self.statuses, self.confirmations) = (statuses, self.confirmations + 1);
        }
        Ok(self.confirmations >= 2)
    }

    fn describe(&self, checker: &Checker) -> String {
        let world = &*checker.world;
        let mut text = String::new();
        for Sleeper { event, awaited, .. } in self.sleepers.values() {
            let detail = match (event.what, awaited) {
                (What::Lock(..), Some(pe)) => Some(format!("it is queued behind PE {pe}")),
                (
                    What::Watch {
                        variables,
                        count: 1,
                        size,
                        ..
                    },
                    _,
                ) => value(world, variables, size).map(|value| format!("the value is {value}")),
                _ => None,
            };
            let locks = checker.handles.held_locks();
            let details = detail.into_iter().chain(locks.into_iter().take(SHOWN));
            let details: String = details.map(|detail| format!("; {detail}")).collect();
            let _ = writeln!(
                text,
                "{} at {}\t{}{details}",
                event.routine,
                event.callers.first(),
                event.describe(Some(&world.teams))
            );
        }
        text
    }
}

/// A watched variable as a signed number, unless it is on a device.
fn value(world: &World, variable: usize, size: usize) -> Option<i64> {
    let own = world.memory.find(variable, size)?.own();
    let bytes = own.gpu().is_none().then(|| own.span().to_vec())?;
    Some(match size {
        2 => pod_read_unaligned::<i16>(&bytes).into(),
        4 => pod_read_unaligned::<i32>(&bytes).into(),
        _ => pod_read_unaligned(&bytes),
    })
}

impl Status {
    fn write(&self, text: &str) {
        let bytes = &text.as_bytes()[..text.len().min(TEXT)];
        self.text.first(bytes.len()).copy_from(bytes.into());
        self.len.store(bytes.len() as u64, SeqCst);
    }
}

/// Fills `bytes` from `offset` in the status of `pe`.
fn read(world: &World, offset: usize, bytes: &mut [u8], pe: u32) -> Result<()> {
    let source = world.memory.field(WAIT_STATUS).part(offset, bytes.len());
    world.context().get(bytes.into(), source, pe)
}

fn read_word(world: &World, offset: usize, pe: u32) -> Result<u64> {
    let mut bytes = [0; 8];
    read(world, offset, &mut bytes, pe).map(|()| u64::from_ne_bytes(bytes))
}

/// Asks every PE what it waits for, and gives the lines of the report.
fn gather(world: &World) -> Result<String> {
    let is_asked = world
        .memory
        .field(WAIT_STATUS)
        .part(offset_of!(Status, is_asked), 8);
    for pe in 1..world.job.n_pes {
        world
            .context()
            .put(is_asked, 1u64.to_ne_bytes()[..].into(), pe)?;
    }
    world.context().quiet()?;
    let mut places = BTreeMap::<String, Vec<(u32, String)>>::new();
    for pe in 0..world.job.n_pes {
        let mut text = loop {
            match read_word(world, offset_of!(Status, len), pe)? {
                0 => thread::sleep(PERIOD / 100),
                len => break vec![0; len as usize],
            }
        };
        read(world, offset_of!(Status, text), &mut text, pe)?;
        let text = String::from_utf8_lossy(&text);
        for (place, wait) in text.lines().filter_map(|line| line.split_once('\t')) {
            places
                .entry(place.into())
                .or_default()
                .push((pe, wait.into()));
        }
    }
    let mut places = Vec::from_iter(places);
    places.sort_by_key(|(_, waits)| waits[0].0);
    let mut report = String::new();
    for (place, waits) in places {
        for (pe, wait) in waits.iter().take(SHOWN) {
            let _ = write!(report, "\n  PE {pe}: {wait}");
        }
        if waits.len() > SHOWN {
            let _ = write!(report, "\n  and {} more in {place}", waits.len() - SHOWN);
        }
    }
    Ok(report)
}
