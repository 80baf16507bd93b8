//! Packs operations into the parcels that a member's service takes.

use oxshmem_framework::Strided;

use super::batch::{Action, Step};
use crate::base::{Error, Result, Shape};
use crate::memory::parcel::{INLINE, Op};
use crate::memory::{Direction, Local, Queues};

/// Up to so many bytes of host memory go in the list itself.
const LISTED: usize = 512;
/// An operation takes no more of the list, beside its data.
const LONGEST_OP: usize = 64;
/// A transfer is cut at multiples of this, and so within no element.
const CUT: usize = 64;

#[derive(Default)]
pub(super) struct Parcel<'a> {
    pub list: Vec<u8>,
    /// The length of its bulk data, and what that is.
    pub bulk: usize,
    pub cargo: Vec<Cargo<'a>>,
    /// Where all that the list reads goes, in order, and its length.
    pub reads: Vec<Local<'a>>,
    pub read: usize,
}

/// Blocks of `local` that lie packed in the bulk data, from `at` on.
pub(super) struct Cargo<'a> {
    pub direction: Direction,
    pub local: Local<'a>,
    pub at: usize,
    pub shape: Strided,
}

impl Parcel<'_> {
    /// Whether something has to be fetched once it is complete.
    pub fn has_results(&self) -> bool {
        self.read > 0 || self.cargo.iter().any(|it| it.direction == Direction::Get)
    }
}

struct Packer<'a> {
    full: Vec<Parcel<'a>>,
    open: Parcel<'a>,
    /// The most bytes of a parcel, and the most of its bulk data.
    room: usize,
    most_bulk: usize,
    /// There is so little that it pays to copy even a device's bytes into the list.
    lists_all: bool,
}

/// There is at least one, and none is longer than `room`, which is a page or more.
pub(super) fn pack<'a>(steps: &[Step<'a>], room: usize) -> Result<Vec<Parcel<'a>>> {
    let moved = |step: &Step<'_>| match step.action {
        Action::Move(_, _, shape) => shape.total(),
        Action::Atomic(..) => 0,
    };
    let total = steps.iter().map(moved).fold(0, usize::saturating_add);
    let mut packer = Packer {
        full: Vec::new(),
        open: Parcel::default(),
        room,
        most_bulk: Local::piece_size(total, room),
        lists_all: total <= INLINE,
    };
    for step in steps {
        let (offset, width) = (step.target.offset(), step.target.len());
        match step.action {
            Action::Atomic(amo, result) => {
                packer.list(Op::Atomic(offset, width, amo, result.is_some()), 0, result)?
            }
            Action::Move(direction, local, shape) => packer.add(direction, offset, local, shape)?,
        }
    }
    packer.full.push(packer.open);
    Ok(packer.full)
}

impl<'a> Packer<'a> {
    /// What is free after one more operation, in a parcel that has `needed` bytes or is new.
    fn make_room(&mut self, needed: usize, is_bulk: bool) -> usize {
        let free = |it: &Parcel<'_>| {
            let free = self
                .room
                .saturating_sub(it.bulk + it.list.len() + it.read + LONGEST_OP + CUT);
            if is_bulk {
                free.min(self.most_bulk.saturating_sub(it.bulk))
            } else {
                free
            }
        };
        if free(&self.open) < needed {
            self.full.push(std::mem::take(&mut self.open));
        }
        free(&self.open)
    }

    fn list(&mut self, op: Op<'_>, data: usize, result: Option<Local<'a>>) -> Result<()> {
        let read = result.map_or(0, Local::len);
        self.make_room(data + read + 1, false);
        self.open.reads.extend(result);
        self.open.read += read;
        self.append(op)
    }

    fn append(&mut self, op: Op<'_>) -> Result<()> {
        let list = std::mem::take(&mut self.open.list);
        self.open.list = postcard::to_extend(&op, list).map_err(Error::failed)?;
        Ok(())
    }

    fn add(
        &mut self,
        direction: Direction,
        offset: usize,
        local: Local<'a>,
        shape: Strided,
    ) -> Result<()> {
        let (len, shape) = (shape.merged().len, shape.merged());
        if shape.count == 1 {
            return self.add_block(direction, offset, local);
        }
        if len > self.most_bulk / 4 {
            return shape.offsets().try_for_each(|(dest, source)| {
                let (there, here) = direction.order(source, dest);
                self.add_block(direction, offset + there, local.part(here, len))
            });
        }
        let mut done = 0;
        while done < shape.count {
            let count = (self.make_room(len, true) / len).min(shape.count - done);
            let (part, [dest, source]) = shape.blocks(done..done + count);
            let ((there, stride), (here, own_stride)) =
                direction.order((source, part.source_stride), (dest, part.dest_stride));
            let local = local.part(here, part.extent(own_stride));
            self.load(
                direction,
                (offset + there, stride),
                (local, own_stride),
                [len, count],
            )?;
            done += count;
        }
        Ok(())
    }

    fn add_block(&mut self, direction: Direction, offset: usize, local: Local<'a>) -> Result<()> {
        let whole = local.len();
        if whole <= LISTED && (local.gpu().is_none() || self.lists_all) {
            if direction == Direction::Get {
                return self.list(Op::Read(offset, whole), 0, Some(local));
            }
            let mut bytes = [0; LISTED];
            Queues::default().copy((&mut bytes[..whole]).into(), local)?;
            return self.list(Op::Write(offset, &bytes[..whole]), whole, None);
        }
        let mut done = 0;
        while done < whole {
            let rest = whole - done;
            let free = self.make_room(rest.min(LISTED), true);
            let len = if rest <= free { rest } else { free / CUT * CUT };
            let stride = len as isize;
            self.load(
                direction,
                (offset + done, stride),
                (local.part(done, len), stride),
                [len, 1],
            )?;
            done += len;
        }
        Ok(())
    }

    /// There is room for it.
    fn load(
        &mut self,
        direction: Direction,
        (offset, stride): (usize, isize),
        (local, own_stride): (Local<'a>, isize),
        [len, count]: [usize; 2],
    ) -> Result<()> {
        let (at, (dest_stride, source_stride)) =
            (self.open.bulk, direction.order(own_stride, len as isize));
        let shape = Strided {
            len,
            count,
            dest_stride,
            source_stride,
        };
        self.open.bulk = (at + len * count).next_multiple_of(CUT);
        self.open.cargo.push(Cargo {
            direction,
            local,
            at,
            shape,
        });
        self.append(Op::Move {
            direction,
            offset,
            at,
            len,
            count,
            stride,
        })
    }
}
