//! What a PE asks of a member's service.
//!
//! It sends lists of operations, which take effect in order. A short list travels in its request, and
//! what it reads in the answer. Any other is a *parcel* in half a stage: bulk data, then the list, and
//! then room for what that reads.

use oxshmem_framework::{Amo, AmoKind};
use serde::{Deserialize, Serialize};

use super::local::Direction;
use super::requests::LARGEST_MESSAGE;

/// The longest list in a request, and the most that it may read.
pub(crate) const INLINE: usize = LARGEST_MESSAGE - 16;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request<'a> {
    /// A list, and how many bytes it reads. It is complete when it is answered.
    Inline(&'a [u8], usize),
    /// The answer is a stage's number, or empty if all are taken.
    Claim,
    /// Completes the stage's last parcel, and starts the one in a half of it.
    Run {
        stage: usize,
        half: usize,
        bulk: usize,
        list: usize,
        then: Then,
    },
    /// Makes what adapters have written visible to the member's kernels.
    Flush,
}

/// What is to be done with a parcel that has been started, before the answer.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Then {
    Nothing,
    Complete,
    /// That, and the stage is free again.
    Release,
}

/// Offsets are in the member's segment.
#[derive(Serialize, Deserialize)]
pub(crate) enum Op<'a> {
    /// At an offset.
    Write(usize, &'a [u8]),
    /// From an offset, so many bytes.
    Read(usize, usize),
    /// At an offset, on so many bytes. It reads their old value, if that is wanted.
    Atomic(usize, usize, #[serde(with = "AmoDef")] Amo, bool),
    /// Between blocks in the segment, of which the lowest is at `offset`, and the bulk data from `at` on.
    Move {
        direction: Direction,
        offset: usize,
        at: usize,
        len: usize,
        count: usize,
        stride: isize,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "AmoKind")]
enum AmoKindDef {
    Fetch,
    Swap,
    CompareSwap,
    Add,
    And,
    Or,
    Xor,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Amo")]
struct AmoDef {
    #[serde(with = "AmoKindDef")]
    kind: AmoKind,
    operand: u64,
    compare: u64,
}
