//! The checks of an atomic component.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, fence};

use super::host::PES;
use super::job::{Channels, Job, Place, in_parallel};
use super::memory::{GUARD, MARGIN, word as bytes_of};
use super::{Check, Kit, checks};
use crate::AmoKind::{Add, And, CompareSwap, Fetch, Or, Swap, Xor};
use crate::Sharing::{Concurrent, Serialized};
use crate::error::ensure;
use crate::{Amo, AmoKind, Arena, Atomic, Channel, Component, Host, Reach, Result, Sharing, Spml};

pub const CHECKS: &[Check<dyn Atomic>] = checks! {
    from_first_pe:
        fetch_is_exact, post_is_exact, fetch_nbi_is_exact, quiet_completes_everything,
        fence_orders_operations, progress_delivers_posts, transport_fence_orders_as_claimed;
    from_farthest_pe:
        plain_stores_beside_a_word_survive, direct_grant_is_coherent, signals_are_atomic_with_it;
    from_every_pe: contention_loses_nothing;
};

const KINDS: [AmoKind; 7] = [Fetch, Swap, CompareSwap, Add, And, Or, Xor];
/// Widths and offsets: both halves of an 8-byte word are tried.
const WORDS: [(usize, usize); 3] = [(8, MARGIN), (4, MARGIN), (4, MARGIN + 4)];
/// Old values and operands, with carries out of either width.
const VALUES: [(i64, i64); 4] = [
    (5, -7),
    (-1, 1),
    (-3, -0x7FFF_FFFF),
    (0x1234_5678_9ABC_DEF0, 0x0FF0_F00F_8000_0FF1),
];
const ROUNDS: u64 = 150;
const ONE_MORE: Amo = Amo::new(Add, 1);

type OfWord<C> = fn(Place<'_>, &C) -> Result<()>;

/// Calls `check` for each of the [`WORDS`] of the first `pes` PEs, with what `open` gives.
fn each_word<C>(
    kit: &Kit<dyn Atomic>,
    (pes, threads): (u32, bool),
    open: fn(&Job) -> Result<C>,
    check: OfWord<C>,
) -> Result<()> {
    let default = Kit::spml::<Mapped>();
    let transport = kit.transport.as_deref().unwrap_or(&default);
    Job::run(kit, transport, Some(kit), threads, |job| {
        let channels = open(job)?;
        let words = |pe| WORDS.map(|(width, offset)| job.place(pe, offset, width));
        (0..pes).flat_map(words).try_for_each(|word| {
            reset(word, 0);
            check(word, &channels).map_err(|error| error.context(word))
        })
    })
}

fn from_first_pe(kit: &Kit<dyn Atomic>, check: OfWord<Channels>) -> Result<()> {
    each_word(kit, (PES, false), |job| job.open(0, Serialized), check)
}

fn from_farthest_pe(kit: &Kit<dyn Atomic>, check: OfWord<Channels>) -> Result<()> {
    each_word(kit, (1, false), |job| job.open(PES - 1, Serialized), check)
}

fn from_every_pe(kit: &Kit<dyn Atomic>, check: OfWord<[Channels; PES as usize]>) -> Result<()> {
    let open = |job: &Job| {
        let open = |pe| job.open(pe, Concurrent);
        Ok([open(0)?, open(1)?, open(2)?])
    };
    each_word(kit, (1, true), open, check)
}

fn narrow(value: i64, width: usize) -> u64 {
    value as u64 & (u64::MAX >> (64 - 8 * width))
}

fn reset(word: Place<'_>, value: u64) {
    word.fill(&bytes_of(value, word.len), GUARD);
}

fn expect(word: Place<'_>, value: u64) -> Result<()> {
    let found = word.load()?;
    ensure!(found == value, "the word is {found:#x}, not {value:#x}");
    word.expect(&bytes_of(value, word.len))
}

/// Tries every operation through `perform`, which is given the old value that it should find.
fn is_exact(word: Place<'_>, perform: impl Fn(Amo, u64) -> Result<()>) -> Result<()> {
    for (old, operand) in VALUES {
        let [old, operand] = [old, operand].map(|value| narrow(value, word.len));
        // A comparison must see the word's highest bit too.
        let mismatch = (CompareSwap, old ^ (1 << (8 * word.len - 1)));
        for (kind, compare) in KINDS.map(|kind| (kind, old)).into_iter().chain([mismatch]) {
            let new = match kind {
                Swap => operand,
                CompareSwap if compare == old => operand,
                Fetch | CompareSwap => old,
                Add => narrow(old.wrapping_add(operand) as i64, word.len),
                And => old & operand,
                Or => old | operand,
                Xor => old ^ operand,
            };
            let amo = Amo::new(kind, operand).comparing(compare);
            reset(word, old);
            let performed = perform(amo, old).and_then(|()| expect(word, new));
            performed.map_err(|error| error.context(format_args!("{amo:x?} on {old:#x}")))?;
        }
    }
    Ok(())
}

fn fetch_is_exact(word: Place<'_>, channels: &Channels) -> Result<()> {
    is_exact(word, |amo, old| {
        let found = channels.atomics().fetch(word.seen_by(0), amo)?;
        ensure!(found == old, "it returned {found:#x}");
        channels.quiet()
    })
}

fn post_is_exact(word: Place<'_>, channels: &Channels) -> Result<()> {
    is_exact(word, |amo, _| {
        channels.atomics().post(word.seen_by(0), amo)?;
        channels.quiet()
    })
}

fn fetch_into(result: Place<'_>, word: Place<'_>, amo: Amo, channels: &Channels) -> Result<()> {
    let (result, target) = (result.span(), word.seen_by(0));
    // SAFETY: local buffers are freed only after every channel has been quieted.
    unsafe { channels.atomics().fetch_nbi(result, target, amo) }
}

fn fetch_nbi_is_exact(word: Place<'_>, channels: &Channels) -> Result<()> {
    let result = word.local(0, word.offset);
    is_exact(word, |amo, old| {
        result.guard();
        fetch_into(result, word, amo, channels)?;
        channels.quiet()?;
        expect(result, old).map_err(|error| error.context("in the result"))
    })
}

fn expect_distinct(mut fetched: Vec<u64>) -> Result<()> {
    fetched.sort_unstable();
    let repeated = fetched.windows(2).find(|pair| pair[0] == pair[1]);
    ensure!(repeated.is_none(), "two increments found {repeated:?}");
    Ok(())
}

fn quiet_completes_everything(word: Place<'_>, channels: &Channels) -> Result<()> {
    const PAIRS: usize = 300;
    let results = (0..PAIRS).map(|n| word.local(0, n * word.len));
    results.clone().for_each(|it| it.span().store_word(0));
    for result in results.clone() {
        fetch_into(result, word, ONE_MORE, channels)?;
        channels.atomics().post(word.seen_by(0), ONE_MORE)?;
    }
    channels.quiet()?;
    expect(word, 2 * PAIRS as u64)?;
    expect_distinct(results.map(Place::load).collect::<Result<_>>()?)
}

fn fence_orders_operations(word: Place<'_>, channels: &Channels) -> Result<()> {
    let (atomics, target) = (channels.atomics(), word.seen_by(0));
    (1..=16).try_for_each(|round| {
        for (kind, operand) in [(Swap, round << 8), (Or, 6), (Add, 3), (Xor, 1)] {
            atomics.post(target, Amo::new(kind, operand))?;
            channels.fence()?;
        }
        channels.quiet()?;
        expect(word, (round << 8) + 8)
    })
}

fn progress_delivers_posts(word: Place<'_>, channels: &Channels) -> Result<()> {
    let (atomics, target) = (channels.atomics(), word.seen_by(0));
    for (kind, operand, new) in [(Add, 5, 5), (Xor, 3, 6), (Swap, 9, 9)] {
        atomics.post(target, Amo::new(kind, operand))?;
        word.job.launcher.wait(&format!("{kind:?}"), || {
            atomics.progress().and(channels.transport.progress())?;
            Ok(word.load()? == new)
        })?;
    }
    channels.quiet()
}

/// Adds 3 a round, in three ways, among operations that change nothing. Returns what it fetched.
fn increment(word: Place<'_>, from: u32, channels: &Channels) -> Result<Vec<u64>> {
    let (channel, target) = (channels.atomics(), word.seen_by(from));
    let mut fetched = Vec::new();
    for round in 0..ROUNDS {
        channel.post(target, ONE_MORE)?;
        let (kind, operand) = [(Or, 0), (Xor, 0), (And, narrow(-1, word.len))][round as usize % 3];
        channel.post(target, Amo::new(kind, operand))?;
        let mut found = channel.fetch(target, ONE_MORE)?;
        fetched.push(found);
        loop {
            let swap = Amo::new(CompareSwap, found + 1).comparing(found);
            found = channel.fetch(target, swap)?;
            if found == swap.compare {
                break fetched.push(found);
            }
        }
    }
    channels.quiet().map(|()| fetched)
}

/// Every PE, the owner too, and two threads on the farthest.
fn contention_loses_nothing(word: Place<'_>, channels: &[Channels; PES as usize]) -> Result<()> {
    let fetched = in_parallel(PES + 1, |thread| {
        let from = thread.min(PES - 1);
        increment(word, from, &channels[from as usize])
    })?;
    expect(word, u64::from(PES + 1) * 3 * ROUNDS)?;
    expect_distinct(fetched.concat())
}

/// Has the farthest PE increment `word` while `step` runs over and over. Returns the steps taken.
fn race(
    word: Place<'_>,
    channels: &Channels,
    step: impl Fn(u64) -> Result<()> + Sync,
) -> Result<u64> {
    let is_over = AtomicBool::new(false);
    let steps = in_parallel(2, |thread| {
        let mut steps = 0;
        if thread == 0 {
            let add = |_| channels.atomics().fetch(word.seen_by(PES - 1), ONE_MORE);
            let added = (0..ROUNDS).map(add).try_for_each(|old| old.map(drop));
            is_over.store(true, SeqCst);
            added.and_then(|()| channels.quiet())?;
        }
        while !is_over.load(SeqCst) {
            step(steps)?;
            steps += 1;
            // Leaves room for a component that retries until the word stands still.
            std::thread::sleep(std::time::Duration::from_micros(1));
        }
        Ok(steps)
    })?;
    Ok(steps[1])
}

fn plain_stores_beside_a_word_survive(word: Place<'_>, channels: &Channels) -> Result<()> {
    let (memory, beside) = (word.memory(), word.offset ^ word.len);
    memory.write(beside, &[0; 4]);
    race(word, channels, |step| {
        let found = memory.load(beside, 4)?;
        ensure!(found == step, "its neighbour went from {step} to {found}");
        memory.write(beside, &bytes_of(step + 1, 4));
        Ok(())
    })?;
    let found = word.load()?;
    ensure!(found == ROUNDS, "it is {found} after {ROUNDS} increments");
    Ok(())
}

fn direct_grant_is_coherent(word: Place<'_>, channels: &Channels) -> Result<()> {
    let (launcher, mut is_granted) = (&word.job.launcher, false);
    let on_first_node = (0..launcher.n_pes()).filter(|&pe| launcher.node_of(pe) == 0);
    for neighbour in &word.job.atomics[..on_first_node.count()] {
        is_granted |= neighbour.grants_direct(0, Arena::HEAP)?;
    }
    launcher.needs(is_granted, "to grant direct atomics")?;
    let steps = race(word, channels, |_| word.span().apply(ONE_MORE).map(drop))?;
    expect(word, ROUNDS + steps)
}

fn signals_are_atomic_with_it(word: Place<'_>, channels: &Channels) -> Result<()> {
    let job = word.job;
    (job.launcher).needs(job.offers.put_signal, "a transport with put_signal")?;
    let (word, data) = (job.place(0, MARGIN, 8), job.place(0, 4 * MARGIN, 1));
    let other = job.open(1, Serialized)?.transport;
    reset(word, 0);
    let steps = race(word, channels, |_| {
        // SAFETY: the source is a constant.
        unsafe {
            other.put_signal(
                data.seen_by(1),
                b"x"[..].into(),
                true,
                word.seen_by(1),
                ONE_MORE,
            )
        }?;
        other.quiet()
    })?;
    expect(word, ROUNDS + steps)
}

fn transport_fence_orders_as_claimed(word: Place<'_>, channels: &Channels) -> Result<()> {
    let is_claimed = word.job.atomics[0].ordered_with_transport()?;
    (word.job.launcher).needs(is_claimed, "any order with the transport")?;
    let (atomics, target) = (channels.atomics(), word.seen_by(0));
    (1..=16).try_for_each(|round| {
        atomics.post(target, Amo::new(Swap, 0))?;
        channels.fence()?;
        (channels.transport).put(target, bytes_of(round << 8, word.len)[..].into())?;
        channels.fence()?;
        atomics.post(target, ONE_MORE)?;
        channels.quiet()?;
        expect(word, (round << 8) + 1)
    })
}

/// The transport of a component that needs no particular one.
struct Mapped;

impl Component for Mapped {
    type Params = ();

    fn query((): (), _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self)
    }
}

impl Spml for Mapped {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Node)
    }

    fn open_channel(&self, _: Sharing) -> Result<Arc<dyn Channel>> {
        Ok(Arc::new(Self))
    }
}

impl Channel for Mapped {
    fn quiet(&self) -> Result<()> {
        fence(SeqCst);
        Ok(())
    }
}
