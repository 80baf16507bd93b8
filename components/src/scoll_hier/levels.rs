//! Collectives in two levels: within each node, and along the lanes.

use oxshmem_framework::{
    Call, Collectives, Error, Operand, Operation, Result, SHORT_BYTES, SpanMut,
};

use super::Team;
use super::layout::shares;
use crate::scratch::{Scratch, word_in};

/// A subgroup has a component that takes every call.
fn run(subgroup: &dyn Collectives, call: Call<'_>) -> Result<usize> {
    subgroup
        .run(&call)?
        .ok_or_else(|| Error::failed("a subgroup has declined a call"))
}

impl Team {
    pub(super) fn leaders(&self) -> Option<&dyn Collectives> {
        self.lane.as_deref().filter(|_| self.index == 0)
    }

    /// Gives the node what its leader has in `operand`.
    pub(super) fn hand_out(&self, operand: Operand<'_>) -> Result<()> {
        run(
            &*self.near,
            Call::new(Operation::BROADCAST, operand, operand),
        )
        .map(drop)
    }

    /// How many lanes carry `len` bytes, and the bounds of the node's members' shares.
    fn shares(&self, len: usize) -> (u32, Vec<usize>) {
        match (len / self.share).min(self.layout.smallest() as usize) as u32 {
            ..=1 => (1, vec![0, len]),
            lanes => (lanes, shares(len, lanes, self.places.len() as u32)),
        }
    }

    /// This member's lane and its share, if it has one.
    fn own_share(&self, bounds: &[usize]) -> Option<(&dyn Collectives, std::ops::Range<usize>)> {
        let share = *bounds.get(self.index as usize)?..*bounds.get(self.index as usize + 1)?;
        self.lane
            .as_deref()
            .zip(Some(share).filter(|it| !it.is_empty()))
    }

    /// Gives the node the shares of `dest` that its lanes have.
    fn join_shares(&self, dest: Operand<'_>, (lanes, bounds): &(u32, Vec<usize>)) -> Result<()> {
        if *lanes == 1 {
            return self.hand_out(dest);
        }
        let own = dest.part(bounds[self.index as usize]..bounds[self.index as usize + 1]);
        run(
            &*self.near,
            Call {
                table: bounds[..].into(),
                ..Call::new(Operation::GATHER, dest, own)
            },
        )
        .map(drop)
    }

    pub(super) fn broadcast(&self, call: &Call<'_>) -> Result<()> {
        let ((root_node, root), shares) =
            (self.layout.find(call.root), self.shares(call.dest.len()));
        if self.node == root_node {
            run(&*self.near, Call { root, ..*call })?;
        }
        if let Some((lane, share)) = self.own_share(&shares.1) {
            let source = if call.root == self.facts.rank {
                call.source
            } else {
                call.dest
            };
            let (dest, source) = (call.dest.part(share.clone()), source.part(share));
            run(
                lane,
                Call {
                    dest,
                    source,
                    root: root_node,
                    skips_root: true,
                    ..*call
                },
            )?;
        }
        if self.node == root_node {
            Ok(())
        } else {
            self.join_shares(call.dest, &shares)
        }
    }

    /// Each lane gives all nodes the same bits for its share.
    pub(super) fn reduce(&self, call: &Call<'_>) -> Result<()> {
        let shares @ (lanes, _) = &self.shares(call.dest.len());
        let own = self.own_share(&shares.1);
        // A few lanes alone would take longer over the node's sources than all its members do.
        if *lanes > 1 && 2 * *lanes as usize >= self.places.len() {
            let dest = call
                .dest
                .part(shares.1[self.index as usize]..shares.1[self.index as usize + 1]);
            run(
                &*self.near,
                Call {
                    operation: Operation::REDUCE_SCATTER,
                    dest,
                    table: shares.1[..].into(),
                    ..*call
                },
            )?;
        } else {
            run(&*self.near, *call)?;
        }
        if let Some((lane, share)) = own {
            let share = call.dest.part(share);
            run(
                lane,
                Call {
                    dest: share,
                    source: share,
                    ..*call
                },
            )?;
        }
        self.join_shares(call.dest, shares)
    }

    /// Blocks are gathered node by node, and each leader then puts them in the order of their ranks.
    pub(super) fn gather(&self, call: &Call<'_>) -> Result<()> {
        let (layout, size) = (&self.layout, self.facts.size);
        let sorted = (!layout.is_in_order()).then(|| {
            let mut bounds = vec![0];
            (0..size).for_each(|at| {
                bounds.push(bounds[at as usize] + call.block(layout.rank_at(at)).len())
            });
            bounds
        });
        let bound = |position: u32| {
            sorted
                .as_ref()
                .map_or_else(|| call.bound(position), |it| it[position as usize])
        };
        let own = layout.positions(self.node);
        let (start, part) = (
            bound(own.start),
            call.dest.part(bound(own.start)..bound(own.end)),
        );
        let near = Vec::from_iter(
            (own.start..=own.end)
                .filter(|_| !call.table.is_empty())
                .map(|at| bound(at) - start),
        );
        // Out of order, a source that lies in `dest` could be written over before it is read.
        let mut saved = Scratch::default();
        let source = match sorted {
            Some(_) => {
                let copy = saved.first(call.source.len());
                copy.copy_from(call.source.span());
                copy.into()
            }
            None => call.source,
        };
        run(
            &*self.near,
            Call {
                dest: part,
                source,
                table: near[..].into(),
                ..*call
            },
        )?;
        if let Some(leaders) = self.leaders() {
            let starts = (0..layout.nodes()).map(|node| layout.positions(node).start);
            let nodes = Vec::from_iter(starts.chain([size]).map(bound));
            run(
                leaders,
                Call {
                    source: part,
                    table: nodes[..].into(),
                    ..*call
                },
            )?;
            if sorted.is_some() {
                let (whole, dest) = (saved.first(call.dest.len()), call.dest.span_mut());
                whole.copy_from(dest.read_only());
                for at in 0..size {
                    dest.part(call.block(layout.rank_at(at)))
                        .copy_from(whole.read_only().part(bound(at)..bound(at + 1)));
                }
            }
        }
        self.hand_out(call.dest)
    }

    /// Ranks are in order.
    pub(super) fn collect(&self, call: &Call<'_>) -> Result<usize> {
        let (mut total, mut saved) = (run(&*self.near, *call)?, Scratch::default());
        if let Some(leaders) = self.leaders() {
            let source = saved.first(total);
            source.copy_from(call.dest.part(0..total).span());
            total = run(
                leaders,
                Call {
                    source: source.into(),
                    ..*call
                },
            )?;
        }
        let mut word = total.to_ne_bytes();
        let word = Operand::from(SpanMut::from(&mut word[..]));
        self.hand_out(word)?;
        match word_in(word.span()) {
            0 => Ok(0),
            total => self.hand_out(call.room_for(total)?).map(|()| total),
        }
    }

    /// It is short, and ranks are in order.
    pub(super) fn scan(&self, call: &Call<'_>) -> Result<()> {
        let mut bytes = [0; SHORT_BYTES];
        let earlier = Operand::from(SpanMut::from(&mut bytes[..call.dest.len()]));
        earlier.span_mut().copy_from(call.source.span());
        let in_place = |operation| Call {
            operation,
            dest: earlier,
            source: earlier,
            ..*call
        };
        run(&*self.near, in_place(Operation::REDUCE))?;
        self.leaders()
            .map(|leaders| run(leaders, in_place(Operation::EXCLUSIVE_SCAN)))
            .transpose()?;
        self.hand_out(earlier)?;
        run(&*self.near, *call)?;
        call.reduction
            .combine(call.dest.span_mut(), earlier.span(), call.dest.span());
        Ok(())
    }
}
