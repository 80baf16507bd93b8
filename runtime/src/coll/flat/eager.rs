//! Short payloads travel with their signal, to an eager buffer, without asking if the receiver is ready.
//!
//! Every member takes the same stretch of its buffer for a collective. When the buffer is used up, a
//! barrier shows that all its contents have been read, and it is used again from the start. A payload
//! is also sent from the buffer, so no put has to complete before then.

use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::Strided;

use super::{Flat, Hop};
use crate::base::{Result, Shape};
use crate::coll::combine::Reduction;
use crate::memory::{Local, Symmetric};

/// Suits any element.
const ALIGN: usize = 16;

impl Flat {
    /// The next `len` bytes of the eager buffer, if there is one and they are few enough.
    pub(super) fn reserve(&self, len: usize) -> Result<Option<Symmetric<'_>>> {
        let Some((buffer, used)) = self.eager.as_ref().filter(|_| len <= self.all.eager_limit)
        else {
            return Ok(None);
        };
        let (buffer, mut start) = (self.context().memory.field(*buffer), used.load(Relaxed));
        if start + len > buffer.len() {
            self.barrier()?;
            start = 0;
        }
        used.store((start + len).next_multiple_of(ALIGN), Relaxed);
        Ok(Some(buffer.part(start, len)))
    }

    /// Both are in the reserved stretch, and `source` does not change again.
    fn send(&self, to: Hop, dest: Symmetric<'_>, source: Symmetric<'_>) -> Result<()> {
        self.deliver(to, dest, source.own_lasting())
    }

    pub(super) fn broadcast_eagerly(
        &self,
        dest: Local<'_>,
        source: Local<'_>,
        root: u32,
        buffer: Symmetric<'_>,
    ) -> Result<()> {
        let (parent, mut children) = self.tree(root);
        match parent {
            Some(parent) => self.wait(parent)?,
            None => buffer.own().span_mut().copy_from(source.span()),
        }
        children.try_for_each(|child| self.send(child, buffer, buffer))?;
        parent.inspect(|_| dest.span_mut().copy_from(buffer.own().span()));
        Ok(())
    }

    /// Says if the exchange was short enough.
    pub fn alltoall_eagerly(
        &self,
        dest: Local<'_>,
        source: Symmetric<'_>,
        shape: Strided,
    ) -> Result<bool> {
        let (count, packed) = (shape.count * self.size() as usize, shape.len as isize);
        let outward = Strided {
            count,
            source_stride: packed,
            ..shape
        };
        let Some(buffer) = self.reserve(outward.total())? else {
            return Ok(false);
        };
        self.put_to_each(
            buffer,
            source,
            Strided {
                dest_stride: packed,
                ..shape
            },
        )?;
        self.barrier()?;
        dest.span_mut().copy_strided(buffer.own().span(), outward);
        Ok(true)
    }

    /// Says if the reduction was short enough. Partners combine the same two values in the same
    /// order, so all members get the same bits.
    pub(super) fn reduce_eagerly(
        &self,
        dest: Local<'_>,
        source: Local<'_>,
        how: Reduction,
    ) -> Result<bool> {
        // A value of its own and a partner's for each round, and for the extra member.
        let (rounds, len) = (self.size().ilog2() as usize, dest.len());
        let stride = len.next_multiple_of(ALIGN);
        let Some(buffer) = self.reserve(stride.saturating_mul(2 * rounds + 2))? else {
            return Ok(false);
        };
        let own = |round: usize| buffer.part(2 * round * stride, len);
        let partners = |round: usize| buffer.part((2 * round + 1) * stride, len);
        let combine = |out: Symmetric<'_>, a: Symmetric<'_>, b: Symmetric<'_>| {
            how.combine(out.own().span_mut(), a.own().span(), b.own().span());
        };
        let (result, extras, extra) = (own(rounds), partners(rounds), self.extra_partner());
        own(0).own().span_mut().copy_from(source.span());
        if let Some(host @ Hop::Down(_)) = extra {
            self.send(host, extras, own(0))?;
            self.wait(host)?;
        } else {
            if let Some(extra) = extra {
                self.wait(extra)?;
                combine(own(0), own(0), extras);
            }
            for (round, partner) in self.partners().enumerate() {
                self.send(partner, partners(round), own(round))?;
                self.wait(partner)?;
                match partner {
                    Hop::Up(_) => combine(own(round + 1), own(round), partners(round)),
                    Hop::Down(_) => combine(own(round + 1), partners(round), own(round)),
                }
            }
            extra.map_or(Ok(()), |extra| self.send(extra, result, result))?;
        }
        dest.span_mut().copy_from(result.own().span());
        Ok(true)
    }
}
