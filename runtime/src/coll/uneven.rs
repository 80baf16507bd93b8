//! The tables of collectives that have a count for each member.

use oxshmem_framework::Call;

use super::Group;
use super::storage::Storage;
use crate::base::{Result, bail};
use crate::memory::control;

/// What a program says of the blocks in one buffer, by rank and in elements.
#[derive(Clone, Copy)]
pub(crate) struct Blocks<'a> {
    pub counts: &'a [usize],
    pub offsets: &'a [usize],
}

impl Blocks<'_> {
    /// The offsets and then the lengths, in bytes. An overflow saturates, and so is not symmetric.
    pub(crate) fn in_bytes(self, element: usize) -> impl Iterator<Item = usize> {
        // The offset of an empty block may be anything.
        let offsets = self
            .offsets
            .iter()
            .zip(self.counts)
            .map(|(&offset, &count)| if count > 0 { offset } else { 0 });
        offsets
            .chain(self.counts.iter().copied())
            .map(move |elements| elements.saturating_mul(element))
    }

    /// The bytes up to the end of the last.
    pub(crate) fn extent(self, element: usize) -> usize {
        let blocks = self
            .offsets
            .iter()
            .zip(self.counts)
            .filter(|block| *block.1 > 0);
        blocks
            .map(|(offset, count)| offset.saturating_add(*count))
            .max()
            .unwrap_or(0)
            .saturating_mul(element)
    }
}

impl Group {
    /// Runs an uneven exchange, whose table lacks its last list. Members first tell each other where
    /// they want their blocks, as many at a time as their slots have room for.
    pub(super) fn exchange_unevenly(&self, call: &Call<'_>) -> Result<()> {
        let (size, own, context) = (
            self.members().size() as usize,
            self.rank() as usize,
            &self.members.common.context,
        );
        let Storage::Slots(slots, _) = &self.members.storage else {
            bail!("it needs a team");
        };
        let wishes = |rank: usize| {
            self.memory()
                .field(control::slot_fields(slots.of(rank as u32))[3])
        };
        let (mut table, most) = (call.table.to_vec(), wishes(own).len() / 16);
        table.resize(5 * size, 0);
        for first in (0..size).step_by(most) {
            let distances =
                (first..size.min(first + most)).map(|distance| (distance, distance % most * 16));
            if first > 0 {
                self.sync()?;
            }
            for (distance, at) in distances.clone() {
                let sender = (own + size - distance) % size;
                let wish = [table[2 * size + sender], table[3 * size + sender]];
                context.put(
                    wishes(sender).part(at, 16),
                    bytemuck::bytes_of(&wish).into(),
                    self.members().at(sender as u32),
                )?;
            }
            context.quiet()?;
            self.sync()?;
            for (distance, at) in distances {
                let (receiver, mut wish) = ((own + distance) % size, [0usize; 2]);
                oxshmem_framework::SpanMut::from(bytemuck::bytes_of_mut(&mut wish))
                    .copy_from(wishes(own).part(at, 16).own().span());
                let ([offset, wanted], sent) = (wish, table[size + receiver]);
                if wanted != sent {
                    bail!(
                        "this PE sends {sent} bytes to member {receiver} of the team, which expects {wanted}"
                    );
                } else if offset.saturating_add(sent) > call.dest.len() {
                    bail!(
                        "the block for member {receiver} of the team runs past the end of symmetric memory: do all give the same dest?"
                    );
                }
                table[4 * size + receiver] = offset;
            }
        }
        // This is a barrier too: a component need not wait for all, and the next exchange would write
        // over the wishes.
        let [none_has_dest] = self.least([call.dest.is_empty().into()])?;
        match (none_has_dest, call.dest.is_empty()) {
            (1, _) => return Ok(()),
            (_, true) => bail!(
                "dest is not symmetric: all members give the same, even one that gets nothing"
            ),
            _ => {}
        }
        self.dispatch(&Call {
            table: table[..].into(),
            ..*call
        })
    }
}
