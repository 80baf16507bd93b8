//! Locks: first come, first served, and each waiter watches only its own memory.
//!
//! The program's `long` is the two words of a `queue`: the tail, then the link.

mod queue;

use std::sync::atomic::AtomicU32;

use oxshmem_framework::{Amo, AmoKind};

use self::queue::Words;
use super::context::Context;
use crate::base::{Result, bail};
use crate::memory::fast::{Gate, Target};
use crate::memory::{Access, Symmetric, amo};
use crate::wait::{self, Futex};

/// A lock of the members of an arena.
pub(crate) struct Lock<'a> {
    context: &'a Context,
    words: Symmetric<'a>,
    /// The PE that has the tail.
    home: u32,
}

impl<'a> Lock<'a> {
    #[inline(always)]
    pub fn at(context: &'a Context, address: usize) -> Result<Self> {
        let words = context.memory.dest(address, 8)?;
        if !address.is_multiple_of(8) {
            bail!("address {address:#x} is misaligned for a lock");
        }
        // Spreads the traffic of an array of locks.
        let members = &words.arena().members;
        let home = members.at((words.offset() / 8) as u32 % members.size());
        Ok(Self {
            context,
            words,
            home,
        })
    }

    #[inline(always)]
    pub fn set(&self) -> Result<()> {
        let address = self.words.address();
        match queue::join(self)? {
            0 => Ok(()),
            last if last == self.name() => bail!("this PE already holds the lock at {address:#x}"),
            last if last > self.context.memory.job.n_pes => {
                bail!("the lock at {address:#x} was not initialized to zero")
            }
            last => queue::await_turn(self, last),
        }
    }

    /// Returns whether it got the lock.
    #[inline(always)]
    pub fn test(&self) -> Result<bool> {
        queue::take_if_free(self)
    }

    #[inline(always)]
    pub fn clear(&self) -> Result<()> {
        if !queue::leave(self)? {
            bail!("nobody holds the lock at {:#x}", self.words.address());
        }
        Ok(())
    }

    /// Word 0 or 1 of `pe`, if the fast path has it.
    #[inline(always)]
    fn fast_word(&self, index: usize, pe: u32) -> Option<crate::memory::Word<'static, u32>> {
        let target = Target::new(std::ptr::without_provenance::<u32>(
            self.words.address() + 4 * index,
        ));
        target.word::<u32, false>(Access::Amo, Gate::Word, pe as usize)
    }

    /// Whether its atomics land at once, so that their issuer can wake the waiter after them.
    fn wakes(&self) -> bool {
        self.context.memory.is_bare && self.words.arena().is_plain()
    }
}

impl Words for Lock<'_> {
    #[inline(always)]
    fn name(&self) -> u32 {
        self.context.memory.job.pe + 1
    }

    #[inline(always)]
    fn link(&self) -> Option<&AtomicU32> {
        let link = self.words.part(4, 4).own();
        link.gpu().is_none().then(|| link.view())
    }

    fn update_link(&self, kind: AmoKind) -> Result<u32> {
        Ok(self
            .context
            .fetch(self.words.part(4, 4), amo(kind, 0), self.name() - 1)? as u32)
    }

    #[inline(always)]
    fn update_tail(&self, kind: AmoKind, new: u32, expected: u32) -> Result<u32> {
        let (operand, compare) = (new.into(), expected.into());
        let amo = Amo {
            kind,
            operand,
            compare,
        };
        match self.fast_word(0, self.home) {
            Some(tail) => Ok(tail.fetch(amo)),
            None => Ok(self.context.fetch(self.words.part(0, 4), amo, self.home)? as u32),
        }
    }

    fn notify(&self, name: u32, bits: u32) -> Result<()> {
        let (link, pe, job) = (self.words.part(4, 4), name - 1, &self.context.memory.job);
        match self.fast_word(1, pe) {
            Some(link) => link.post(AmoKind::Add, bits),
            None => self
                .context
                .post(link, amo(AmoKind::Add, bits.into()), pe)?,
        }
        if let Some(link) = link.granted(Access::Amo, pe).filter(|_| self.wakes()) {
            wait::wake(
                link.view::<AtomicU32>(),
                self.context.waits.sleepers(job.node.rank),
            );
        }
        Ok(())
    }

    fn wait(&self, predecessor: Option<u32>, is_over: impl Fn(u32) -> bool) -> Result<u32> {
        let (waits, node) = (&self.context.waits, &self.context.memory.job.node);
        let look = || {
            Some(queue::read_link(self)).filter(|it| it.as_ref().map_or(true, |&it| is_over(it)))
        };
        if let Some(seen) = waits.poll(look) {
            return seen;
        }
        let awaited = predecessor.map(|name| name - 1);
        let waker = awaited
            .and_then(|pe| node.rank_of(pe))
            .filter(|_| self.wakes());
        let mut waiter = waits.waiter(awaited);
        loop {
            let seen = queue::read_link(self)?;
            if is_over(seen) {
                return Ok(seen);
            }
            let futex = |(rank, link)| Futex::new(link, seen, waits.sleepers(rank));
            waiter.pause(waker.zip(self.link()).map(futex))?;
        }
    }
}
