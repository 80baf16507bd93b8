//! The checks of an atomic component.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, fence};

use super::buffer::{Buffer, MARGIN};
use super::host::PES;
use super::job::{Channels, Job, Region, in_parallel};
use super::{Check, Kit, checks, ensure};
use crate::AmoKind::{Add, And, CompareSwap, Fetch, Or, Swap, Xor};
use crate::Sharing::{Concurrent, Serialized};
use crate::{
    Amo, AmoKind, Arena, Atomic, AtomicChannel, Channel, Component, Host, Reach, Remote, Result,
    Sharing, Span, SpanMut, Spml,
};

pub const CHECKS: &[Check<dyn Atomic>] = checks![
    fetch_is_exact,
    post_is_exact,
    fetch_nbi_is_exact,
    quiet_completes_everything,
    fence_orders_operations,
    progress_delivers_posts,
    contention_loses_nothing,
    plain_stores_beside_a_word_survive,
    direct_grant_is_coherent,
    transport_fence_orders_as_claimed,
];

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

fn amo(kind: AmoKind, operand: u64) -> Amo {
    Amo {
        kind,
        operand,
        compare: 0,
    }
}

fn narrow(value: i64, width: usize) -> u64 {
    value as u64 & (u64::MAX >> (64 - 8 * width))
}

fn bytes_of(value: u64, width: usize) -> Vec<u8> {
    let mut bytes = vec![0; width];
    SpanMut::from(&mut bytes[..]).store_word(value);
    bytes
}

fn load(buffer: &Buffer, offset: usize, width: usize) -> Result<u64> {
    buffer.span(offset, width).apply(amo(Fetch, 0))
}

fn atomics(channels: &Channels) -> &dyn AtomicChannel {
    channels.atomics.as_deref().expect("the job has atomics")
}

fn with_job(
    kit: &Kit<dyn Atomic>,
    threads: bool,
    check: impl FnOnce(&Job, &Region) -> Result<()>,
) -> Result<()> {
    let default = Kit::spml::<Copier>();
    let transport = kit.transport.as_deref().unwrap_or(&default);
    Job::run(kit, transport, Some(kit), threads, check)
}

/// Calls `check` for each of the [`WORDS`] of each PE, with the channels of PE 0.
fn each_word(
    kit: &Kit<dyn Atomic>,
    check: impl Fn(Word<'_>, &Channels) -> Result<()>,
) -> Result<()> {
    with_job(kit, false, |job, region| {
        let channels = job.open(0, Serialized)?;
        (0..PES).try_for_each(|pe| Word::each(job, region, pe, |word| check(word, &channels)))
    })
}

#[derive(Clone, Copy)]
struct Word<'a> {
    job: &'a Job,
    region: &'a Region,
    pe: u32,
    offset: usize,
    width: usize,
}

impl<'a> Word<'a> {
    fn each(
        job: &'a Job,
        region: &'a Region,
        pe: u32,
        check: impl Fn(Self) -> Result<()>,
    ) -> Result<()> {
        WORDS.into_iter().try_for_each(|(width, offset)| {
            let word = Self {
                job,
                region,
                pe,
                offset,
                width,
            };
            word.reset(0);
            let place = format!("{width} bytes at offset {offset} of PE {pe}");
            check(word).map_err(|error| error.context(place))
        })
    }

    fn memory(self) -> &'a Buffer {
        self.region.of(self.pe)
    }

    fn seen_by(self, from: u32) -> Remote<'a> {
        self.job
            .remote(from, self.region, self.pe, self.offset, self.width)
    }

    fn reset(self, value: u64) {
        self.memory().guard(self.offset, self.width);
        self.memory()
            .write(self.offset, &bytes_of(value, self.width));
    }

    fn load(self) -> Result<u64> {
        load(self.memory(), self.offset, self.width)
    }

    fn expect(self, value: u64) -> Result<()> {
        let found = self.load()?;
        ensure!(found == value, "the word is {found:#x}, not {value:#x}");
        self.memory()
            .expect_guarded(self.offset, &bytes_of(value, self.width))
    }
}

/// Tries every operation through `perform`, which is given the old value that it should find.
fn is_exact(
    kit: &Kit<dyn Atomic>,
    perform: impl Fn(Word<'_>, &Channels, Amo, u64) -> Result<()>,
) -> Result<()> {
    each_word(kit, |word, channels| {
        for (old, operand) in VALUES {
            let [old, operand] = [old, operand].map(|value| narrow(value, word.width));
            // A comparison must see the word's highest bit too.
            let mismatch = (CompareSwap, old ^ (1 << (8 * word.width - 1)));
            for (kind, compare) in KINDS.map(|kind| (kind, old)).into_iter().chain([mismatch]) {
                let new = match kind {
                    Swap => operand,
                    CompareSwap if compare == old => operand,
                    Fetch | CompareSwap => old,
                    Add => narrow(old.wrapping_add(operand) as i64, word.width),
                    And => old & operand,
                    Or => old | operand,
                    Xor => old ^ operand,
                };
                let amo = Amo {
                    compare,
                    ..amo(kind, operand)
                };
                word.reset(old);
                perform(word, channels, amo, old)
                    .and_then(|()| word.expect(new))
                    .map_err(|error| error.context(format_args!("{amo:x?} on {old:#x}")))?;
            }
        }
        Ok(())
    })
}

fn fetch_is_exact(kit: &Kit<dyn Atomic>) -> Result<()> {
    is_exact(kit, |word, channels, amo, old| {
        let found = atomics(channels).fetch(word.seen_by(0), amo)?;
        ensure!(found == old, "it returned {found:#x}");
        channels.quiet()
    })
}

fn post_is_exact(kit: &Kit<dyn Atomic>) -> Result<()> {
    is_exact(kit, |word, channels, amo, _| {
        atomics(channels).post(word.seen_by(0), amo)?;
        channels.quiet()
    })
}

fn fetch_nbi_is_exact(kit: &Kit<dyn Atomic>) -> Result<()> {
    is_exact(kit, |word, channels, amo, old| {
        let (local, Word { offset, width, .. }) = (word.job.local(0), word);
        local.guard(offset, width);
        // SAFETY: local buffers are freed only after every channel has been quieted.
        unsafe { atomics(channels).fetch_nbi(local.span(offset, width), word.seen_by(0), amo) }?;
        channels.quiet()?;
        let result = local.expect_guarded(offset, &bytes_of(old, width));
        result.map_err(|error| error.context("in the result"))
    })
}

fn expect_distinct(mut fetched: Vec<u64>) -> Result<()> {
    fetched.sort_unstable();
    let repeated = fetched.windows(2).find(|pair| pair[0] == pair[1]);
    ensure!(repeated.is_none(), "two increments found {repeated:?}");
    Ok(())
}

fn quiet_completes_everything(kit: &Kit<dyn Atomic>) -> Result<()> {
    const PAIRS: usize = 300;
    each_word(kit, |word, channels| {
        let (local, width) = (word.job.local(0), word.width);
        local.write(0, &vec![0; PAIRS * width]);
        for n in 0..PAIRS {
            let result = local.span(n * width, width);
            // SAFETY: local buffers are freed only after every channel has been quieted.
            unsafe { atomics(channels).fetch_nbi(result, word.seen_by(0), amo(Add, 1)) }?;
            atomics(channels).post(word.seen_by(0), amo(Add, 1))?;
        }
        channels.quiet()?;
        word.expect(2 * PAIRS as u64)?;
        let fetched = (0..PAIRS).map(|n| load(local, n * width, width));
        expect_distinct(fetched.collect::<Result<_>>()?)
    })
}

fn fence_orders_operations(kit: &Kit<dyn Atomic>) -> Result<()> {
    each_word(kit, |word, channels| {
        (1..=16).try_for_each(|round| {
            for (kind, operand) in [(Swap, round << 8), (Or, 6), (Add, 3), (Xor, 1)] {
                atomics(channels).post(word.seen_by(0), amo(kind, operand))?;
                channels.fence()?;
            }
            channels.quiet()?;
            word.expect((round << 8) + 8)
        })
    })
}

fn progress_delivers_posts(kit: &Kit<dyn Atomic>) -> Result<()> {
    each_word(kit, |word, channels| {
        for (kind, operand, new) in [(Add, 5, 5), (Xor, 3, 6), (Swap, 9, 9)] {
            atomics(channels).post(word.seen_by(0), amo(kind, operand))?;
            word.job.wait(&format!("{kind:?}"), || {
                channels.progress()?;
                Ok(word.load()? == new)
            })?;
        }
        channels.quiet()
    })
}

/// Adds 3 a round, in three ways, among operations that change nothing. Returns what it fetched.
fn increment(word: Word<'_>, from: u32, channels: &Channels) -> Result<Vec<u64>> {
    let (channel, target) = (atomics(channels), word.seen_by(from));
    let mut fetched = Vec::new();
    for round in 0..ROUNDS {
        channel.post(target, amo(Add, 1))?;
        let idle = [amo(Or, 0), amo(Xor, 0), amo(And, narrow(-1, word.width))];
        channel.post(target, idle[round as usize % 3])?;
        let mut found = channel.fetch(target, amo(Add, 1))?;
        fetched.push(found);
        loop {
            let compare = found;
            let swap = amo(CompareSwap, compare + 1);
            found = channel.fetch(target, Amo { compare, ..swap })?;
            if found == compare {
                break fetched.push(found);
            }
        }
    }
    channels.quiet().map(|()| fetched)
}

fn contention_loses_nothing(kit: &Kit<dyn Atomic>) -> Result<()> {
    with_job(kit, true, |job, region| {
        let channels = (0..PES).map(|pe| job.open(pe, Concurrent));
        let channels = channels.collect::<Result<Vec<_>>>()?;
        // Every PE, the owner too, and two threads on the farthest.
        Word::each(job, region, 0, |word| {
            let fetched = in_parallel(PES + 1, |thread| {
                let from = thread.min(PES - 1);
                increment(word, from, &channels[from as usize])
            })?;
            word.expect(u64::from(PES + 1) * 3 * ROUNDS)?;
            expect_distinct(fetched.concat())
        })
    })
}

/// Has the farthest PE increment `word` while `step` runs over and over. Returns the steps taken.
fn race(
    word: Word<'_>,
    channels: &Channels,
    step: impl Fn(u64) -> Result<()> + Sync,
) -> Result<u64> {
    let is_over = AtomicBool::new(false);
    let steps = in_parallel(2, |thread| {
        let mut steps = 0;
        if thread == 0 {
            let target = word.seen_by(PES - 1);
            let mut add = |_| atomics(channels).fetch(target, amo(Add, 1)).map(drop);
            let added = (0..ROUNDS).try_for_each(&mut add);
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

fn plain_stores_beside_a_word_survive(kit: &Kit<dyn Atomic>) -> Result<()> {
    with_job(kit, false, |job, region| {
        let channels = job.open(PES - 1, Serialized)?;
        Word::each(job, region, 0, |word| {
            let beside = word.offset ^ word.width;
            word.memory().write(beside, &[0; 4]);
            race(word, &channels, |step| {
                let found = load(word.memory(), beside, 4)?;
                ensure!(found == step, "its neighbour went from {step} to {found}");
                word.memory().write(beside, &bytes_of(step + 1, 4));
                Ok(())
            })?;
            let found = word.load()?;
            ensure!(found == ROUNDS, "it is {found} after {ROUNDS} increments");
            Ok(())
        })
    })
}

fn direct_grant_is_coherent(kit: &Kit<dyn Atomic>) -> Result<()> {
    with_job(kit, false, |job, region| {
        let mut is_granted = false;
        for neighbour in (0..PES).filter(|&pe| job.share_a_node(pe, 0)) {
            is_granted |= job.atomics[neighbour as usize].grants_direct(0, Arena::HEAP)?;
        }
        if !is_granted {
            return Err(kit.skip("it grants no direct atomics"));
        }
        let channels = job.open(PES - 1, Serialized)?;
        Word::each(job, region, 0, |word| {
            let direct = || word.memory().span(word.offset, word.width);
            let steps = race(word, &channels, |_| direct().apply(amo(Add, 1)).map(drop))?;
            word.expect(ROUNDS + steps)
        })
    })
}

fn transport_fence_orders_as_claimed(kit: &Kit<dyn Atomic>) -> Result<()> {
    with_job(kit, false, |job, region| {
        if !job.atomics[0].ordered_with_transport()? {
            return Err(kit.skip("it claims no order with the transport"));
        }
        let channels = job.open(0, Serialized)?;
        let check = |word: Word<'_>| {
            let target = word.seen_by(0);
            let put = |value| {
                let bytes = bytes_of(value, word.width);
                channels.transport.put(target, bytes[..].into())
            };
            (1..=16).try_for_each(|round| {
                atomics(&channels).post(target, amo(Swap, 0))?;
                channels.fence()?;
                put(round << 8)?;
                channels.fence()?;
                atomics(&channels).post(target, amo(Add, 1))?;
                channels.quiet()?;
                word.expect((round << 8) + 1)
            })
        };
        (0..PES).try_for_each(|pe| Word::each(job, region, pe, check))
    })
}

/// The transport of a component that needs no particular one.
struct Copier;

impl Component for Copier {
    type Params = ();

    fn query((): (), _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self)
    }
}

impl Spml for Copier {
    fn reach(&self) -> Result<Reach> {
        Ok(Reach::Node)
    }

    fn open_channel(&self, _: Sharing) -> Result<Arc<dyn Channel>> {
        Ok(Arc::new(Self))
    }
}

impl Channel for Copier {
    fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        dest.mapped()?.copy_from(source);
        Ok(())
    }

    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        dest.copy_from(source.mapped()?.read_only());
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        fence(SeqCst);
        Ok(())
    }
}
