//! One call of a check, and what each member gives to it.

use std::fmt;
use std::ops::Range;

use super::reference::Input;
use crate::conformance::memory::{MARGIN, pattern};
use crate::{Element, Operation, Reduction, Residence, Strided};

#[derive(Clone, Copy)]
pub struct Case {
    /// `None` is a barrier.
    pub operation: Option<Operation>,
    /// The elements of a block. Where blocks are unequal, they have from none to half as many again.
    pub count: usize,
    pub reduction: Reduction,
    pub residence: Residence,
    pub is_in_place: bool,
    pub is_uneven: bool,
    pub skips_root: bool,
    /// How many blocks go to each member in an exchange.
    pub blocks: usize,
    /// Those of `dest` and of `source`, in blocks.
    pub strides: [isize; 2],
    pub has_stream: bool,
    /// Its sums are rounded, so that the order of the additions shows.
    pub is_inexact: bool,
    /// This rank, modulo the size, enters only when the others have gone as far as they can.
    pub late: Option<u32>,
    pub checks_counters: bool,
}

/// A case as one member has it. The ranges are in its memory.
pub struct Part {
    pub dest: Range<usize>,
    pub source: Range<usize>,
    pub input: Input,
}

impl Case {
    /// Blocks have `len` bytes, or as few more as make whole elements.
    pub fn new(operation: Option<Operation>, len: usize, reduction: Reduction) -> Self {
        Self {
            operation,
            count: len.div_ceil(reduction.size()),
            reduction,
            residence: Residence::MAPPED,
            is_in_place: false,
            is_uneven: false,
            skips_root: false,
            blocks: 1,
            strides: [1, 1],
            has_stream: false,
            is_inexact: false,
            late: None,
            checks_counters: false,
        }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn is_unknown(&self) -> bool {
        self.has_stream
            || self
                .operation
                .is_some_and(|it| it.0 > Operation::EXCLUSIVE_SCAN.0)
    }

    fn len(&self) -> usize {
        self.count * self.reduction.size()
    }

    pub fn shape(&self) -> Strided {
        let [dest_stride, source_stride] = self.strides.map(|it| it * self.len() as isize);
        let (len, count) = (self.len(), self.blocks);
        Strided {
            len,
            count,
            dest_stride,
            source_stride,
        }
    }

    /// That of `rank` among `size`, when this is the group's call `number`.
    pub fn part(&self, number: usize, rank: usize, size: usize) -> Part {
        let (len, element) = (self.len(), self.reduction.size());
        // Any member's block may be the empty one, unless it is alone.
        let shift = if size > 1 { number / 2 } else { 0 };
        let uneven = |n: usize| self.count * [2, 0, 3][(n + shift) % 3] / 2 * element;
        let block = |rank| if self.is_uneven { uneven(rank) } else { len };
        let bound = |rank| (0..rank).map(block).sum::<usize>();
        let mut table = Vec::from_iter((0..=size).filter(|_| self.is_uneven).map(bound));
        let (dest_len, source_len) = match self.operation {
            None => (0, 0),
            Some(Operation::GATHER) => (bound(size), block(rank)),
            Some(Operation::REDUCE_SCATTER) => (block(rank), bound(size)),
            Some(Operation::COLLECT) => (2 * size * len + 8, uneven(rank)),
            Some(Operation::ALLTOALL) => {
                let all = Strided {
                    count: size * self.blocks,
                    ..self.shape()
                };
                (all.extent(all.dest_stride), all.extent(all.source_stride))
            }
            Some(Operation::ALLTOALLV) => {
                // Blocks have gaps between them, and arrive in reverse order.
                let room = 2 * len + 2;
                let sent = |from, to| uneven(from + 2 * to);
                let lands = |from, to| (size - 1 - from) * room + to % 2;
                let lists = |n| {
                    [
                        n * room + 1,
                        sent(rank, n),
                        lands(n, rank),
                        sent(n, rank),
                        lands(rank, n),
                    ]
                };
                table.extend((0..5 * size).map(|at| lists(at % size)[at / size]));
                (size * room, size * room)
            }
            Some(_) => (len, len),
        };
        // No better aligned than an element has to be.
        let start = MARGIN + element;
        let (dest, source) = match self.operation.filter(|_| self.is_in_place) {
            Some(Operation::GATHER) => (start, start + bound(rank)),
            Some(Operation::REDUCE_SCATTER) => (start + bound(rank), start),
            Some(_) => (start, start),
            // The same on all members, whatever the length of each one's `dest`.
            None => (
                start,
                start + MARGIN + (0..size).map(block).fold(dest_len, usize::max),
            ),
        };
        let bytes = self.values(number * 7 + rank * 53, source_len);
        Part {
            dest: dest..dest + dest_len,
            source: source..source + source_len,
            input: Input { bytes, table },
        }
    }

    fn values(&self, seed: usize, len: usize) -> Vec<u8> {
        let bytes = pattern(seed, len);
        let floats =
            bytes
                .iter()
                .step_by(self.reduction.size())
                .map(|&byte| match self.is_inexact {
                    true => f64::from(byte) / 7.0 * [1.0, -1e3, 1e-3, 3e5][usize::from(byte % 4)],
                    false => f64::from(byte % 8) - 3.5,
                });
        match self.reduction.element() {
            Element::F32 => floats.flat_map(|it| (it as f32).to_ne_bytes()).collect(),
            Element::F64 => floats.flat_map(f64::to_ne_bytes).collect(),
            _ => bytes.into(),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(operation) = self.operation else {
            return f.write_str("a barrier");
        };
        let (element, operator) = (self.reduction.element(), self.reduction.operator());
        write!(
            f,
            "{operation:?}, {:?}, {element:?}, {operator:?}, {:?}",
            self.residence,
            self.shape()
        )?;
        let traits = [
            (self.is_in_place, "in place"),
            (self.is_uneven, "uneven"),
            (self.skips_root, "skips_root"),
            (self.has_stream, "on a stream"),
        ];
        traits
            .iter()
            .filter(|it| it.0)
            .try_for_each(|it| write!(f, ", {}", it.1))
    }
}
