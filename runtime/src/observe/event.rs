//! What a call tells observers about itself. Nothing in it has been checked yet.

use oxshmem_framework::{Amo, Strided};

use super::caller::Chain;
use crate::base::{Routine, Shape};
use crate::coll::Collective;
use crate::rma::CtxHandle;
use crate::team::{Participants, TeamHandle};

#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub routine: Routine,
    pub callers: Chain,
    pub what: What,
}

#[derive(Clone, Copy)]
pub(crate) enum What {
    Put(Transfer),
    Get(Transfer),
    Atomic(Atomic),
    Fence(CtxHandle),
    Quiet(CtxHandle),
    /// To so many PEs.
    QuietPes(CtxHandle, usize),
    /// A wait or a test.
    Watch {
        variables: usize,
        count: usize,
        size: usize,
        comparison: i32,
        /// `None` if each variable has its own.
        operand: Option<i128>,
    },
    /// Its address and length.
    Lock(LockAction, usize, usize),
    Together(Participants, Together),
    CreateContext {
        team: TeamHandle,
        is_private: bool,
    },
    DestroyContext(CtxHandle),
    /// `shmem_ptr`, of an address and a PE.
    Pointer(usize, i32),
    /// A question about a team.
    Query(TeamHandle),
    Other,
}

#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub ctx: CtxHandle,
    /// In the context's team.
    pub pe: i32,
    /// The addresses of the first blocks.
    pub dest: usize,
    pub source: usize,
    pub shape: Strided,
    pub is_nbi: bool,
    /// The word's address, and what is done to it.
    pub signal: Option<(usize, Amo)>,
}

impl Transfer {
    /// The address and length of all that the destination spans, and then the source.
    pub fn ranges(&self) -> [(usize, usize); 2] {
        let shape = self.shape;
        [
            shape.range(self.dest, shape.dest_stride),
            shape.range(self.source, shape.source_stride),
        ]
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Atomic {
    pub ctx: CtxHandle,
    /// In the context's team.
    pub pe: i32,
    pub target: usize,
    pub width: usize,
    pub amo: Amo,
    pub fetched: Fetched,
}

/// What becomes of a word's old value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fetched {
    Dropped,
    Returned,
    /// At this address, by the next quiet.
    Stored(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum LockAction {
    Set,
    Test,
    Clear,
}

/// A collective routine.
#[derive(Clone, Copy)]
pub(crate) enum Together {
    Barrier,
    Sync,
    Move(Collective),
    Allocate {
        len: usize,
        align: usize,
    },
    Reallocate {
        block: usize,
        len: usize,
    },
    /// A block of the arena with this number.
    Free {
        arena: u64,
        block: usize,
    },
    CreateSpace,
    /// That with this base and length.
    DestroySpace(usize, usize),
    Split {
        start: i32,
        stride: i32,
        size: i32,
    },
    Split2d {
        width: i32,
    },
    DestroyTeam,
    Finalize,
}

impl Together {
    pub fn over_job(self) -> What {
        self.over(TeamHandle::WORLD)
    }

    pub fn over(self, team: TeamHandle) -> What {
        What::Together(Participants::Team(team), self)
    }
}

impl What {
    /// The context that the call uses.
    pub fn ctx(&self) -> Option<CtxHandle> {
        match *self {
            Self::Fence(ctx)
            | Self::Quiet(ctx)
            | Self::QuietPes(ctx, _)
            | Self::DestroyContext(ctx) => Some(ctx),
            _ => self.route().map(|route| route.0),
        }
    }

    /// The context of a put, get or atomic, and its PE as that context numbers it.
    pub fn route(&self) -> Option<(CtxHandle, i32)> {
        match *self {
            Self::Put(transfer) | Self::Get(transfer) => Some((transfer.ctx, transfer.pe)),
            Self::Atomic(atomic) => Some((atomic.ctx, atomic.pe)),
            _ => None,
        }
    }

    /// The team that the call names.
    pub fn team(&self) -> Option<TeamHandle> {
        match *self {
            Self::Together(Participants::Team(team), _)
            | Self::CreateContext { team, .. }
            | Self::Query(team) => Some(team),
            _ => None,
        }
    }
}
