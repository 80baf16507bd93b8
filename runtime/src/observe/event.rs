//! What a call tells observers about itself. Nothing in it has been checked yet.

use oxshmem_framework::Amo;

use super::Caller;
use crate::context::CtxHandle;
use crate::copy::Blocks;
use crate::failure::Routine;
use crate::raw::collectives::Participants;
use crate::raw::rma::Signal;
use crate::team::TeamHandle;
use crate::transfer::Completion;

#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub routine: Routine,
    pub caller: Caller,
    pub what: What,
}

// SAFETY: its pointers are the program's arguments, and belong to no thread.
unsafe impl Send for Event {}

#[derive(Clone, Copy)]
pub(crate) enum What {
    Put(Transfer),
    Get(Transfer),
    Atomic(Atomic),
    Fence(CtxHandle),
    Quiet(CtxHandle),
    /// The array is valid during the call.
    QuietPes(CtxHandle, *const [i32]),
    /// A wait or a test.
    Watch {
        variables: *const u8,
        count: usize,
        size: usize,
        comparison: i32,
        /// `None` if each variable has its own.
        operand: Option<i128>,
    },
    Lock(LockAction, *mut i64),
    Collective(Participants, Collective),
    CreateContext {
        team: TeamHandle,
        is_private: bool,
    },
    DestroyContext(CtxHandle),
    /// `shmem_ptr`.
    Pointer {
        address: *const u8,
        pe: i32,
    },
    /// A question about a team.
    Query(TeamHandle),
    /// A routine that observers are not called for.
    Other,
}

#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub ctx: CtxHandle,
    /// In the context's team.
    pub pe: i32,
    pub dest: *mut u8,
    pub source: *const u8,
    pub blocks: Blocks,
    pub completion: Completion,
    pub signal: Option<Signal>,
}

#[derive(Clone, Copy)]
pub(crate) struct Atomic {
    pub ctx: CtxHandle,
    /// In the context's team.
    pub pe: i32,
    pub target: *mut u8,
    pub width: usize,
    pub amo: Amo,
    pub fetched: Fetched,
}

/// What becomes of a word's old value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fetched {
    Dropped,
    Returned,
    /// By the next quiet.
    Stored(*mut u8),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LockAction {
    Set,
    Test,
    Clear,
}

/// Lengths are in bytes, and are one PE's share.
#[derive(Clone, Copy)]
pub(crate) enum Collective {
    Barrier,
    Sync,
    Broadcast {
        dest: *mut u8,
        source: *const u8,
        len: usize,
        root: i32,
    },
    Collect {
        dest: *mut u8,
        source: *const u8,
        len: usize,
        /// `fcollect`: every PE gives as much.
        is_fixed: bool,
    },
    Alltoall {
        dest: *mut u8,
        source: *const u8,
        blocks: Blocks,
    },
    /// Or a scan.
    Reduce {
        dest: *mut u8,
        source: *const u8,
        count: usize,
        size: usize,
    },
    Allocate {
        len: usize,
        align: usize,
    },
    Reallocate {
        block: *mut u8,
        len: usize,
    },
    Free {
        block: *mut u8,
    },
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

impl Collective {
    pub fn over_job(self) -> What {
        self.over(TeamHandle::WORLD)
    }

    pub fn over(self, team: TeamHandle) -> What {
        What::Collective(Participants::Team(team), self)
    }
}

impl What {
    /// The context that the call uses.
    pub fn ctx(&self) -> Option<CtxHandle> {
        match *self {
            Self::Put(Transfer { ctx, .. })
            | Self::Get(Transfer { ctx, .. })
            | Self::Atomic(Atomic { ctx, .. })
            | Self::Fence(ctx)
            | Self::Quiet(ctx)
            | Self::QuietPes(ctx, _)
            | Self::DestroyContext(ctx) => Some(ctx),
            _ => None,
        }
    }

    /// The team that the call names.
    pub fn team(&self) -> Option<TeamHandle> {
        match *self {
            Self::Collective(Participants::Team(team), _)
            | Self::CreateContext { team, .. }
            | Self::Query(team) => Some(team),
            _ => None,
        }
    }
}
