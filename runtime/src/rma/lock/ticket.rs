//! A lock in 4 bytes, which is all that Fortran gives. They have no room for a queue, so waiters poll
//! PE 0's copy: its upper half is the next ticket, and its lower half the one being served.

use oxshmem_framework::{Amo, AmoKind};

use crate::base::{Result, bail};
use crate::memory::{Symmetric, amo};
use crate::rma::Context;

const TICKET: u32 = 1 << 16;

pub(crate) struct TicketLock<'a> {
    context: &'a Context,
    word: Symmetric<'a>,
}

fn is_free(word: u32) -> bool {
    word / TICKET == word % TICKET
}

impl<'a> TicketLock<'a> {
    pub fn at(context: &'a Context, address: usize) -> Result<Self> {
        let word = context.word(address, 4, amo(AmoKind::Add, 0))?;
        Ok(Self { context, word })
    }

    fn update(&self, kind: AmoKind, operand: u32, compare: u32) -> Result<u32> {
        let amo = Amo {
            kind,
            operand: operand.into(),
            compare: compare.into(),
        };
        Ok(self.context.fetch(self.word, amo, 0)? as u32)
    }

    fn read(&self) -> Result<u32> {
        self.update(AmoKind::Fetch, 0, 0)
    }

    pub fn set(&self) -> Result<()> {
        let before = self.update(AmoKind::Add, TICKET, 0)?;
        if is_free(before) {
            return Ok(());
        }
        let turn = |word| (word % TICKET == before / TICKET).then_some(());
        self.context
            .waits
            .until(None, || self.read().map(turn).transpose())
    }

    /// Returns whether it got the lock.
    pub fn test(&self) -> Result<bool> {
        let word = self.read()?;
        Ok(is_free(word)
            && self.update(AmoKind::CompareSwap, word.wrapping_add(TICKET), word)? == word)
    }

    pub fn clear(&self) -> Result<()> {
        let word = self.read()?;
        if is_free(word) {
            bail!("nobody holds the lock");
        }
        // The lower half must not carry into the upper.
        let carry = if word % TICKET == TICKET - 1 {
            TICKET
        } else {
            0
        };
        self.update(AmoKind::Add, 1u32.wrapping_sub(carry), 0)
            .map(drop)
    }
}
