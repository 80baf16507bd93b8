//! The collectives of a team.
//!
//! Whatever the other members do, a PE writes only within its own `dest`, on any PE. So members that
//! differ get wrong values or wait, which check mode reports, and break nothing.

use std::any::type_name;

use bytemuck::Pod;

use super::sym::target;
use super::{Strides, Sym, Team, check_lengths, number};
use crate::routines::collectives::{self, Buffers, Operator, Participants, Scan, Sum, reduction};
use crate::routines::{Result, Routine, bail};

#[inline(always)]
fn buffers<T>(dest: &[Sym<T>], source: &[Sym<T>]) -> Buffers {
    [target(dest).unchecked(), target(source).unchecked()]
}

impl Team<'_> {
    #[inline(always)]
    fn members(&self) -> Participants {
        Participants::Team(self.handle)
    }

    /// Returns once every member has called it. It does not complete their puts.
    #[inline]
    pub fn sync(&self) {
        collectives::sync(routine!("Team::sync"), self.members());
    }

    /// Completes the default context's operations, and then [syncs](Self::sync).
    #[inline]
    pub fn barrier(&self) {
        collectives::barrier(routine!("Team::barrier"), self.members());
    }

    /// Copies `source` of `root` to every member's `dest`. Panics if the lengths differ.
    ///
    /// ```
    /// use oxshmem::Local;
    ///
    /// oxshmem::run(|job| {
    ///     let settings = job.array::<u32>(2)?;
    ///     if job.pe() == 0 {
    ///         settings.write(&[640, 480]);
    ///     }
    ///     job.world().broadcast(&settings, &settings, 0);
    ///     assert_eq!(settings.read_vec(), [640, 480]);
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, dest: &[Sym<T>], source: &[Sym<T>], root: usize) {
        check_lengths(dest.len(), source.len());
        let (routine, len) = (routine!("Team::broadcast"), size_of_val(source));
        collectives::broadcast(
            routine,
            self.members(),
            buffers(dest, source),
            len,
            number(root),
        );
    }

    /// Puts all members' `source` side by side in every `dest`, which is as long as they are
    /// together, or it panics.
    ///
    /// ```
    /// use oxshmem::Local;
    ///
    /// oxshmem::run(|job| {
    ///     let (all, own) = (job.array(job.n_pes())?, job.array(1)?);
    ///     own[0].set(job.pe());
    ///     job.world().fcollect(&all, &own);
    ///     assert_eq!(all.read_vec(), Vec::from_iter(0..job.n_pes()));
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn fcollect<T: Pod>(&self, dest: &[Sym<T>], source: &[Sym<T>]) {
        check_lengths(dest.len(), source.len().saturating_mul(self.n_pes()));
        let (routine, len) = (routine!("Team::fcollect"), size_of_val(source));
        collectives::fcollect(routine, self.members(), buffers(dest, source), len);
    }

    /// The same for sources whose lengths differ. It returns their total, or an error on every
    /// member if `dest` is too short for that.
    pub fn collect<T: Pod>(&self, dest: &[Sym<T>], source: &[Sym<T>]) -> Result<usize> {
        let (routine, twin) = (routine!("Team::collect"), self.twin);
        let (room, element) = (dest.len(), type_name::<T>());
        // Here others' lengths decide where this PE writes, so they must be lengths.
        let (key, doing) = ((room, element, size_of::<T>()), || {
            format!("into [{element}; {room}]")
        });
        let total = twin.total(routine, key, doing, source.len());
        if total > room {
            bail!(
                Argument,
                "the members give {total} elements, and the destination has {room}"
            );
        }
        let (members, len) = (Participants::Team(twin.0), size_of_val(source));
        collectives::collect(routine, members, buffers(dest, source), len);
        Ok(total)
    }

    /// Cuts `source` into a block for each member, and sends each its own. `dest` gets them in the
    /// team's order. Panics unless both have one length, which the team's size divides.
    ///
    /// ```
    /// use oxshmem::Local;
    ///
    /// oxshmem::run(|job| {
    ///     let (dest, source) = (job.array(job.n_pes())?, job.array(job.n_pes())?);
    ///     source.write(&vec![job.pe(); job.n_pes()]);
    ///     job.world().alltoall(&dest, &source);
    ///     assert_eq!(dest.read_vec(), Vec::from_iter(0..job.n_pes()));
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn alltoall<T: Pod>(&self, dest: &[Sym<T>], source: &[Sym<T>]) {
        let (len, members) = (source.len(), self.n_pes());
        check_lengths(dest.len(), len);
        assert!(
            len.is_multiple_of(members),
            "{len} elements cannot be shared equally among {members} PEs"
        );
        let strides = Strides {
            dest: 1,
            source: 1,
            block: 1,
            blocks: len / members,
        };
        let routine = routine!("Team::alltoall");
        collectives::alltoall(
            routine,
            self.members(),
            buffers(dest, source),
            &strides.of::<T>(),
        );
    }

    /// The same with gaps. `strides` is the shape of what goes to one member, and those of the next
    /// follow on. Panics if a block runs past its buffer.
    #[inline]
    #[track_caller]
    pub fn alltoall_strided<T: Pod>(&self, dest: &[Sym<T>], source: &[Sym<T>], strides: Strides) {
        let blocks = strides.blocks.saturating_mul(self.n_pes());
        Strides { blocks, ..strides }.check(dest.len(), source.len());
        let routine = routine!("Team::alltoall_strided");
        collectives::alltoall(
            routine,
            self.members(),
            buffers(dest, source),
            &strides.of::<T>(),
        );
    }

    /// Combines all members' `source`, element by element, into every `dest`, which may be the
    /// same slice. Panics if the lengths differ.
    ///
    /// ```
    /// use oxshmem::{Local, op};
    ///
    /// oxshmem::run(|job| {
    ///     let counts = job.array::<usize>(2)?;
    ///     counts.write(&[1, 2]);
    ///     job.world().reduce(op::Sum, &counts, &counts);
    ///     assert_eq!(counts.read_vec(), [job.n_pes(), 2 * job.n_pes()]);
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn reduce<T: Pod, O: Operator<T>>(&self, _operator: O, dest: &[Sym<T>], source: &[Sym<T>]) {
        check_lengths(dest.len(), source.len());
        let (count, how) = (source.len(), reduction::<T, O>());
        collectives::reduce(O::REDUCE, self.members(), buffers(dest, source), count, how);
    }

    /// Combines one value from each member, with no symmetric buffer.
    ///
    /// ```
    /// oxshmem::run(|job| {
    ///     let last = job.world().reduce_one(oxshmem::op::Max, job.pe());
    ///     assert_eq!(last, job.n_pes() - 1);
    /// });
    /// ```
    pub fn reduce_one<T: Pod, O: Operator<T>>(&self, _operator: O, value: T) -> T {
        collectives::reduce_one::<T, O>(self.handle, value)
    }

    /// Gives each member the sum of the sources up to and including its own. Panics if the lengths
    /// differ.
    #[track_caller]
    pub fn inclusive_scan<T: Pod>(&self, dest: &[Sym<T>], source: &[Sym<T>])
    where
        Sum: Operator<T>,
    {
        self.scan(
            routine!("Team::inclusive_scan"),
            dest,
            source,
            Scan::Inclusive,
        );
    }

    /// Gives each member the sum of the sources before its own, and the first zeros. Panics if the
    /// lengths differ.
    #[track_caller]
    pub fn exclusive_scan<T: Pod>(&self, dest: &[Sym<T>], source: &[Sym<T>])
    where
        Sum: Operator<T>,
    {
        self.scan(
            routine!("Team::exclusive_scan"),
            dest,
            source,
            Scan::Exclusive,
        );
    }

    #[track_caller]
    fn scan<T: Pod>(&self, routine: Routine, dest: &[Sym<T>], source: &[Sym<T>], scan: Scan)
    where
        Sum: Operator<T>,
    {
        check_lengths(dest.len(), source.len());
        let (count, sum) = (source.len(), reduction::<T, Sum>());
        collectives::scan(
            routine,
            self.members(),
            buffers(dest, source),
            count,
            sum,
            scan,
        );
    }
}
