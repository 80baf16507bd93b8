//! Carries the news of a job's end: on a node through shared memory, and between nodes through the
//! transport if the launcher will not.

use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Mutex, Once};
use std::time::Duration;

use oxshmem_framework::Sharing;
use oxshmem_framework::sanitizer::Ignored;
use rustix::thread::futex;

use super::presence::record;
use crate::lock;
use crate::world::World;

/// Why the job ends, and with which status.
#[derive(Clone, Copy)]
pub(super) enum Verdict {
    GlobalExit(i32),
    Failure(i32),
}

impl Verdict {
    pub fn status(self) -> i32 {
        let (Self::GlobalExit(status) | Self::Failure(status)) = self;
        status
    }

    /// Never 0.
    fn to_word(self) -> u64 {
        let kind = match self {
            Self::GlobalExit(_) => 1,
            Self::Failure(_) => 2,
        };
        kind << 32 | u64::from(self.status() as u32)
    }

    fn from_word(word: u64) -> Option<Self> {
        match word >> 32 {
            1 => Some(Self::GlobalExit(word as i32)),
            2 => Some(Self::Failure(word as i32)),
            _ => None,
        }
    }
}

/// Starts a request that carries a verdict's word. No request for a space starts so.
const PREFIX: &[u8] = b"job ends";

/// Its lock keeps the node's memory mapped.
static ATTACHED: Mutex<Option<&'static World>> = Mutex::new(None);
static KNOWN: AtomicU64 = AtomicU64::new(0);
static IS_OWN: AtomicBool = AtomicBool::new(false);
/// The word that the watcher sleeps on: in the node's memory while attached.
static BELL: AtomicPtr<AtomicU32> = AtomicPtr::new(ptr::from_ref(&LONE_BELL).cast_mut());
static LONE_BELL: AtomicU32 = AtomicU32::new(0);

pub(super) fn attach(world: &'static World) {
    switch_to(Some(world));
    if current().is_some() {
        ring_own_bell();
    }
}

/// For when every PE is finalizing, and none can end the job but by an error of its own.
pub(crate) fn detach() {
    switch_to(None);
}

pub(super) fn is_attached() -> bool {
    lock(&ATTACHED).is_some()
}

fn bell_of(world: Option<&'static World>) -> &'static AtomicU32 {
    world.map_or(&LONE_BELL, |world| &record(world, world.node.index).bell)
}

/// Moves the watcher to the other bell without waking it, which every start-up would pay for.
fn switch_to(world: Option<&'static World>) {
    let mut attached = lock(&ATTACHED);
    let (old, new) = (bell_of(*attached), bell_of(world));
    *attached = world;
    BELL.store(ptr::from_ref(new).cast_mut(), SeqCst);
    // A watcher that is not yet asleep sees the change, and looks again.
    let value = old.fetch_add(1, SeqCst).wrapping_add(1);
    if futex::cmp_requeue(old, futex::Flags::empty(), 0, 1, new, value).is_err() {
        ring(old);
    }
}

pub(super) fn current() -> Option<Verdict> {
    if super::is_forked_child() {
        return None;
    }
    if let Some(world) = *lock(&ATTACHED) {
        keep_first(&KNOWN, record(world, 0).verdict.load(SeqCst));
    }
    Verdict::from_word(KNOWN.load(SeqCst))
}

/// Ends the job, unless this node knows of an earlier verdict. Returns whether it is the first.
pub(super) fn give(verdict: Verdict) -> bool {
    let is_first = tell_node(verdict);
    IS_OWN.fetch_or(is_first, SeqCst);
    is_first
}

/// Whether this PE gave it.
pub(super) fn is_own() -> bool {
    IS_OWN.load(SeqCst)
}

fn tell_node(verdict: Verdict) -> bool {
    let attached = lock(&ATTACHED);
    let place = attached.map_or(&KNOWN, |world| &record(world, 0).verdict);
    let is_first = keep_first(place, verdict.to_word());
    match *attached {
        _ if !is_first => {}
        Some(world) => (0..world.node.pes.len()).for_each(|index| ring(&record(world, index).bell)),
        None => ring(&LONE_BELL),
    }
    is_first
}

fn keep_first(place: &AtomicU64, word: u64) -> bool {
    word != 0 && place.compare_exchange(0, word, SeqCst, SeqCst).is_ok()
}

/// Tells the PEs of other nodes that are a power of two after this one. Every PE does so, and so the
/// news gets round those that cannot be reached. Returns when it has been done, by whichever thread.
pub(super) fn pass_on() {
    static ONCE: Once = Once::new();
    let attached = *lock(&ATTACHED);
    let (Some(verdict), Some(world)) = (current(), attached) else {
        return;
    };
    ONCE.call_once(|| {
        let _ignored = Ignored::begin();
        let distances = (0..world.n_pes.next_power_of_two().ilog2()).map(|round| 1 << round);
        let peers = distances.map(|distance| (world.pe + distance) % world.n_pes);
        let mut peers = peers
            .filter(|&pe| world.node.index_of(pe).is_none())
            .peekable();
        if peers.peek().is_some()
            && let Ok(channel) = world
                .components
                .transport()
                .open_channel(Sharing::Serialized)
        {
            let message = [PREFIX, &verdict.to_word().to_le_bytes()].concat();
            // The PE that gave the verdict reports it if any does not hear.
            peers.for_each(|pe| drop(channel.request(pe, &message)));
        }
    });
}

/// Answers a request from another node, if it carries a verdict.
pub(crate) fn serve(message: &[u8]) -> Option<Vec<u8>> {
    let word = u64::from_le_bytes(message.strip_prefix(PREFIX)?.try_into().ok()?);
    tell_node(Verdict::from_word(word)?);
    Some(Vec::new())
}

fn ring(bell: &AtomicU32) {
    bell.fetch_add(1, SeqCst);
    let _ = futex::wake(bell, futex::Flags::empty(), 1);
}

pub(super) fn ring_own_bell() {
    let attached = lock(&ATTACHED);
    ring(bell_of(*attached));
}

/// For a signal handler. It misses a watcher that is not yet asleep, and may set `errno`.
pub(super) fn wake_watcher() {
    // SAFETY: only the kernel uses the address, and fails if it is no longer mapped.
    unsafe { libc::syscall(libc::SYS_futex, BELL.load(SeqCst), libc::FUTEX_WAKE, 1) };
}

/// Sleeps until the bell rings, unless `has_work`.
pub(super) fn sleep_unless(has_work: impl FnOnce() -> bool, limit: Option<Duration>) {
    let (bell, seen) = {
        let attached = lock(&ATTACHED);
        let bell = bell_of(*attached);
        (bell.as_ptr(), bell.load(SeqCst))
    };
    let limit = limit.map(|limit| libc::timespec {
        tv_sec: limit.as_secs() as _,
        tv_nsec: limit.subsec_nanos().into(),
    });
    if !has_work() {
        let limit = limit.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: only the kernel uses the address, and fails if it is no longer mapped.
        unsafe { libc::syscall(libc::SYS_futex, bell, libc::FUTEX_WAIT, seen, limit) };
    }
}
