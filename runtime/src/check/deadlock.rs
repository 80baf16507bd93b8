//! Finds that every PE waits and nothing is in flight.
//!
//! A PE is stuck while none of its threads can run and all that it issued is complete. It shows
//! that on its notice board, with a number for this spell of being stuck and a count of the rounds
//! in which its threads have tested their conditions. PE 0, when stuck, reads all the boards. Once
//! a first pass has found everyone stuck, no memory changes until someone wakes. So if two more
//! passes find the same spells, with tests failed between them, nobody ever will.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use oxshmem_framework::Result;

use super::Checker;
use super::threads::{self, Tid};
use crate::context::CtxHandle;
use crate::failure::{Op, bail};
use crate::lock;
use crate::memory::control::{Layout, NOTICE_BOARD};
use crate::observe::{self, Event, What};
use crate::transfer::Completion;
use crate::world::World;

/// Between two looks at the threads, and two passes over the boards.
const PERIOD: Duration = Duration::from_millis(100);
/// After this many rounds, every thread has made a whole test that began later than the first.
const ROUNDS: u32 = 3;
/// Of the PEs that wait at one place, those that a report shows.
const SHOWN: usize = 4;
const TEXT: usize = NOTICE_BOARD - 24;

#[repr(C)]
struct Board {
    /// The spell in the high half and the round in the low one, or 0 when the PE is not stuck.
    stuck: AtomicU64,
    /// PE 0 sets it to ask for the text.
    is_asked: AtomicU64,
    /// The text's length, once it is written.
    len: AtomicU64,
    /// For each waiting thread, a line of its place, a tab, and what it waits for.
    text: [AtomicU8; TEXT],
}

fn board(world: &World) -> &Board {
    // SAFETY: the control segment has room for it there, and it holds only atomics.
    unsafe { &*world.segments.own(Layout::notice_board()).cast() }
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
    boards: Vec<u64>,
    confirmations: u32,
}

/// A wait that has begun to sleep. It is dropped before its thread does anything else.
pub(crate) struct Stall {
    op: Op,
    checker: &'static Checker,
}

impl Stall {
    pub(super) fn new(op: Op, checker: &'static Checker, awaited: Option<u32>) -> Self {
        let sleeper = Sleeper {
            event: observe::current_event(op.routine),
            awaited,
            has_tested: false,
        };
        let mut state = lock(&checker.deadlock.0);
        state.sleepers.insert(threads::own(), sleeper);
        state.start_over(op.world);
        Self { op, checker }
    }

    /// The wait's condition has been tested once more, in vain.
    pub fn goes_on(&self) -> Result<()> {
        let Self { op, checker } = *self;
        let (state, board) = (&mut *lock(&checker.deadlock.0), board(op.world));
        state.count_test();
        if board.is_asked.load(SeqCst) != 0 && board.len.load(SeqCst) == 0 {
            board.write(&state.describe(op.world, checker));
        }
        let looks = state.last_look.is_some_and(|last| last.elapsed() >= PERIOD);
        if looks {
            state.look(op, checker)?;
        }
        let stuck = u64::from(state.spell) << 32 | u64::from(state.round);
        board
            .stuck
            .store(if state.is_stuck { stuck } else { 0 }, SeqCst);
        if looks && state.is_stuck && op.world.pe == 0 && state.pass(op)? {
            board.write(&state.describe(op.world, checker));
            bail!(
                "deadlock: every PE is waiting and nothing is in flight{}",
                gather(op)?
            );
        }
        Ok(())
    }
}

impl Drop for Stall {
    #[cold]
    fn drop(&mut self) {
        let mut state = lock(&self.checker.deadlock.0);
        state.sleepers.remove(&threads::own());
        state.start_over(self.op.world);
    }
}

impl State {
    fn start_over(&mut self, world: &World) {
        board(world).stuck.store(0, SeqCst);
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
    fn look(&mut self, op: Op, checker: &Checker) -> Result<()> {
        let parked = checker
            .threads
            .parked(|tid| self.sleepers.contains_key(&tid));
        let is_stuck = parked.is_some() && parked == self.parked && checker.delay.is_empty();
        if is_stuck && !self.is_stuck {
            // No thread can leave its wait while the state is locked, so no context is in use.
            for ctx in checker.handles.contexts() {
                op.on(ctx)?.quiet()?;
            }
            self.spell += 1;
        }
        (self.is_stuck, self.parked) = (is_stuck, parked);
        self.last_look = Some(Instant::now());
        Ok(())
    }

    /// Reads every board, and returns whether the deadlock is certain.
    fn pass(&mut self, op: Op) -> Result<bool> {
        // A PE that has left cannot be read, and the waits report it themselves.
        if !op.world.launcher.link.poll().departed.is_empty() {
            return Ok(false);
        }
        let mut boards = Vec::new();
        for pe in 0..op.world.n_pes {
            match read_word(op, &board(op.world).stuck, pe)? {
                0 => return Ok(false),
                stuck => boards.push(stuck),
            }
        }
        let pairs = || boards.iter().zip(&self.boards);
        if self.boards.is_empty() || pairs().any(|(new, old)| new >> 32 != old >> 32) {
            (self.boards, self.confirmations) = (boards, 0);
        } else if pairs().all(|(&new, &old)| (new as u32).wrapping_sub(old as u32) >= ROUNDS) {
            (self.boards, self.confirmations) = (boards, self.confirmations + 1);
        }
        Ok(self.confirmations >= 2)
    }

    fn describe(&self, world: &World, checker: &Checker) -> String {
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
                "{} at {}\t{event}{details}",
                event.routine, event.caller
            );
        }
        text
    }
}

/// A watched variable as a signed number, unless it is in a space.
fn value(world: &World, variable: *const u8, size: usize) -> Option<i64> {
    world.segments.find(variable.addr(), size)?;
    // SAFETY: it is symmetric, and the wait has checked its alignment.
    Some(unsafe {
        match size {
            2 => variable.cast::<i16>().read_volatile().into(),
            4 => variable.cast::<i32>().read_volatile().into(),
            _ => variable.cast::<i64>().read_volatile(),
        }
    })
}

impl Board {
    fn write(&self, text: &str) {
        for (place, byte) in self.text.iter().zip(text.bytes()) {
            place.store(byte, SeqCst);
        }
        self.len.store(text.len().min(TEXT) as u64, SeqCst);
    }
}

/// Fills `bytes` from the copy on `pe` of a field of the board.
fn read<T>(op: Op, field: &T, bytes: &mut [u8], pe: u32) -> Result<()> {
    let (source, issuer) = (
        std::ptr::from_ref(field).cast(),
        op.on(CtxHandle::collective())?,
    );
    // SAFETY: the destination is a slice of that length.
    unsafe {
        issuer.get(
            bytes.as_mut_ptr(),
            source,
            bytes.len(),
            pe,
            Completion::OnReturn,
        )
    }
}

fn read_word(op: Op, word: &AtomicU64, pe: u32) -> Result<u64> {
    let mut bytes = [0; 8];
    read(op, word, &mut bytes, pe).map(|()| u64::from_ne_bytes(bytes))
}

/// Asks every PE what it waits for, and gives the lines of the report.
fn gather(op: Op) -> Result<String> {
    let (board, issuer) = (board(op.world), op.on(CtxHandle::collective())?);
    let (is_asked, yes) = (board.is_asked.as_ptr().cast(), 1u64.to_ne_bytes());
    for pe in 1..op.world.n_pes {
        // SAFETY: the source is a word.
        unsafe { issuer.put(is_asked, yes.as_ptr(), 8, pe, Completion::OnReturn) }?;
    }
    issuer.quiet()?;
    let mut places = BTreeMap::<String, Vec<(u32, String)>>::new();
    for pe in 0..op.world.n_pes {
        let mut text = loop {
            match read_word(op, &board.len, pe)? {
                0 => thread::sleep(PERIOD / 100),
                len => break vec![0; len as usize],
            }
        };
        read(op, &board.text, &mut text, pe)?;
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
