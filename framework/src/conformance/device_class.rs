//! The checks of a class of devices. They touch its memory only through queues.
//!
//! Drivers refuse a process its own tickets, so only a whole job can show that an import works.

use std::sync::Arc;

use super::host::{Launcher, PES};
use super::job::in_parallel;
use super::memory::{GUARD, LONGEST, MARGIN, Memory, PAGE, compare, guarded, pattern, word};
use super::{Check, Kit, checks};
use crate::error::ensure;
use crate::*;

pub const CHECKS: &[Check<dyn DeviceClass>] = checks! {
    on_first_device:
        listed_devices_open_and_no_others, allocations_are_aligned_and_apart,
        an_impossible_allocation_is_an_error, only_device_memory_is_owned,
        adopted_memory_stays_the_programs, copies_are_exact_in_every_direction,
        copies_may_run_out_of_pinned_memory, zero_and_write_touch_only_their_bytes,
        atomics_agree_with_the_cpus, atomics_of_several_threads_lose_nothing,
        events_complete_what_came_before, work_is_done_without_a_further_call,
        buffers_and_queues_outlive_their_device, tickets_are_short_and_checked,
        a_reservation_grows_in_place;
};

const SIZE: usize = LONGEST + 4 * MARGIN;

fn memory_of(buffer: Arc<dyn Buffer>) -> Result<Memory<Arc<dyn Buffer>>> {
    // SAFETY: the checks give it only buffers of this size.
    Ok(unsafe { Memory::at(buffer.address()?, SIZE, buffer) })
}

/// A device, with a queue and some memory.
struct Bench {
    queue: Arc<dyn Queue>,
    memory: Memory<Arc<dyn Buffer>>,
    device: Arc<dyn Device>,
    class: Arc<dyn DeviceClass>,
    launcher: Arc<Launcher>,
}

fn on_first_device(kit: &Kit<dyn DeviceClass>, check: fn(Bench) -> Result<()>) -> Result<()> {
    let launcher = Launcher::new(kit, PES, false);
    let [class] = launcher.start(kit, |class| class.start())?;
    let device = class.open(DeviceChoice::default())?;
    check(Bench {
        queue: device.open_queue()?,
        memory: memory_of(device.allocate(SIZE)?)?,
        device,
        class,
        launcher,
    })
}

impl Bench {
    fn span(&self, offset: usize, len: usize) -> SpanMut<'_> {
        self.memory.span(offset, len)
    }

    /// Starts each copy, with no wait between them, and then completes them all.
    fn copy(&self, copies: &[(SpanMut<'_>, Span<'_>)]) -> Result<()> {
        // SAFETY: the queue is synchronized before the borrows end.
        let started = (copies.iter()).try_for_each(|it| unsafe { self.queue.copy(it.0, it.1) });
        started.and(self.queue.synchronize())
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.copy(&[(self.span(offset, bytes.len()), bytes.into())])
    }

    fn expect_in(&self, memory: SpanMut<'_>, bytes: &[u8], what: &str) -> Result<()> {
        let mut found = vec![0; memory.len()];
        self.copy(&[((&mut found[..]).into(), memory.read_only())])?;
        compare(&found, bytes, 0).map_err(|error| error.context(what))
    }

    fn expect(&self, offset: usize, bytes: &[u8], what: &str) -> Result<()> {
        self.expect_in(self.span(offset, bytes.len()), bytes, what)
    }
}

fn listed_devices_open_and_no_others(Bench { class, .. }: Bench) -> Result<()> {
    let names = class.devices()?;
    let is_named = !names.is_empty() && names.iter().all(|name| !name.is_empty());
    ensure!(is_named, "its devices are {names:?}");
    let (count, first) = (names.len() as u32, DeviceChoice::default());
    let open = |ordinal| class.open(DeviceChoice { ordinal, ..first });
    for ordinal in 0..count {
        let found = open(ordinal)?.ordinal()?;
        ensure!(found == ordinal, "device {ordinal} says it is {found}");
    }
    ensure!(open(count).is_err(), "it opened device {count} of {count}");
    Ok(())
}

fn allocations_are_aligned_and_apart(Bench { device, .. }: Bench) -> Result<()> {
    let mut taken: Vec<(usize, usize, Arc<dyn Buffer>)> = Vec::new();
    for len in [1, 1, 255, 257, PAGE, 3 << 20] {
        for buffer in [device.allocate(len)?, device.allocate_symmetric(len)?] {
            let start = buffer.address()?;
            let is_aligned = start != 0 && start.is_multiple_of(256);
            ensure!(is_aligned, "{start:#x} is not aligned to 256 bytes");
            let is_apart = taken.iter().all(|it| start >= it.1 || start + len <= it.0);
            ensure!(is_apart, "the buffer at {start:#x} overlaps another");
            taken.push((start, start + len, buffer));
        }
    }
    Ok(())
}

fn an_impossible_allocation_is_an_error(bench: Bench) -> Result<()> {
    let is_refused = bench.device.allocate(1 << 50).is_err();
    ensure!(is_refused, "it allocated a petabyte");
    bench.write(0, pattern(0, PAGE))?;
    bench.expect(0, pattern(0, PAGE), "after a failed allocation")
}

fn only_device_memory_is_owned(Bench { device, memory, .. }: Bench) -> Result<()> {
    let (pinned, symmetric) = (device.allocate_pinned(PAGE)?, device.allocate_symmetric(1)?);
    for (address, expected, what) in [
        (memory.address, true, "the first byte of a buffer"),
        (memory.address + SIZE - 1, true, "the last byte of a buffer"),
        (symmetric.address()?, true, "symmetric memory"),
        (pinned.address()?, false, "pinned memory"),
        (pattern(0, 1).as_ptr().addr(), false, "host memory"),
        (PAGE, false, "an unmapped address"),
    ] {
        let found = device.owns(address)?;
        ensure!(found == expected, "`owns` is {found} for {what}");
    }
    Ok(())
}

fn adopted_memory_stays_the_programs(bench: Bench) -> Result<()> {
    bench.write(0, pattern(0, 2 * PAGE))?;
    // SAFETY: each buffer is dropped at once, and adopting touches no byte.
    let adopt = |first, len| unsafe { bench.device.adopt(SpanMut::new(first, len))?.address() };
    let (inside, host) = (bench.span(272, PAGE).as_ptr(), Memory::new(PAGE));
    ensure!(adopt(inside, PAGE)? == inside.addr(), "the memory moved");
    bench.expect(0, pattern(0, 2 * PAGE), "after the adopter has gone")?;
    let host = host.span(0, PAGE).as_ptr();
    ensure!(adopt(host, PAGE).is_err(), "it adopted host memory");
    ensure!(adopt(inside, 1 << 40).is_err(), "it adopted a terabyte");
    Ok(())
}

fn copies_are_exact_in_every_direction(bench: Bench) -> Result<()> {
    let pinned = memory_of(bench.device.allocate_pinned(SIZE)?)?;
    let other = memory_of(bench.device.allocate_symmetric(SIZE)?)?;
    for len in [1, 3, 8, 63, PAGE + 1, LONGEST] {
        for skew in [0, 1, 5] {
            let (bytes, staged) = (pattern(len + skew, len), pinned.span(skew, len));
            let (first, second) = (other.span(2 * skew, len), other.span(0, len));
            bench.write(skew, &vec![GUARD; len + 2 * MARGIN])?;
            bench.copy(&[
                (first, bytes.into()),
                (staged, first.read_only()),
                (second, staged.read_only()),
                (bench.span(MARGIN + skew, len), second.read_only()),
            ])?;
            bench.expect(skew, &guarded(bytes), &format!("copying {len} bytes"))?;
        }
    }
    Ok(())
}

fn copies_may_run_out_of_pinned_memory(bench: Bench) -> Result<()> {
    const PART: usize = 64 << 10;
    let room = Memory::new(5 * PART);
    let start = room.address.next_multiple_of(PART) - room.address;
    // SAFETY: the buffers are dropped before `room` is.
    let pin = |offset| unsafe { bench.device.pin(room.span(offset, PART)) };
    let _pinned = (bench.launcher.optional(pin(start))?, pin(start + PART)?);
    // A driver may take another way for a short one.
    for (offset, len) in [(start + 1, 3 * PART), (start + 2 * PART - 100, 301)] {
        let (host, memory) = (room.span(offset, len), bench.span(0, len));
        room.write(offset, pattern(1, len));
        bench.copy(&[(memory, host.read_only())])?;
        bench.expect(0, pattern(1, len), &format!("copying {len} bytes in"))?;
        bench.copy(&[(memory, pattern(2, len).into()), (host, memory.read_only())])?;
        room.expect(offset, pattern(2, len), &format!("copying {len} bytes out"))?;
    }
    Ok(())
}

fn zero_and_write_touch_only_their_bytes(bench: Bench) -> Result<()> {
    for len in [1, 7, PAGE + 3] {
        bench.write(1, &guarded(pattern(0, len)))?;
        // SAFETY: the bench drops its queue before its memory.
        unsafe { bench.queue.zero(bench.span(1 + MARGIN, len)) }?;
        bench.expect(1, &guarded(&vec![0; len]), "after `zero`")?;
    }
    for (width, value) in [(4, 0x8102_0304), (8, 0x8102_0304_0506_0708)] {
        bench.write(width, &guarded(pattern(0, width)))?;
        // SAFETY: as above.
        unsafe { bench.queue.write(bench.span(width + MARGIN, width), value) }?;
        bench.expect(width, &guarded(&word(value, width)), "after `write`")?;
    }
    Ok(())
}

fn atomics_agree_with_the_cpus(bench: Bench) -> Result<()> {
    use AmoKind::*;
    let model = Memory::new(PAGE);
    for (width, mask) in [(4, u32::MAX.into()), (8, u64::MAX)] {
        model.write(0, pattern(200, PAGE));
        bench.write(0, pattern(200, PAGE))?;
        let (word, twin) = (bench.span(width, width), model.span(width, width));
        let mut operand = 0xFEDC_BA98_F654_3210_u64;
        let kinds = [Fetch, Add, Swap, And, Or, Xor, CompareSwap, CompareSwap];
        for (round, kind) in kinds.repeat(2).into_iter().enumerate() {
            operand = operand.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(7);
            let is_to_miss = round as u64 % 2;
            let compare = model.load(width, width)? ^ (is_to_miss << (8 * width - 1));
            let amo = Amo::new(kind, operand & mask).comparing(compare);
            let expected = twin.apply(amo)?;
            if round < kinds.len() {
                let found = bench.launcher.optional(bench.queue.fetch(word, amo))?;
                ensure!(found == expected, "{amo:?} gave {found}, not {expected}");
            } else {
                // SAFETY: the bench drops its queue before its memory.
                unsafe { bench.queue.post(word, amo) }?;
            }
            bench.expect(0, &model.read(0, 3 * width), &format!("after {amo:?}"))?;
        }
    }
    Ok(())
}

fn atomics_of_several_threads_lose_nothing(bench: Bench) -> Result<()> {
    const THREADS: u32 = 4;
    const ADDS: u32 = 200;
    bench.write(0, &[0; 8])?;
    let sums = in_parallel(THREADS, |_| {
        let (queue, add) = (bench.device.open_queue()?, Amo::new(AmoKind::Add, 1));
        let add = |_| bench.launcher.optional(queue.fetch(bench.span(0, 8), add));
        (0..ADDS).map(add).sum::<Result<u64>>()
    })?;
    let count = u64::from(THREADS * ADDS);
    let (sum, right): (u64, u64) = (sums.iter().sum(), (0..count).sum());
    ensure!(sum == right, "the old values sum to {sum}, not {right}");
    bench.expect(0, &word(count, 8), "the counter")
}

fn events_complete_what_came_before(bench: Bench) -> Result<()> {
    let pinned = memory_of(bench.device.allocate_pinned(SIZE)?)?;
    let (queue, memory) = (&bench.queue, bench.span(0, PAGE));
    queue.wait_for(0)?;
    for round in 0..3 {
        let events = (0..QUEUE_EVENTS).map(|event| (event, event as usize * PAGE));
        let bytes = |event| pattern(round * 16 + event as usize, PAGE);
        for (event, offset) in events.clone() {
            // SAFETY: the source is a constant, and the event is waited for before the rest goes.
            unsafe {
                queue.copy(memory, bytes(event).into())?;
                queue.copy(pinned.span(offset, PAGE), memory.read_only())?;
            }
            queue.record(event)?;
        }
        for (event, offset) in events {
            queue.wait_for(event)?;
            pinned.expect(offset, bytes(event), "after its event")?;
        }
    }
    queue.synchronize()
}

fn work_is_done_without_a_further_call(bench: Bench) -> Result<()> {
    let other = bench.device.open_queue()?;
    bench.write(0, &[0; 8])?;
    // SAFETY: the queue is dropped before the memory is.
    unsafe { other.write(bench.span(0, 8), 7) }?;
    let is_seen = || Ok(bench.expect(0, &word(7, 8), "").is_ok());
    bench.launcher.wait("another queue's write", is_seen)?;
    other.synchronize()
}

fn buffers_and_queues_outlive_their_device(bench: Bench) -> Result<()> {
    let (Bench { queue, memory, .. }, found) = ({ bench }, Memory::new(8));
    // SAFETY: the queue is synchronized before the memory goes.
    unsafe {
        queue.write(memory.span(0, 8), 42)?;
        queue.copy(found.span(0, 8), memory.span(0, 8).read_only())?;
    }
    queue.synchronize()?;
    found.expect(0, &word(42, 8), "what was written")
}

/// Fails unless `exported` is short, and `import` refuses junk.
fn check_tickets(exported: Ticket, import: impl Fn(Ticket) -> Result<()>) -> Result<()> {
    let len = exported.bytes.len();
    ensure!(len <= 256, "a ticket has {len} bytes");
    for len in [0, 7, 256] {
        let (bytes, descriptor) = (pattern(0, len).to_vec(), None);
        let is_refused = import(Ticket { bytes, descriptor }).is_err();
        ensure!(is_refused, "it imported {len} bytes of junk");
    }
    Ok(())
}

fn tickets_are_short_and_checked(bench: Bench) -> Result<()> {
    let buffer = bench.device.allocate_symmetric(SIZE)?;
    let ticket = bench.launcher.optional(buffer.export())?;
    check_tickets(ticket, |junk| bench.device.import(junk).map(drop))
}

fn a_reservation_grows_in_place(bench: Bench) -> Result<()> {
    // More than a device is likely to have, and no multiple of any granularity.
    const RESERVED: usize = (64 << 30) + 1;
    let range = bench.launcher.optional(bench.device.reserve(RESERVED))?;
    let (address, piece) = (range.address()?, range.granularity()?);
    let last = RESERVED.next_multiple_of(piece) - piece;
    // SAFETY: the reservation is that long, and only committed pieces are used.
    let memory = unsafe { Memory::at(address, last + piece, ()) };
    // The first lies across two pieces.
    let spans = [piece - 100, 2 * piece, last].map(|offset| memory.span(offset, 200));
    range.commit(piece, 2 * piece)?;
    bench.copy(&[(spans[1], pattern(1, 200).into())])?;
    for (offset, n) in [(0, 0), (last, 2)] {
        range.commit(offset, piece)?;
        bench.copy(&[(spans[n], pattern(n, 200).into())])?;
    }
    for offset in [2 * piece, last + piece] {
        let is_refused = range.commit(offset, piece).is_err();
        ensure!(is_refused, "it committed over a piece, or past the end");
    }
    for (n, span) in spans.into_iter().enumerate() {
        let is_owned = bench.device.owns(span.as_ptr().addr())?;
        ensure!(is_owned, "a piece is not owned");
        bench.expect_in(span, pattern(n, 200), "after growth")?;
    }
    // SAFETY: the queue has been synchronized.
    unsafe { range.release(0) }?;
    bench.expect_in(spans[1], pattern(1, 200), "after another piece has gone")?;
    range.commit(0, piece)?;
    ensure!(range.address()? == address, "the reservation moved");
    match range.export(0) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(()),
        ticket => check_tickets(ticket?, |junk| range.import(3 * piece, piece, junk)),
    }
}
