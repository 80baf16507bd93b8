//! Carries the news of a job's end: on a node through shared memory, and between nodes through the
//! transport if the launcher will not.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use oxshmem_framework::sanitizer::Ignored;
use oxshmem_framework::{Sharing, Spml};
use rustix::thread::futex;

use crate::base::{Result, bail, lock, os};
use crate::job::node::Node;
use crate::job::records::Records;

/// What a PE needs to hear and to tell of the job's end.
pub(crate) struct Attachment {
    pub n_pes: u32,
    pub node: Node,
    pub records: Records,
    pub transport: Arc<dyn Spml>,
    /// Shows the other PEs that this one is exiting without having finalized.
    pub leave: Box<dyn Fn() -> Result<()> + Send + Sync>,
}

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

/// Starts a request that carries a verdict's word. No arena has so large a number.
pub(crate) const SERVICE: u64 = u64::MAX;

static ATTACHED: Mutex<Option<Arc<Attachment>>> = Mutex::new(None);
static KNOWN: AtomicU64 = AtomicU64::new(0);
static IS_OWN: AtomicBool = AtomicBool::new(false);
/// The address of the word that the watcher sleeps on while attached, in the node's memory.
static ALARM: AtomicUsize = AtomicUsize::new(0);
static LONE_ALARM: AtomicU32 = AtomicU32::new(0);

pub(super) fn attach(attachment: Attachment) {
    switch_to(Some(Arc::new(attachment)));
    if current().is_some() {
        raise_own_alarm();
    }
}

/// For when every PE is finalizing, and none can end the job but by an error of its own.
pub(crate) fn detach() {
    switch_to(None);
}

pub(super) fn attachment() -> Option<Arc<Attachment>> {
    lock(&ATTACHED).clone()
}

fn alarm_of(attached: &Option<Arc<Attachment>>) -> &AtomicU32 {
    let own = attached.as_ref().map(|it| &it.records[it.node.rank]);
    own.map_or(&LONE_ALARM, |record| &record.alarm)
}

/// Moves the watcher to the other word without waking it, which every start-up would pay for.
fn switch_to(attachment: Option<Arc<Attachment>>) {
    let mut attached = lock(&ATTACHED);
    let before = std::mem::replace(&mut *attached, attachment);
    let (old, new) = (alarm_of(&before), alarm_of(&attached));
    ALARM.store(new.as_ptr().addr(), SeqCst);
    // A watcher that is not yet asleep sees the change, and looks again.
    let value = old.fetch_add(1, SeqCst).wrapping_add(1);
    if futex::cmp_requeue(old, futex::Flags::empty(), 0, 1, new, value).is_err() {
        raise(old);
    }
}

pub(super) fn current() -> Option<Verdict> {
    if super::is_forked_child() {
        return None;
    }
    if let Some(attached) = &*lock(&ATTACHED) {
        keep_first(&KNOWN, attached.records[0].verdict.load(SeqCst));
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
    let records = attached.as_ref().map(|it| &it.records);
    let is_first = keep_first(
        records.map_or(&KNOWN, |all| &all[0].verdict),
        verdict.to_word(),
    );
    match records {
        _ if !is_first => {}
        Some(records) => records.iter().for_each(|record| raise(&record.alarm)),
        None => raise(&LONE_ALARM),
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
    let (Some(verdict), Some(attached)) = (current(), attachment()) else {
        return;
    };
    ONCE.call_once(|| {
        let (_ignored, Attachment { n_pes, node, .. }) = (Ignored::begin(), &*attached);
        let rounds = 0..n_pes.next_power_of_two().ilog2();
        let peers = rounds.map(|round| (node.pes[node.rank] + (1 << round)) % n_pes);
        let mut peers = peers.filter(|&pe| node.rank_of(pe).is_none()).peekable();
        if peers.peek().is_some()
            && let Ok(channel) = attached.transport.open_channel(Sharing::Serialized)
        {
            let message = [SERVICE, verdict.to_word()].map(u64::to_le_bytes);
            // The PE that gave the verdict reports it if any does not hear.
            peers.for_each(|pe| drop(channel.request(pe, message.as_flattened())));
        }
    });
}

/// Answers a request from another node.
pub(crate) fn serve(request: &[u8]) -> Result<Vec<u8>> {
    let word = request.try_into().map_or(0, u64::from_le_bytes);
    let Some(verdict) = Verdict::from_word(word) else {
        bail!("the request has no verdict");
    };
    tell_node(verdict);
    Ok(Vec::new())
}

fn raise(alarm: &AtomicU32) {
    alarm.fetch_add(1, SeqCst);
    os::futex_wake(alarm.as_ptr().addr());
}

pub(super) fn raise_own_alarm() {
    raise(alarm_of(&lock(&ATTACHED)));
}

/// For a signal handler. It misses a watcher that is not yet asleep, and may set `errno`.
pub(super) fn wake_watcher() {
    os::futex_wake(LONE_ALARM.as_ptr().addr());
    os::futex_wake(ALARM.load(SeqCst));
}

/// Sleeps until the alarm is raised, unless `has_work`.
pub(super) fn sleep_unless(has_work: impl FnOnce() -> bool, limit: Option<Duration>) {
    let look = |alarm: &AtomicU32| (alarm.as_ptr().addr(), alarm.load(SeqCst));
    let (alarm, seen) = look(alarm_of(&lock(&ATTACHED)));
    if !has_work() {
        os::futex_wait(alarm, seen, limit);
    }
}
