//! Collectives among PEs that can load from and store to each other's memory.
//!
//! Small payloads travel in the board's mailboxes. Larger ones are read and written in place,
//! between a step that shows who has arrived and one that shows who is done.

use std::mem::MaybeUninit;
use std::ptr;

use oxshmem_framework::{Arena as Segment, Error, Result};

use super::board::{Board, PAYLOAD, Seat};
use super::{Broadcast, Reduction, Scan};
use crate::context::CtxHandle;
use crate::copy::{self, Blocks};
use crate::failure::{Op, bail};
use crate::memory::{Place, SEGMENTS};
use crate::transfer::Completion;

/// Bytes reduced at a time: results are still in the first-level cache when they are handed out.
const TILE: usize = 8 << 10;

const NOT_THE_SAME_CALL: &str =
    "the root's source cannot be reached: do all PEs make this same call?";

#[repr(C, align(64))]
struct Scratch<const LEN: usize>([u8; LEN]);

/// A buffer that each member has: at a place, or constant and so the same as this PE's own.
#[derive(Clone, Copy)]
struct Buffer {
    place: Option<Place>,
    own: *mut u8,
}

/// Every routine is collective, and its buffers are symmetric and long enough: see
/// [`Group`](super::Group).
#[derive(Clone, Copy)]
pub(crate) struct OnNode<'a> {
    pub op: Op,
    pub board: &'a Board,
}

impl OnNode<'_> {
    #[inline]
    fn buffer(self, own: *const u8) -> Buffer {
        Buffer {
            place: self.op.world.segments.find_source(own.addr(), 0),
            own: own.cast_mut(),
        }
    }

    /// A member's copy of `buffer`, from `offset` on.
    #[inline]
    fn at(self, seat: &Seat, buffer: Buffer, offset: usize) -> *mut u8 {
        let segments = &self.op.world.segments;
        let mapped = buffer
            .place
            .and_then(|place| segments.mapped(place, seat.node_index as usize));
        mapped.unwrap_or(buffer.own).wrapping_add(offset)
    }

    /// A barrier that also tells whether all members give the same word.
    #[inline(always)]
    pub fn all_give(self, word: u64) -> Result<bool> {
        let Self { op, board } = self;
        // SAFETY: every member posts a word, which stays until this PE's next step.
        unsafe {
            let posting = board.exchange(op, (&raw const word).cast(), size_of::<u64>())?;
            let mut others = board.others();
            Ok(others.all(|(_, seat)| seat.payload(posting).cast::<u64>().read() == word))
        }
    }

    /// For one word: the steps are those of the general routines, with the length known.
    /// Kept apart from `broadcast`: sharing its code makes a word measurably slower.
    #[inline(always)]
    pub unsafe fn broadcast_word(self, what: Broadcast, root: usize) -> Result<()> {
        let is_root = root == self.board.own_index;
        // SAFETY: both buffers, and what the root posts, hold a word.
        unsafe {
            let posted = self.board.announce(self.op, root, what.source, 8)?;
            if !is_root || what.fills_root {
                copy::bytes(what.dest, if is_root { what.source } else { posted }, 8);
            }
        }
        Ok(())
    }

    pub unsafe fn broadcast(self, what: Broadcast, root: usize) -> Result<()> {
        let Self { op, board } = self;
        let Broadcast {
            dest,
            source,
            len,
            fills_root,
        } = what;
        let is_root = root == board.own_index;
        let fill = |source: *const u8| {
            if (fills_root || !is_root) && source != dest {
                // SAFETY: `dest` has `len` bytes, and so has each source given below.
                unsafe { copy::bytes(dest, source, len) };
            }
        };
        if len <= PAYLOAD {
            // SAFETY: the root's source has `len` bytes.
            let posted = unsafe { board.announce(op, root, source, len) }?;
            fill(if is_root { source } else { posted });
            return Ok(());
        }
        // The root says where its source is: other members' `source` need not be valid.
        let segments = &op.world.segments;
        // Constant data lies at the same distance from the variables on every PE.
        let place = segments.find(source.addr(), len).unwrap_or(Place {
            segment: Segment::STATICS,
            offset: source.addr().wrapping_sub(segments.base(Segment::STATICS)),
        });
        let note = [place.segment.0.into(), place.offset as u64];
        // SAFETY: the note is a local array, and the mailbox holds the root's until the next step.
        let [segment, offset] = unsafe {
            let posted = board.announce(op, root, note.as_ptr().cast(), size_of_val(&note))?;
            posted.cast::<[u64; 2]>().read()
        };
        // If the root called another collective, the note may be anything.
        let Some(&segment) = SEGMENTS.get(segment as usize) else {
            bail!("{NOT_THE_SAME_CALL}");
        };
        let address = segments.base(segment).wrapping_add(offset as usize);
        let (own, seat) = (ptr::with_exposed_provenance(address), &board.seats[root]);
        let place = segments.locate_source(address, len);
        let place = place.map_err(|_| Error::failed(NOT_THE_SAME_CALL))?;
        match place.and_then(|place| segments.mapped(place, seat.node_index as usize)) {
            _ if is_root => fill(source),
            Some(mapped) => fill(mapped),
            // SAFETY: `dest` has `len` bytes.
            None => unsafe {
                let issuer = op.on(CtxHandle::collective())?;
                issuer.get(dest, own, len, seat.pe, Completion::OnReturn)?;
            },
        }
        let step = board.enter(op);
        if is_root {
            board.await_all(op, step)
        } else {
            Ok(())
        }
    }

    /// Puts `len` bytes of this PE at `offset` of every member's `dest`.
    #[inline(never)]
    unsafe fn spread(
        self,
        dest: *mut u8,
        offset: usize,
        source: *const u8,
        len: usize,
        arrival: Option<u64>,
    ) -> Result<()> {
        let Self { op, board } = self;
        let buffer = self.buffer(dest);
        if dest.wrapping_add(offset).cast_const() != source {
            // SAFETY: the block is within `dest`.
            unsafe { copy::bytes(dest.add(offset), source, len) };
        }
        for (_, seat) in board.others() {
            if let Some(step) = arrival {
                board.await_entry(op, seat, step)?;
            }
            // SAFETY: the block is within that member's `dest`, which it has given over.
            unsafe { copy::bytes(self.at(seat, buffer, offset), source, len) };
        }
        board.barrier(op)
    }

    #[inline(always)]
    pub unsafe fn fcollect(self, dest: *mut u8, source: *const u8, len: usize) -> Result<()> {
        let Self { op, board } = self;
        // SAFETY: `source` has `len` bytes, and `dest` as many for each member.
        unsafe {
            if len > PAYLOAD {
                let step = board.enter(op);
                return self.spread(dest, board.own_index * len, source, len, Some(step));
            }
            let posting = board.exchange(op, source, len)?;
            for (index, seat) in board.seats.iter().enumerate() {
                copy::bytes(dest.add(index * len), seat.payload(posting), len);
            }
        }
        Ok(())
    }

    pub unsafe fn collect(self, dest: *mut u8, source: *const u8, len: usize) -> Result<()> {
        let Self { op, board } = self;
        // SAFETY: the payload is a local word.
        let posting = unsafe { board.exchange(op, (&raw const len).cast(), size_of::<usize>()) }?;
        // SAFETY: every member posted such a word.
        let len_of = |seat: &Seat| unsafe { seat.payload(posting).cast::<usize>().read() };
        let sum = |seats: &[Seat]| seats.iter().map(len_of).fold(0, usize::saturating_add);
        match sum(&board.seats) {
            0 => return Ok(()),
            total => op.world.segments.locate(dest.addr(), total)?,
        };
        // SAFETY: `dest` has room for all the blocks, and everyone has arrived.
        unsafe {
            self.spread(
                dest,
                sum(&board.seats[..board.own_index]),
                source,
                len,
                None,
            )
        }
    }

    /// `blocks` is the shape of what goes to one member; those of successive members follow on.
    pub unsafe fn alltoall(self, dest: *mut u8, source: *const u8, blocks: Blocks) -> Result<()> {
        let Self { op, board } = self;
        let merged = blocks.merged();
        let (dest_step, source_step) = (
            blocks.dest_stride * blocks.count as isize,
            blocks.source_stride * blocks.count as isize,
        );
        let (own, members) = (board.own_index, board.seats.len());
        let is_dense = dest_step == merged.len as isize && source_step == dest_step;
        // SAFETY: both buffers hold `blocks` for each member.
        unsafe {
            if is_dense && merged.len * (members - 1) <= PAYLOAD {
                return self.alltoall_posted(dest, source, merged.len);
            }
            let step = board.enter(op);
            let buffer = self.buffer(dest);
            let offset = dest_step * own as isize;
            merged.copy(
                dest.offset(offset),
                source.offset(source_step * own as isize),
            );
            for (index, seat) in board.others() {
                board.await_entry(op, seat, step)?;
                merged.copy(
                    self.at(seat, buffer, 0).offset(offset),
                    source.offset(source_step * index as isize),
                );
            }
        }
        board.barrier(op)
    }

    /// Each member posts its blocks for the others, leaving out the one for itself.
    #[inline(always)]
    pub unsafe fn alltoall_posted(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
    ) -> Result<()> {
        let Self { op, board } = self;
        let own = board.own_index;
        let position =
            |sender: usize, receiver: usize| (receiver - usize::from(receiver > sender)) * len;
        let mut packed = MaybeUninit::<Scratch<PAYLOAD>>::uninit();
        let packed = packed.as_mut_ptr().cast::<u8>();
        // SAFETY: both buffers hold `len` bytes for each member, and all but one fit a payload.
        unsafe {
            for (index, _) in board.others() {
                copy::bytes(
                    packed.add(position(own, index)),
                    source.add(index * len),
                    len,
                );
            }
            let posting = board.exchange(op, packed, (board.seats.len() - 1) * len)?;
            copy::bytes(dest.add(own * len), source.add(own * len), len);
            for (index, seat) in board.others() {
                copy::bytes(
                    dest.add(index * len),
                    seat.payload(posting).add(position(index, own)),
                    len,
                );
            }
        }
        Ok(())
    }

    /// Members combine in the team's order, so all get the same bits.
    #[inline]
    pub unsafe fn reduce(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        how: Reduction,
    ) -> Result<()> {
        let seats = &*self.board.seats;
        // SAFETY: every member's buffers have `len` bytes.
        unsafe {
            if len <= PAYLOAD {
                return self.fold_posted(dest, source, len, how, seats.len());
            }
            let (sources, dests) = (self.buffer(source), self.buffer(dest));
            // While it is little, each member doing all the work beats handing results around.
            let split = self.op.world.switch_points.reduce_split;
            let is_shared = len * seats.len() > split || source == dest;
            self.each_tile(len, is_shared, |offset, len, partial| {
                let result = dest.add(offset);
                let mut so_far = self.at(&seats[0], sources, offset).cast_const();
                for (index, seat) in seats.iter().enumerate().skip(1) {
                    // In place, `result` is a source that is still needed until the last round.
                    let out = if index + 1 == seats.len() {
                        result
                    } else {
                        partial
                    };
                    how.combine(out, so_far, self.at(seat, sources, offset), len);
                    so_far = out;
                }
                if so_far != result {
                    copy::bytes(result, so_far, len);
                }
                for (_, seat) in self.board.others().filter(|_| is_shared) {
                    copy::bytes(self.at(seat, dests, offset), result, len);
                }
            })
        }
    }

    pub unsafe fn scan(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        how: Reduction,
        scan: Scan,
    ) -> Result<()> {
        // SAFETY: every member's buffers have `len` bytes.
        unsafe {
            if len <= PAYLOAD {
                let count = self.board.own_index + usize::from(scan == Scan::Inclusive);
                return self.fold_posted(dest, source, len, how, count);
            }
            let (sources, dests) = (self.buffer(source), self.buffer(dest));
            self.each_tile(len, true, |offset, len, before| {
                before.write_bytes(0, len);
                let source_of = |seat: &Seat| self.at(seat, sources, offset).cast_const();
                let dest_of = |seat: &Seat| self.at(seat, dests, offset);
                self.scan_tile(before, len, how, scan, source_of, dest_of);
            })
        }
    }

    /// This island's part of a scan over several. The leader puts the island's total in its `dest`,
    /// where `among_leaders` replaces it with the total of all earlier islands.
    pub unsafe fn scan_island(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        how: Reduction,
        scan: Scan,
        among_leaders: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Self { op, board } = self;
        board.barrier(op)?;
        if self.is_leader() {
            let (sources, dests) = (self.buffer(source), self.buffer(dest));
            // In place, the total would overwrite the leader's own source.
            let mut saved = Vec::<u128>::with_capacity(len.div_ceil(16));
            let saved = saved.as_mut_ptr().cast::<u8>();
            let mut before = MaybeUninit::<Scratch<TILE>>::uninit();
            let before = before.as_mut_ptr().cast::<u8>();
            // SAFETY: every member's buffers and `saved` have `len` bytes, and `before` a tile.
            unsafe {
                copy::bytes(saved, source, len);
                copy::bytes(dest, saved, len);
                for (_, seat) in board.others() {
                    how.combine(dest, dest, self.at(seat, sources, 0), len);
                }
                among_leaders()?;
                for offset in (0..len).step_by(TILE) {
                    let len = TILE.min(len - offset);
                    copy::bytes(before, dest.add(offset), len);
                    let source_of = |seat: &Seat| match seat.pe == op.world.pe {
                        true => saved.add(offset).cast_const(),
                        false => self.at(seat, sources, offset),
                    };
                    let dest_of = |seat: &Seat| self.at(seat, dests, offset);
                    self.scan_tile(before, len, how, scan, source_of, dest_of);
                }
            }
        }
        board.barrier(op)
    }

    /// Scans `len` bytes of every member, starting from the total in the scratch tile `before`.
    unsafe fn scan_tile(
        self,
        mut before: *mut u8,
        len: usize,
        how: Reduction,
        scan: Scan,
        source_of: impl Fn(&Seat) -> *const u8,
        dest_of: impl Fn(&Seat) -> *mut u8,
    ) {
        let mut after = MaybeUninit::<Scratch<TILE>>::uninit();
        let mut after = after.as_mut_ptr().cast::<u8>();
        for seat in &self.board.seats {
            let result = match scan {
                Scan::Inclusive => after,
                Scan::Exclusive => before,
            };
            // SAFETY: the caller's buffers and both tiles have `len` bytes.
            unsafe {
                how.combine(after, before, source_of(seat), len);
                copy::bytes(dest_of(seat), result, len);
            }
            (before, after) = (after, before);
        }
    }

    /// Exchanges small sources, and combines those of the first `count` members into `dest`.
    #[inline(always)]
    pub unsafe fn fold_posted(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        how: Reduction,
        count: usize,
    ) -> Result<()> {
        // SAFETY: `dest`, `source` and so each payload have `len` bytes.
        unsafe {
            let posting = self.board.exchange(self.op, source, len)?;
            match &self.board.seats[..count] {
                [] => dest.write_bytes(0, len),
                [only] => copy::bytes(dest, only.payload(posting), len),
                [first, rest @ ..] => {
                    rest.iter().fold(first.payload(posting), |so_far, seat| {
                        how.combine(dest, so_far, seat.payload(posting), len);
                        dest.cast_const()
                    });
                }
            }
        }
        Ok(())
    }

    /// Between two barriers, calls `work` with the offset and length of each tile of `len` bytes,
    /// or of this member's share of them, and a tile of scratch memory.
    #[inline]
    fn each_tile(
        self,
        len: usize,
        is_shared: bool,
        mut work: impl FnMut(usize, usize, *mut u8),
    ) -> Result<()> {
        let Self { op, board } = self;
        let share = len.div_ceil(board.seats.len()).next_multiple_of(64);
        let (start, end) = match is_shared {
            true => (
                board.own_index * share,
                len.min((board.own_index + 1) * share),
            ),
            false => (0, len),
        };
        let mut scratch = MaybeUninit::<Scratch<TILE>>::uninit();
        board.barrier(op)?;
        for offset in (start..end).step_by(TILE) {
            work(offset, TILE.min(end - offset), scratch.as_mut_ptr().cast());
        }
        board.barrier(op)
    }
}
