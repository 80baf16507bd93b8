//! The checks of a memory kind for devices. They touch its memory only through queues.
//!
//! Drivers refuse a process its own tickets, so only a whole job can show that an import works.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use super::buffer::{self, GUARD, LONGEST, MARGIN, compare, guarded, pattern};
use super::host::{Launcher, PES};
use super::{Check, Kit, checks, ensure};
use crate::{
    Amo, AmoKind, Buffer, Device, DeviceChoice, DeviceClass, Error, ErrorKind, QUEUE_EVENTS, Queue,
    Result, SpanMut, Ticket,
};

pub const CHECKS: &[Check<dyn DeviceClass>] = checks![
    listed_devices_open_and_no_others,
    allocations_are_aligned_and_apart,
    an_impossible_allocation_is_an_error,
    only_device_memory_is_owned,
    adopted_memory_stays_the_programs,
    copies_are_exact_in_every_direction,
    copies_may_run_out_of_pinned_memory,
    zero_and_write_touch_only_their_bytes,
    atomics_agree_with_the_cpus,
    atomics_of_several_threads_lose_nothing,
    events_complete_what_came_before,
    work_is_done_without_a_further_call,
    buffers_and_queues_outlive_their_device,
    tickets_are_short_and_checked,
];

const PAGE: usize = 4096;
const SIZE: usize = LONGEST + 4 * MARGIN;

fn start(kit: &Kit<dyn DeviceClass>) -> Result<Arc<dyn DeviceClass>> {
    let launcher = Launcher::new(kit, PES, false);
    let class = launcher.query(kit, 0, None)?;
    class.start()?;
    launcher.end_start_up();
    Ok(class)
}

fn span(buffer: &Arc<dyn Buffer>, offset: usize, len: usize) -> Result<SpanMut<'_>> {
    let start = std::ptr::with_exposed_provenance_mut(buffer.address()? + offset);
    // SAFETY: the checks stay within their buffers, and give device memory only to its device.
    Ok(unsafe { SpanMut::new(start, len) })
}

fn amo(kind: AmoKind, operand: u64, compare: u64) -> Amo {
    Amo {
        kind,
        operand,
        compare,
    }
}

/// Skips a check of an ability that is optional.
fn optional<T>(kit: &Kit<dyn DeviceClass>, result: Result<T>) -> Result<T> {
    result.map_err(|error| match error.kind() {
        ErrorKind::Unsupported => kit.skip(error),
        _ => error,
    })
}

/// The first device, with a queue and some memory.
struct Bench {
    queue: Arc<dyn Queue>,
    memory: Arc<dyn Buffer>,
    device: Arc<dyn Device>,
}

impl Bench {
    fn new(kit: &Kit<dyn DeviceClass>) -> Result<Self> {
        let kind = start(kit)?;
        let device = kind.open(DeviceChoice::default())?;
        Ok(Self {
            queue: device.open_queue()?,
            memory: device.allocate(SIZE)?,
            device,
        })
    }

    fn span(&self, offset: usize, len: usize) -> Result<SpanMut<'_>> {
        span(&self.memory, offset, len)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let dest = self.span(offset, bytes.len())?;
        // SAFETY: the queue is synchronized before the memory goes.
        unsafe { self.queue.copy(dest, bytes.into()) }?;
        self.queue.synchronize()
    }

    fn read(&self, offset: usize, len: usize) -> Result<Vec<u8>> {
        let (mut found, source) = (vec![0; len], self.span(offset, len)?.read_only());
        // SAFETY: the queue is synchronized before the memory goes.
        unsafe { self.queue.copy((&mut found[..]).into(), source) }?;
        self.queue.synchronize().map(|()| found)
    }

    fn expect(&self, offset: usize, bytes: &[u8], what: &str) -> Result<()> {
        let found = self.read(offset, bytes.len())?;
        compare(&found, bytes, 0).map_err(|error| error.context(what))
    }
}

fn listed_devices_open_and_no_others(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    let kind = start(kit)?;
    let names = kind.devices()?;
    let is_named = !names.is_empty() && names.iter().all(|name| !name.is_empty());
    ensure!(is_named, "its devices are {names:?}");
    let open = |ordinal| {
        kind.open(DeviceChoice {
            ordinal,
            ..DeviceChoice::default()
        })
    };
    let count = names.len() as u32;
    for ordinal in 0..count {
        let found = open(ordinal)?.ordinal()?;
        ensure!(found == ordinal, "device {ordinal} says it is {found}");
    }
    ensure!(open(count).is_err(), "it opened device {count} of {count}");
    Ok(())
}

fn allocations_are_aligned_and_apart(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    let bench = Bench::new(kit)?;
    let mut taken: Vec<(usize, usize, Arc<dyn Buffer>)> = Vec::new();
    for len in [1, 1, 255, 257, PAGE, 3 << 20] {
        let buffer = bench.device.allocate(len)?;
        let start = buffer.address()?;
        let is_aligned = start != 0 && start.is_multiple_of(256);
        ensure!(is_aligned, "{start:#x} is not aligned to 256 bytes");
        let is_apart = taken.iter().all(|it| start >= it.1 || start + len <= it.0);
        ensure!(is_apart, "the buffer at {start:#x} overlaps another");
        taken.push((start, start + len, buffer));
    }
    Ok(())
}

fn an_impossible_allocation_is_an_error(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    let bench = Bench::new(kit)?;
    let is_refused = bench.device.allocate(1 << 50).is_err();
    ensure!(is_refused, "it allocated a petabyte");
    bench.write(0, pattern(0, PAGE))?;
    bench.expect(0, pattern(0, PAGE), "after a failed allocation")
}

fn only_device_memory_is_owned(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    let bench = Bench::new(kit)?;
    let (start, pinned) = (bench.memory.address()?, bench.device.allocate_pinned(PAGE)?);
    for (address, expected, what) in [
        (start, true, "the first byte of a buffer"),
        (start + SIZE - 1, true, "the last byte of a buffer"),
        (pinned.address()?, false, "pinned memory"),
        (pattern(0, 1).as_ptr().addr(), false, "host memory"),
        (PAGE, false, "an unmapped address"),
    ] {
        let found = bench.device.owns(address)?;
        ensure!(found == expected, "`owns` is {found} for {what}");
    }
    Ok(())
}

fn adopted_memory_stays_the_programs(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    let bench = Bench::new(kit)?;
    bench.write(0, pattern(0, 2 * PAGE))?;
    // SAFETY: each buffer is dropped at once.
    let adopt = |memory| unsafe { bench.device.adopt(memory) };
    let address = adopt(bench.span(272, PAGE)?)?.address()?;
    let is_in_place = address == bench.memory.address()? + 272;
    ensure!(is_in_place, "adopting moved the memory");
    bench.expect(0, pattern(0, 2 * PAGE), "after the adopter has gone")?;
    let host = buffer::Buffer::new(PAGE);
    let is_refused = |memory| adopt(memory).is_err();
    ensure!(is_refused(host.whole()), "it adopted host memory");
    let too_long = bench.span(0, 1 << 40)?;
    ensure!(is_refused(too_long), "it adopted more than was allocated");
    Ok(())
}

fn copies_are_exact_in_every_direction(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    let bench = Bench::new(kit)?;
    let pinned = bench.device.allocate_pinned(SIZE)?;
    let other = bench.device.allocate(SIZE)?;
    for len in [1, 3, 8, 63, PAGE + 1, LONGEST] {
        for skew in [0, 1, 5] {
            let bytes = pattern(len + skew, len);
            bench.write(skew, &vec![GUARD; len + 2 * MARGIN])?;
            // Each step reads what the one before wrote, and nothing waits between them.
            let mut source = bytes.into();
            for dest in [
                span(&other, 2 * skew, len)?,
                span(&pinned, skew, len)?,
                span(&other, 0, len)?,
                bench.span(MARGIN + skew, len)?,
            ] {
                // SAFETY: the queue is synchronized before the memory goes.
                unsafe { bench.queue.copy(dest, source) }?;
                source = dest.read_only();
            }
            bench.expect(skew, &guarded(bytes), &format!("copying {len} bytes"))?;
        }
    }
    Ok(())
}

fn copies_may_run_out_of_pinned_memory(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    const PART: usize = 64 << 10;
    let bench = Bench::new(kit)?;
    let room = buffer::Buffer::new(5 * PART);
    let start = room.whole().as_ptr().align_offset(PART);
    // SAFETY: the buffers are dropped before `room` is.
    let pin = |offset| unsafe { bench.device.pin(room.span(offset, PART)) };
    let _pinned = (optional(kit, pin(start))?, pin(start + PART)?);
    let (host, bytes) = (room.span(start + 1, 3 * PART), pattern(1, 3 * PART));
    host.copy_from(bytes.into());
    let memory = bench.span(0, host.len())?;
    // SAFETY: the queue is synchronized before the memory goes.
    unsafe { bench.queue.copy(memory, host.read_only()) }?;
    bench.expect(0, bytes, "copying in")?;
    bench.write(0, pattern(2, host.len()))?;
    // SAFETY: the queue is synchronized before the memory goes.
    unsafe { bench.queue.copy(host, memory.read_only()) }?;
    bench.queue.synchronize()?;
    room.expect(start + 1, pattern(2, host.len()))?;

    // A driver may take another way for a short one.
    let short = room.span(start + 2 * PART - 100, 301);
    short.copy_from(pattern(3, short.len()).into());
    let memory = bench.span(0, short.len())?;
    // SAFETY: the queue is synchronized before the memory goes.
    unsafe { bench.queue.copy(memory, short.read_only()) }?;
    bench.expect(0, pattern(3, short.len()), "a short copy")
}

fn zero_and_write_touch_only_their_bytes(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    let bench = Bench::new(kit)?;
    for len in [1, 7, PAGE + 3] {
        bench.write(1, &guarded(pattern(0, len)))?;
        // SAFETY: the queue is synchronized before the memory goes.
        unsafe { bench.queue.zero(bench.span(1 + MARGIN, len)?) }?;
        bench.expect(1, &guarded(&vec![0; len]), "after `zero`")?;
    }
    for (width, value) in [(4, 0x8102_0304), (8, 0x8102_0304_0506_0708)] {
        let mut expected = vec![0; width];
        SpanMut::from(&mut expected[..]).store_word(value);
        bench.write(width, &guarded(pattern(0, width)))?;
        // SAFETY: the queue is synchronized before the memory goes.
        unsafe { bench.queue.write(bench.span(width + MARGIN, width)?, value) }?;
        bench.expect(width, &guarded(&expected), "after `write`")?;
    }
    Ok(())
}

fn atomics_agree_with_the_cpus(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    use AmoKind::*;
    let (bench, model) = (Bench::new(kit)?, buffer::Buffer::new(PAGE));
    for (width, mask) in [(4, u32::MAX.into()), (8, u64::MAX)] {
        model.write(0, pattern(200, PAGE));
        bench.write(0, pattern(200, PAGE))?;
        let (word, twin) = (bench.span(width, width)?, model.span(width, width));
        let mut operand = 0xFEDC_BA98_F654_3210_u64;
        let kinds = [Fetch, Add, Swap, And, Or, Xor, CompareSwap, CompareSwap];
        for (round, kind) in kinds.repeat(2).into_iter().enumerate() {
            operand = operand.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(7);
            let is_to_miss = round as u64 % 2;
            let compare = twin.apply(amo(Fetch, 0, 0))? ^ (is_to_miss << (8 * width - 1));
            let amo = amo(kind, operand & mask, compare);
            let expected = twin.apply(amo)?;
            if round < kinds.len() {
                let found = optional(kit, bench.queue.fetch(word, amo))?;
                ensure!(found == expected, "{amo:?} gave {found}, not {expected}");
            } else {
                // SAFETY: the queue is synchronized before the memory goes.
                unsafe { bench.queue.post(word, amo) }?;
            }
            bench.expect(0, &model.read(0, 3 * width), &format!("after {amo:?}"))?;
        }
    }
    Ok(())
}

fn atomics_of_several_threads_lose_nothing(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    const THREADS: u64 = 4;
    const ADDS: u64 = 200;
    let bench = Bench::new(kit)?;
    bench.write(0, &[0; 8])?;
    let count = || {
        let (queue, word) = (bench.device.open_queue()?, bench.span(0, 8)?);
        let add = |_| optional(kit, queue.fetch(word, amo(AmoKind::Add, 1, 0)));
        (0..ADDS).map(add).sum::<Result<u64>>()
    };
    let sum = thread::scope(|scope| {
        let threads = Vec::from_iter((0..THREADS).map(|_| scope.spawn(count)));
        let join =
            |it: thread::ScopedJoinHandle<_>| it.join().map_err(|it| Error::panicked(&*it))?;
        threads.into_iter().map(join).sum::<Result<u64>>()
    })?;
    let expected: u64 = (0..THREADS * ADDS).sum();
    ensure!(
        sum == expected,
        "the old values sum to {sum}, not {expected}"
    );
    bench.expect(0, &(THREADS * ADDS).to_ne_bytes(), "the counter")
}

fn events_complete_what_came_before(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    let bench = Bench::new(kit)?;
    let pinned = bench.device.allocate_pinned(SIZE)?;
    let place = |event| span(&pinned, event as usize * PAGE, PAGE);
    bench.queue.wait_for(0)?;
    for round in 0..3 {
        let bytes = |event| pattern(round * 16 + event as usize, PAGE);
        for event in 0..QUEUE_EVENTS {
            let memory = bench.span(0, PAGE)?;
            // SAFETY: the queue is synchronized before the memory goes.
            unsafe { bench.queue.copy(memory, bytes(event).into()) }?;
            // SAFETY: the queue is synchronized before the memory goes.
            unsafe { bench.queue.copy(place(event)?, memory.read_only()) }?;
            bench.queue.record(event)?;
        }
        for event in 0..QUEUE_EVENTS {
            bench.queue.wait_for(event)?;
            compare(&place(event)?.read_only().to_vec(), bytes(event), 0)?;
        }
    }
    bench.queue.synchronize()
}

fn work_is_done_without_a_further_call(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    let bench = Bench::new(kit)?;
    let other = bench.device.open_queue()?;
    bench.write(0, &[0; 8])?;
    // SAFETY: the queue is synchronized before the memory goes.
    unsafe { other.write(bench.span(0, 8)?, 7) }?;
    let deadline = Instant::now() + kit.patience;
    while bench.read(0, 8)? != 7_u64.to_ne_bytes() {
        ensure!(Instant::now() < deadline, "another queue never saw a write");
    }
    other.synchronize()
}

fn buffers_and_queues_outlive_their_device(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    let Bench { queue, memory, .. } = Bench::new(kit)?;
    let (word, mut found) = (span(&memory, 0, 8)?, [0; 8]);
    // SAFETY: the queue is synchronized before the memory goes.
    unsafe { queue.write(word, 42) }?;
    // SAFETY: the queue is synchronized before the memory goes.
    unsafe { queue.copy((&mut found[..]).into(), word.read_only()) }?;
    queue.synchronize()?;
    compare(&found, &42_u64.to_ne_bytes(), 0)
}

fn tickets_are_short_and_checked(kit: &Kit<dyn DeviceClass>) -> Result<()> {
    let bench = Bench::new(kit)?;
    let segment = bench.device.allocate_symmetric(SIZE)?;
    let len = optional(kit, segment.export())?.bytes.len();
    ensure!(len <= 256, "a ticket has {len} bytes");
    for len in [0, 7, 256] {
        let junk = Ticket {
            bytes: pattern(0, len).to_vec(),
            descriptor: None,
        };
        let is_refused = bench.device.import(junk).is_err();
        ensure!(is_refused, "it imported {len} bytes of junk");
    }
    Ok(())
}
