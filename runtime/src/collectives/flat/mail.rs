//! Small payloads travel with their signal, to a mailbox, without asking if the receiver is ready.
//!
//! Every member takes the same stretch of its mailbox for a collective. When the mailbox is used
//! up, a barrier shows that all its contents have been read, and it is used again from the start.
//! A payload is also sent from the mailbox, so no put has to complete before then.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::Result;

use super::{Flat, Hop};
use crate::collectives::{Broadcast, Reduction};
use crate::copy::{self, Blocks};
use crate::transfer::Completion;

/// Eight times the default eager limit, so that at least eight collectives share a barrier.
pub(crate) const MAILBOX_LEN: usize = 256 << 10;
/// Suits any element.
const ALIGN: usize = 16;

#[derive(Clone, Copy)]
pub(in crate::collectives) struct Mailbox<'a> {
    /// Symmetric, of [`MAILBOX_LEN`].
    pub start: *mut u8,
    pub used: &'a AtomicUsize,
}

impl Flat<'_> {
    /// The next `len` bytes of the mailbox, if there is one and they are few enough.
    pub(super) fn reserve(self, len: usize) -> Result<Option<*mut u8>> {
        let limit = self.op.world.switch_points.eager_limit;
        let Some(mailbox) = self.mailbox.filter(|_| len <= limit) else {
            return Ok(None);
        };
        let mut used = mailbox.used.load(Relaxed);
        if used + len > MAILBOX_LEN {
            self.barrier()?;
            used = 0;
        }
        let end = (used + len).next_multiple_of(ALIGN);
        mailbox.used.store(end, Relaxed);
        Ok(Some(mailbox.start.wrapping_add(used)))
    }

    /// # Safety
    /// Both buffers are in the reserved stretch, and `source` does not change again.
    unsafe fn mail(self, to: Hop, dest: *mut u8, source: *const u8, len: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { (self.issuer()?).put(dest, source, len, self.pe(to), Completion::AtQuiet) }?;
        self.signal_delivery(to)
    }

    /// `letter` is a reserved stretch of the broadcast's length.
    pub(super) unsafe fn broadcast_by_mail(
        self,
        what: Broadcast,
        root: u32,
        letter: *mut u8,
    ) -> Result<()> {
        let (parent, children) = self.tree(root);
        // SAFETY: all three buffers have this length.
        unsafe {
            match parent {
                Some(parent) => self.wait(parent)?,
                None => copy::bytes(letter, what.source, what.len),
            }
            for child in children.rev() {
                self.mail(child, letter, letter, what.len)?;
            }
            if parent.is_some() || what.fills_root {
                copy::bytes(what.dest, letter, what.len);
            }
        }
        Ok(())
    }

    /// Says if the exchange was small enough. `blocks` is the shape of what goes to one member.
    pub unsafe fn alltoall_by_mail(
        self,
        dest: *mut u8,
        source: *const u8,
        blocks: Blocks,
    ) -> Result<bool> {
        let (count, packed) = (blocks.count * self.size() as usize, blocks.len as isize);
        let Some(letter) = self.reserve(blocks.len * count)? else {
            return Ok(false);
        };
        let inward = Blocks {
            dest_stride: packed,
            ..blocks
        };
        let outward = Blocks {
            count,
            source_stride: packed,
            ..blocks
        }
        .merged();
        // SAFETY: the caller's buffers hold these blocks, and the stretch holds them without gaps.
        unsafe {
            self.put_to_each(letter, source, inward)?;
            self.barrier()?;
            for (dest, source) in outward.each(dest, letter) {
                copy::bytes(dest, source, outward.len);
            }
        }
        Ok(true)
    }

    /// Says if the reduction was small enough. Partners combine the same two values in the same
    /// order, so all members get the same bits.
    pub(super) unsafe fn reduce_by_mail(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        how: Reduction,
    ) -> Result<bool> {
        // A value of its own and a partner's for each round, and for the extra member.
        let (rounds, stride) = (self.size().ilog2() as usize, len.next_multiple_of(ALIGN));
        let Some(start) = self.reserve(stride.saturating_mul(2 * rounds + 2))? else {
            return Ok(false);
        };
        let own = |round: usize| start.wrapping_add(2 * round * stride);
        let partners = |round: usize| own(round).wrapping_add(stride);
        let (result, extras) = (own(rounds), partners(rounds));
        // SAFETY: all buffers have `len` bytes, and each in the mailbox is final before it is sent.
        unsafe {
            copy::bytes(own(0), source, len);
            let extra = self.extra_partner();
            if let Some(host @ Hop::Down(_)) = extra {
                self.mail(host, extras, own(0), len)?;
                self.wait(host)?;
            } else {
                if let Some(extra) = extra {
                    self.wait(extra)?;
                    how.combine(own(0), own(0), extras, len);
                }
                for (round, partner) in self.partners().enumerate() {
                    self.mail(partner, partners(round), own(round), len)?;
                    self.wait(partner)?;
                    let (earlier, later) = match partner {
                        Hop::Up(_) => (own(round), partners(round)),
                        Hop::Down(_) => (partners(round), own(round)),
                    };
                    how.combine(own(round + 1), earlier, later, len);
                }
                if let Some(extra) = extra {
                    self.mail(extra, result, result, len)?;
                }
            }
            copy::bytes(dest, result, len);
        }
        Ok(true)
    }
}
