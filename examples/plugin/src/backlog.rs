//! Holds operations back, each for a random time.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use oxshmem_framework::{Host, Result};

/// Past this many bytes held, operations are performed early.
const MAX_COST: usize = 8 << 20;
/// What an operation counts for, beside its length.
const OVERHEAD: usize = 1024;

/// What a fence does to an operation.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Fenced,
    Free,
}

/// One channel's unperformed operations, and the thread that performs them when they are due.
pub struct Backlog {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    seed: u64,
    longest_delay: Duration,
}

#[derive(Default)]
struct Shared {
    /// Held while an operation is performed, so that `complete` never misses one in flight.
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By when they are due, and then as they were issued.
    held: BTreeMap<(Instant, u64), Held>,
    issued: u64,
    cost: usize,
    /// By PE, when the last of its fenced operations is due, and the last before the latest fence.
    latest: BTreeMap<u32, Instant>,
    floor: BTreeMap<u32, Instant>,
    is_closed: bool,
}

struct Held {
    pe: u32,
    cost: usize,
    perform: Box<dyn FnOnce() -> Result<()> + Send>,
}

impl Backlog {
    pub fn new(host: &Arc<dyn Host>, seed: u64, longest_delay: Duration) -> Result<Self> {
        let seed = hash((seed, host.job()?.pe));
        let shared = Arc::<Shared>::default();
        let (host, held) = (host.clone(), shared.clone());
        let thread = thread::Builder::new().spawn(move || {
            if let Err(error) = held.deliver_until_closed() {
                let _ = host.end_job(&error.to_string());
            }
        })?;
        Ok(Self {
            shared,
            thread: Some(thread),
            seed,
            longest_delay,
        })
    }

    /// Has `perform`, which moves `len` bytes to or from `pe`, called later.
    pub fn hold(
        &self,
        pe: u32,
        len: usize,
        order: Order,
        perform: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let mut state = self.shared.lock();
        state.issued += 1;
        let fraction = hash((self.seed, state.issued)) as f64 / u64::MAX as f64;
        let mut due = Instant::now() + self.longest_delay.mul_f64(fraction);
        if order == Order::Fenced {
            due = state.floor.get(&pe).map_or(due, |&floor| floor.max(due));
            let latest = state.latest.entry(pe).or_insert(due);
            *latest = due.max(*latest);
        }
        if state.next_due().is_none_or(|next| due < next) {
            self.shared.changed.notify_one();
        }
        let (place, cost, perform) = ((due, state.issued), len + OVERHEAD, Box::new(perform));
        state.held.insert(place, Held { pe, cost, perform });
        state.cost += cost;
        state.perform_first_while(|state| state.cost > MAX_COST)
    }

    /// Keeps later fenced operations behind earlier ones to the same PE. It performs nothing.
    pub fn fence(&self) {
        let state = &mut *self.shared.lock();
        state.floor.extend(std::mem::take(&mut state.latest));
    }

    /// Performs everything for the PEs that `wanted` accepts, still in the shuffled order.
    pub fn complete(&self, wanted: impl Fn(u32) -> bool) -> Result<()> {
        let mut state = self.shared.lock();
        let taken = Vec::from_iter(state.held.extract_if(.., |_, held| wanted(held.pe)));
        taken.into_iter().try_for_each(|(_, it)| state.perform(it))
    }

    /// Performs what is due.
    pub fn progress(&self) -> Result<()> {
        self.shared.lock().perform_due()
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.shared.lock().is_closed = true;
        self.shared.changed.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What was issued must arrive even if the program makes no further call.
    fn deliver_until_closed(&self) -> Result<()> {
        let mut state = self.lock();
        while !state.is_closed {
            state.perform_due()?;
            let next = state.next_due();
            let pause = next.map_or(Duration::MAX, |due| due - Instant::now());
            let woken = self.changed.wait_timeout(state, pause);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        Ok(())
    }
}

impl State {
    fn next_due(&self) -> Option<Instant> {
        self.held.keys().next().map(|place| place.0)
    }

    fn perform_due(&mut self) -> Result<()> {
        let now = Instant::now();
        self.perform_first_while(|state| state.next_due() <= Some(now))
    }

    fn perform_first_while(&mut self, condition: impl Fn(&Self) -> bool) -> Result<()> {
        while condition(self)
            && let Some((_, held)) = self.held.pop_first()
        {
            self.perform(held)?;
        }
        Ok(())
    }

    fn perform(&mut self, held: Held) -> Result<()> {
        self.cost -= held.cost;
        (held.perform)()?;
        // Other PEs must see operations in this order on any CPU.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        Ok(())
    }
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
