//! Runs PEs one at a time, and passes their accesses to a node's memory through the caches.
//!
//! A PE runs until it has to wait, and then the one that it waits for does. So waiters are there
//! first, and poll a word before it changes.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use oxshmem_framework::{Error, Result};

use super::caches::{Caches, LINE, Transfer};

/// When a waiter reads its line again.
#[derive(Clone, Copy, PartialEq)]
pub enum Polling {
    /// After each atomic store to it. The copy of a payload and that store go through together.
    AfterWords,
    /// Between those two as well.
    AfterEveryWrite,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Ready,
    Waits { on: usize, word: usize, least: u64 },
    Done,
}

struct State {
    /// `None` once nobody can.
    running: Option<usize>,
    /// By PE, as is the number of the call that each is in.
    statuses: Vec<Status>,
    calls: Vec<usize>,
    caches: Caches,
    /// By call.
    transfers: Vec<Vec<Transfer>>,
}

impl State {
    fn access(&mut self, pe: usize, address: usize, writes: bool) {
        self.transfers[self.calls[pe]].extend(self.caches.access(pe, address, writes));
    }

    /// The PE at the end of the waits that start at `pe`, or else any that can run.
    fn next_after(&self, pe: usize) -> Option<usize> {
        let awaited = std::iter::successors(Some(pe), |&pe| match self.statuses[pe] {
            Status::Waits { on, .. } => Some(on),
            _ => None,
        });
        let pes = self.statuses.len();
        let mut candidates = awaited.take(pes).chain(0..pes);
        candidates.find(|&pe| self.statuses[pe] == Status::Ready)
    }
}

struct Machine {
    state: Mutex<State>,
    /// By PE.
    turns: Vec<Condvar>,
    memory: Range<usize>,
    polling: Polling,
}

impl Machine {
    /// A PE that panics must still hand over.
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hand_over(&self, pe: usize, status: Status) {
        let mut state = self.state();
        state.statuses[pe] = status;
        state.running = state.next_after(pe);
        match state.running {
            Some(next) => self.turns[next].notify_one(),
            None => self.turns.iter().for_each(Condvar::notify_one),
        }
    }

    fn await_turn(&self, pe: usize) -> Result<()> {
        let is_anothers = |state: &mut State| state.running.is_some_and(|it| it != pe);
        let state = self.turns[pe].wait_while(self.state(), is_anothers);
        let running = state.ok().and_then(|state| state.running);
        running.map(drop).ok_or_else(|| Error::failed("deadlock"))
    }

    /// `value` is that of an atomic store.
    fn write(&self, pe: usize, address: usize, value: Option<u64>) {
        let mut state = self.state();
        state.access(pe, address, true);
        if value.is_none() && self.polling == Polling::AfterWords {
            return;
        }
        for waiter in 0..state.statuses.len() {
            if let Status::Waits { word, least, .. } = state.statuses[waiter]
                && word / LINE == address / LINE
            {
                state.access(waiter, word, false);
                if word == address && value >= Some(least) {
                    state.statuses[waiter] = Status::Ready;
                }
            }
        }
    }
}

thread_local!(static PE: RefCell<Option<(Arc<Machine>, usize)>> = const { RefCell::new(None) });

/// Hands over when its PE ends, by a panic too.
struct Exit<'a>(&'a Machine, usize);

impl Drop for Exit<'_> {
    fn drop(&mut self) {
        self.0.hand_over(self.1, Status::Done);
    }
}

/// Has a PE on each of `sockets` make `calls` calls, and returns the transfers of each call.
/// `call` gets the PE and the call's number. Only `memory` is shared.
pub fn run(
    sockets: Vec<u32>,
    memory: Range<usize>,
    polling: Polling,
    calls: usize,
    call: impl Fn(usize, usize) + Sync,
) -> Vec<Vec<Transfer>> {
    let pes = sockets.len();
    let machine = Arc::new(Machine {
        state: Mutex::new(State {
            running: Some(0),
            statuses: vec![Status::Ready; pes],
            calls: vec![0; pes],
            caches: Caches::new(sockets),
            transfers: vec![Vec::new(); calls],
        }),
        turns: (0..pes).map(|_| Condvar::new()).collect(),
        memory,
        polling,
    });
    let work = |pe| {
        PE.set(Some((machine.clone(), pe)));
        let _exit = Exit(&machine, pe);
        machine.await_turn(pe).unwrap();
        for nth in 0..calls {
            machine.state().calls[pe] = nth;
            call(pe, nth);
        }
    };
    thread::scope(|scope| (0..pes).for_each(|pe| drop(scope.spawn(move || work(pe)))));
    std::mem::take(&mut machine.state().transfers)
}

/// Calls `access` for each line of `bytes` that is shared, if this thread is a machine's PE.
fn each_line(bytes: Range<usize>, access: impl Fn(&Machine, usize, usize)) {
    PE.with_borrow(|pe| {
        let Some((machine, pe)) = pe else { return };
        let starts = bytes
            .clone()
            .filter(|it| *it == bytes.start || it % LINE == 0);
        let shared = starts.filter(|it| machine.memory.contains(it));
        shared.for_each(|address| access(machine, *pe, address));
    });
}

pub fn read(start: usize, len: usize) {
    each_line(start..start + len, |machine, pe, address| {
        machine.state().access(pe, address, false);
    });
}

pub fn write(start: usize, len: usize) {
    each_line(start..start + len, |machine, pe, address| {
        machine.write(pe, address, None);
    });
}

pub fn store(word: usize, value: u64) {
    each_line(word..word + 1, |machine, pe, address| {
        machine.write(pe, address, Some(value));
    });
}

/// Polls `word`, which this PE has just found too small, until PE `on` has stored `least` or more.
pub fn wait(on: usize, word: usize, least: u64) -> Result<()> {
    let (machine, pe) = PE.with_borrow(Clone::clone).unwrap();
    machine.hand_over(pe, Status::Waits { on, word, least });
    machine.await_turn(pe)
}
