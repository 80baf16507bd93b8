//! A small exchange, gathered by node: members read their node's sources, and write its dests.

use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::{Call, Error, Operand, Result, Strided};

use super::Team;
use super::layout::Parcel;
use crate::scratch::Scratch;

impl Team {
    /// Says whether it was small enough.
    pub(super) fn alltoall(&self, call: &Call<'_>, shape: Strided) -> Result<bool> {
        let (group, layout, own, size) = (
            &self.group,
            &self.layout,
            (self.node, self.index),
            self.facts.size,
        );
        let len = shape.len * shape.count;
        let Some((parts, room)) = layout.parts(len, self.facts.buffer_len) else {
            return Ok(false);
        };
        // Parcels that are packed in the buffer too can be deferred, and so travel with their signals.
        let whole = self.facts.buffer_len.min(2 * room);
        let buffer = match group.buffer(whole, true, false)? {
            None => self.meet().and_then(|()| group.buffer(whole, true, true))?,
            buffer => buffer,
        };
        let buffer = buffer.ok_or_else(|| Error::failed("the group has no buffer"))?;
        // A node may be one exchange ahead, but not two.
        let turn = self.exchanges.fetch_add(1, Relaxed) as usize % 2;
        let counter = group
            .counters()?
            .part(self.counters + 8 * turn..self.counters + 8 * turn + 8);
        let receivers = |parcel: Parcel| {
            layout
                .members(parcel.to)
                .enumerate()
                .skip(parcel.part as usize)
                .step_by(parts as usize)
        };
        // Each block of a parcel with its offset: the index and rank of its sender, and of its receiver.
        let blocks = |parcel: Parcel| {
            let pairs = receivers(parcel).flat_map(move |to| {
                layout
                    .members(parcel.from)
                    .enumerate()
                    .map(move |from| (from, to))
            });
            (0..).step_by(len).zip(pairs)
        };
        let slot = |parcel: Parcel| {
            let start =
                parcel.slot as usize * layout.slot_blocks(layout.size_of(parcel.to), parts) * len;
            buffer.part(
                start
                    ..start
                        + receivers(parcel).count() * layout.size_of(parcel.from) as usize * len,
            )
        };
        let (packing, unpacking) = (
            Strided {
                dest_stride: shape.len as isize,
                ..shape
            },
            Strided {
                source_stride: shape.len as isize,
                ..shape
            },
        );

        self.near.barrier()?;
        let (mut scratch, mut spare) = (Scratch::default(), buffer.part(room..whole));
        for parcel in layout.parcels(own, parts, true) {
            let needed = slot(parcel).len();
            let packed = match needed <= spare.len() {
                true => {
                    let first = spare.part(0..needed);
                    spare = spare.part(needed..spare.len());
                    first
                }
                false => Operand::from(scratch.first(needed)),
            };
            for (offset, ((index, from), (_, to))) in blocks(parcel) {
                let source = self.copy_of(index, call.exchange(size, from, to).2)?;
                packed
                    .part(offset..offset + len)
                    .span_mut()
                    .copy_strided(source.span(), packing);
            }
            group.put_signal(
                layout.member(parcel.to, parcel.receiver),
                slot(parcel),
                packed,
                true,
                counter,
            )?;
        }
        for (index, from) in layout.members(self.node).enumerate() {
            let (_, dest, source) = call.exchange(size, from, self.facts.rank);
            dest.span_mut()
                .copy_strided(self.copy_of(index, source)?.span(), shape);
        }
        let incoming = layout.parcels(own, parts, false);
        if let Some(last) = incoming.clone().last() {
            let count = incoming.clone().count() as u64;
            let sender = (count == 1).then(|| layout.member(last.from, last.sender));
            group.wait(
                sender,
                counter.span_mut(),
                self.arrivals[turn].fetch_add(count, Relaxed) + count,
                false,
            )?;
        }
        for parcel in incoming {
            let packed = slot(parcel).span();
            for (offset, ((_, from), (index, to))) in blocks(parcel) {
                let dest = self.copy_of(index, call.exchange(size, from, to).1)?;
                dest.span_mut()
                    .copy_strided(packed.part(offset..offset + len), unpacking);
            }
        }
        self.near.barrier().map(|_| true)
    }

    /// That of the member at `index` in this node.
    fn copy_of<'a>(&self, index: usize, operand: Operand<'a>) -> Result<Operand<'a>> {
        let copy = if index == self.index as usize {
            Some(operand)
        } else {
            operand.at(self.places[index])
        };
        copy.ok_or_else(|| {
            Error::failed("a member is not in the team of the space that a buffer belongs to")
        })
    }
}
