//! The scoll framework: collectives.

use std::sync::Arc;

use oxshmem_abi::{GroupFacts, Place, Strided};

use crate::bridge::interface;
use crate::{Call, Device, Operand, Operation, Reduction, Span, SpanMut};

/// The size of a member's [flag](Place::flag).
pub const FLAG_BYTES: usize = 32;
/// The size of its [lines](Place::lines).
pub const LINES_BYTES: usize = 1024;

interface! {
    /// A maker of collectives. Several are used at once: each call goes to the one of highest
    /// priority that takes it. All PEs have the same ones, with the same parameters.
    pub trait Scoll through ScollTable {
        /// Called once, before start-up's fence.
        fn start(&self) -> Result<()> {
            Ok(())
        }

        /// Whether it takes every group, and every call that has no stream. Components of lower
        /// priority are then not opened.
        fn serves_all(&self) -> Result<bool> {
            Ok(false)
        }

        /// Its collectives for a group, or `None` on all members.
        ///
        /// Members call it without having met, so it must not wait for them: what needs
        /// communication belongs in the first call. Threads may open different groups at once.
        fn open(&self, group: Arc<dyn Group>) -> Result<Option<Arc<dyn Collectives>>>;
    }
}

interface! {
    /// A maker of collectives on device memory. It is loaded for a program's first such call, and is
    /// then offered those calls before any [`Scoll`] is.
    pub trait DeviceScoll through DeviceScollTable {
        /// As [`Scoll::open`], in the group's first such call. It is too late to claim anything of the
        /// group's or to divide it, but it has its [fallback](Group::fallback).
        fn open(&self, group: Arc<dyn Group>) -> Result<Option<Arc<dyn Collectives>>>;
    }
}

interface! {
    /// A component's collectives for one group. Members make the same calls in the same order, one
    /// thread at a time, and all take a call or all decline it. Before it is dropped, all have
    /// returned from their last.
    pub trait Collectives through CollectivesTable {
        /// Returns true once every member has called it, or declines with false. What a member
        /// stored before is then visible to its node. It need not complete puts.
        fn barrier(&self) -> Result<bool> {
            Ok(false)
        }

        /// Does `call` and returns the bytes that `dest` now has, or declines with `None`.
        ///
        /// It touches no member's operands before that has entered the call, or after it has left.
        fn run(&self, call: &Call<'_>) -> Result<Option<usize>> {
            Ok(None)
        }

        /// A cheaper way to pass a call on host memory whose blocks are 8 bytes: a broadcast, a
        /// reduction, a gather or an exchange. A broadcast's root that is skipped has an empty `dest`.
        ///
        /// After false the call goes to [`run`](Self::run). Members may come by either way, so the
        /// two have to take the same steps.
        fn run_word(&self, operation: Operation, dest: SpanMut<'_>, source: Span<'_>, root: u32, reduction: Reduction) -> Result<bool> {
            Ok(false)
        }
    }
}

interface! {
    /// The members of a team or an active set, and the runtime's ways to reach them.
    ///
    /// In a transfer the other member's side is named by this member's copy of it, which is
    /// symmetric or the group's own memory. One that is `deferred` may use a symmetric local side
    /// until the next [`quiet`](Self::quiet), or until its signal has been seen.
    ///
    /// # Safety
    /// The addresses in a [`Place`] are valid while the group lives, for any thread.
    pub unsafe trait Group through GroupTable {
        /// What does not change.
        fn facts(&self) -> Result<GroupFacts>;

        /// The job's number for a member.
        fn pe(&self, rank: u32) -> Result<u32>;

        /// By rank, a number that is equal for members which have a place on each other.
        fn nodes(&self) -> Result<Vec<u32>>;

        /// Where a member is, if this PE may load from and store to its memory.
        fn place(&self, rank: u32) -> Result<Option<Place>>;

        /// While opening a group on a node: takes its members' flags and lines, which are zero at first,
        /// unless another component has.
        fn claim_lines(&self) -> Result<bool>;

        /// While opening: takes `len` bytes of the [counters](Self::counters), if there are enough,
        /// and gives their offset. It is a multiple of 16, and the same on every member.
        fn claim(&self, len: usize) -> Result<Option<usize>>;

        /// Memory of the group's that every member can reach, and that is zero at first.
        fn counters(&self) -> Result<Operand<'_>>;

        /// Lends `len` bytes of the ring buffer for the current call, at most once. Others may put to
        /// them before their owner has entered it. The call `synchronizes` if no member leaves it
        /// before all have entered.
        ///
        /// `None` if they may still be in use. All members then meet in a barrier, and ask again
        /// with `has_met`.
        fn buffer(&self, len: usize, synchronizes: bool, has_met: bool) -> Result<Option<Operand<'_>>>;

        /// Starts a put. Either side may be on a device.
        requires(dest.len() == source.len())
        fn put(&self, rank: u32, dest: Operand<'_>, source: Operand<'_>, deferred: bool) -> Result<()>;

        /// The same, and then adds 1 to the 8 bytes of `counter`, after all earlier puts to `rank`.
        requires(dest.len() == source.len())
        fn put_signal(&self, rank: u32, dest: Operand<'_>, source: Operand<'_>, deferred: bool, counter: Operand<'_>) -> Result<()>;

        /// Starts a deferred put of the blocks of `shape`.
        requires(shape.fits(dest.len(), source.len()))
        fn put_strided(&self, rank: u32, dest: Operand<'_>, source: Operand<'_>, shape: Strided) -> Result<()>;

        /// A get, which is complete on return unless it is deferred.
        requires(dest.len() == source.len())
        fn get(&self, rank: u32, dest: Operand<'_>, source: Operand<'_>, deferred: bool) -> Result<()>;

        /// Starts an atomic addition to the 8 bytes of `counter`, after this PE's own stores.
        fn add(&self, rank: u32, counter: Operand<'_>, value: u64) -> Result<()>;

        /// Completes all that was started.
        fn quiet(&self) -> Result<()>;

        /// Returns once the 8 bytes of `word` hold `least` or more, with all that was written
        /// before that visible. It fails if the job ends first.
        /// `rank` is the member that has to act. If it `wakes`, the word is in its flag or
        /// lines, and it calls [`wake`](Self::wake) after a change whenever it has sleepers.
        fn wait(&self, rank: Option<u32>, word: SpanMut<'_>, least: u64, wakes: bool) -> Result<()>;

        /// Wakes those who wait for `word`.
        fn wake(&self, word: SpanMut<'_>) -> Result<()>;

        /// For a loop that polls something else: makes progress, and gives way to other PEs. It fails
        /// if the job is ending.
        fn idle(&self) -> Result<()>;

        /// While opening: the collectives of some members, this one among them, from whichever
        /// components suit those. Each of them gives the same `ranks`.
        ///
        /// A member can be in two: one whose members all have a place on each other, and one other.
        /// The first takes the flags and lines.
        fn subgroup(&self, ranks: Vec<u32>) -> Result<Arc<dyn Collectives>>;

        /// While opening: this group's collectives of last resort, which take every call. They
        /// can carry what a component has to exchange to set itself up.
        fn fallback(&self) -> Result<Arc<dyn Collectives>>;

        /// The device that has this member's copy of `operand`, if one does. Keep it for one call
        /// only: the program may close it.
        fn device(&self, operand: Operand<'_>) -> Result<Option<Arc<dyn Device>>> {
            Ok(None)
        }
    }
}
