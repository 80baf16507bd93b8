//! Locks: first come, first served, and each waiter watches only its own memory.
//!
//! The program's `long` is the two words of a `queue`: the tail, then the link.

mod queue;
mod ticket;

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::{Amo, AmoKind};

use self::queue::Words;
pub(crate) use self::ticket::TicketLock;
use super::context::Context;
use crate::base::{Result, bail};
use crate::memory::fast::{self, Gate, Target};
use crate::memory::{Access, Local, Symmetric, amo};
use crate::wait::{self, Futex};

/// A lock of the members of an arena. It is small, since every store before an atomic delays that.
#[derive(Clone, Copy)]
pub(crate) struct Lock<'a> {
    context: &'a Context,
    address: usize,
    link: Option<&'a AtomicU32>,
    /// The PE that has the tail.
    home: u32,
    name: u32,
}

/// The rank that has the tail of the lock at `offset`. It spreads the traffic of an array of locks.
#[inline(always)]
fn home_rank(offset: usize, members: u32) -> u32 {
    (offset / 8) as u32 % members
}

impl<'a> Lock<'a> {
    #[inline(always)]
    pub fn at(context: &'a Context, address: usize) -> Result<Self> {
        let near = fast::own_with_offset(address, 8).filter(|_| address.is_multiple_of(8));
        let (link, home, pe) = match (near, fast::place()) {
            (Some((words, offset)), [pe, n_pes]) => (
                Some(Local::from(words.part(4..8)).view()),
                home_rank(offset, n_pes),
                pe,
            ),
            (None, _) => Self::find(context, address)
                .map(|(link, home)| (link, home, context.memory.job.pe))?,
        };
        Ok(Self {
            context,
            address,
            link,
            home,
            name: pe + 1,
        })
    }

    /// Its link and its home, in any arena.
    #[inline(never)]
    fn find(context: &'a Context, address: usize) -> Result<(Option<&'a AtomicU32>, u32)> {
        let words = context.memory.dest(address, 8)?;
        if !address.is_multiple_of(8) {
            bail!("address {address:#x} is misaligned for a lock");
        }
        let (link, members) = (words.part(4, 4).own(), &words.arena().members);
        Ok((
            link.gpu().is_none().then(|| link.view()),
            members.at(home_rank(words.offset(), members.size())),
        ))
    }

    #[inline(always)]
    pub fn set(self) -> Result<()> {
        match queue::join(self)? {
            0 => Ok(()),
            last => self.follow(last),
        }
    }

    #[inline(never)]
    fn follow(self, last: u32) -> Result<()> {
        let address = self.address;
        if last == self.name() {
            bail!("this PE already holds the lock at {address:#x}");
        } else if last > self.context.memory.job.n_pes {
            bail!("the lock at {address:#x} was not initialized to zero");
        }
        queue::await_turn(self, last)
    }

    /// Returns whether it got the lock.
    #[inline(always)]
    pub fn test(self) -> Result<bool> {
        queue::take_if_free(self)
    }

    #[inline(always)]
    pub fn clear(self) -> Result<()> {
        if !queue::leave(self)? {
            let address = self.address;
            bail!("nobody holds the lock at {address:#x}");
        }
        Ok(())
    }

    /// Word 0 or 1 of `pe`, if the fast path has it.
    #[inline(always)]
    fn fast_word(&self, index: usize, pe: u32) -> Option<crate::memory::Word<'static, u32>> {
        let target = Target::new(std::ptr::without_provenance::<u32>(
            self.address + 4 * index,
        ));
        target.word::<u32, false>(Access::Amo, Gate::Word, pe as usize)
    }

    fn word(self, index: usize) -> Result<Symmetric<'a>> {
        self.context.memory.dest(self.address + 4 * index, 4)
    }

    #[cold]
    fn update(self, index: usize, amo: Amo, pe: u32) -> Result<u32> {
        Ok(self.context.fetch(self.word(index)?, amo, pe)? as u32)
    }

    /// Whether its atomics land at once, so that their issuer can wake the waiter after them.
    fn wakes(self) -> bool {
        self.context.memory.is_bare && self.word(1).is_ok_and(|it| it.arena().is_plain())
    }

    #[cold]
    fn wake(self, pe: u32, sleepers: &AtomicU32) -> Result<()> {
        if let Some(link) = self
            .word(1)?
            .granted(Access::Amo, pe)
            .filter(|_| self.wakes())
        {
            wait::wake(link.view::<AtomicU32>(), sleepers);
        }
        Ok(())
    }
}

impl Words for Lock<'_> {
    #[inline(always)]
    fn name(&self) -> u32 {
        self.name
    }

    #[inline(always)]
    fn link(&self) -> Option<&AtomicU32> {
        self.link
    }

    fn update_link(self, kind: AmoKind) -> Result<u32> {
        self.update(1, amo(kind, 0), self.name() - 1)
    }

    #[inline(always)]
    fn update_tail(&self, kind: AmoKind, new: u32, expected: u32) -> Result<u32> {
        let amo = || Amo {
            kind,
            operand: new.into(),
            compare: expected.into(),
        };
        match self.fast_word(0, self.home) {
            Some(tail) => Ok(tail.fetch(amo())),
            None => self.update(0, amo(), self.home),
        }
    }

    #[inline(always)]
    fn notify(self, name: u32, bits: u32) -> Result<()> {
        let (pe, context) = (name - 1, self.context);
        match self.fast_word(1, pe) {
            Some(link) => link.post(AmoKind::Add, bits),
            None => context.post(self.word(1)?, amo(AmoKind::Add, bits.into()), pe)?,
        }
        let sleepers = context.waits.sleepers(context.memory.job.node.rank);
        match sleepers.load(Relaxed) {
            0 => Ok(()),
            _ => self.wake(pe, sleepers),
        }
    }

    fn wait(self, predecessor: Option<u32>, is_over: impl Fn(u32) -> bool) -> Result<u32> {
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
