//! Which members share a node, and who carries what between nodes. These are pure functions.

use std::collections::BTreeMap;
use std::ops::Range;

/// The members in *order*: node by node, and by rank within each. Nodes are numbered in the order of
/// their leaders, which are their first members.
pub struct Layout {
    /// Where each node starts in that order, and then the size.
    starts: Vec<u32>,
    /// The ranks in that order, and each rank's position in it. Empty if ranks are in order already.
    ranks: Vec<u32>,
    positions: Vec<u32>,
    /// The sizes that nodes have, ascending.
    sizes: Vec<u32>,
}

/// One network message of an exchange: what a whole node sends to some members of another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parcel {
    pub from: u32,
    pub to: u32,
    /// It is for the members of `to` at this index, and at every `parts`-th after it.
    pub part: u32,
    /// The indices in their nodes of the members that send and receive it.
    pub sender: u32,
    pub receiver: u32,
    /// Its place in the receiver's buffer.
    pub slot: u32,
}

impl Layout {
    /// From a number for each rank that is equal on one node.
    pub fn new(nodes: &[u32]) -> Self {
        let (mut numbers, mut members) = (BTreeMap::new(), Vec::<Vec<u32>>::new());
        for (rank, node) in (0..).zip(nodes) {
            let number = *numbers.entry(node).or_insert(members.len());
            members.resize_with(members.len().max(number + 1), Vec::new);
            members[number].push(rank);
        }
        let mut sizes = Vec::from_iter(members.iter().map(|node| node.len() as u32));
        let mut starts = vec![0];
        sizes
            .iter()
            .for_each(|size| starts.push(starts[starts.len() - 1] + size));
        sizes.sort_unstable();
        sizes.dedup();
        let ranks = Some(members.concat())
            .filter(|ranks| !ranks.is_sorted())
            .unwrap_or_default();
        let mut positions = vec![0; ranks.len()];
        (0..)
            .zip(&ranks)
            .for_each(|(position, &rank)| positions[rank as usize] = position);
        Self {
            starts,
            ranks,
            positions,
            sizes,
        }
    }

    pub fn nodes(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    pub fn is_in_order(&self) -> bool {
        self.ranks.is_empty()
    }

    pub fn smallest(&self) -> u32 {
        self.sizes[0]
    }

    pub fn largest(&self) -> u32 {
        self.sizes[self.sizes.len() - 1]
    }

    pub fn positions(&self, node: u32) -> Range<u32> {
        self.starts[node as usize]..self.starts[node as usize + 1]
    }

    pub fn size_of(&self, node: u32) -> u32 {
        self.positions(node).len() as u32
    }

    pub fn rank_at(&self, position: u32) -> u32 {
        self.ranks
            .get(position as usize)
            .copied()
            .unwrap_or(position)
    }

    pub fn members(&self, node: u32) -> impl Iterator<Item = u32> + Clone {
        self.positions(node).map(|position| self.rank_at(position))
    }

    pub fn member(&self, node: u32, index: u32) -> u32 {
        self.rank_at(self.starts[node as usize] + index)
    }

    /// A member's node, and its index there.
    pub fn find(&self, rank: u32) -> (u32, u32) {
        let position = self.positions.get(rank as usize).copied().unwrap_or(rank);
        let node = self.starts.partition_point(|&start| start <= position) - 1;
        (node as u32, position - self.starts[node])
    }

    /// The blocks that one slot holds, on a node of `size` members.
    pub fn slot_blocks(&self, size: u32, parts: u32) -> usize {
        self.largest() as usize * size.div_ceil(parts) as usize
    }

    /// For an exchange of `len` bytes between each two members: the fewest parcels between two nodes
    /// for which no member needs more than `limit` bytes of its buffer, and how many that is.
    pub fn parts(&self, len: usize, limit: usize) -> Option<(u32, usize)> {
        let room = |parts: u32| {
            let slots = |size| ((self.nodes() - 1) * parts).div_ceil(size) as usize;
            let blocks = self
                .sizes
                .iter()
                .map(|&size| slots(size) * self.slot_blocks(size, parts));
            (parts, blocks.max().unwrap_or(0).saturating_mul(len))
        };
        let powers = (0..=self.largest().next_power_of_two().ilog2()).map(|power| 1 << power);
        powers.map(room).find(|&(_, room)| room <= limit)
    }

    /// The parcels that a member sends, or else those that it receives. A node's members take turns.
    pub fn parcels(
        &self,
        (node, index): (u32, u32),
        parts: u32,
        sends: bool,
    ) -> impl Iterator<Item = Parcel> + Clone {
        let (nodes, size) = (self.nodes(), self.size_of(node));
        (index..(nodes - 1) * parts)
            .step_by(size as usize)
            .filter_map(move |number| {
                let (distance, part) = (number / parts + 1, number % parts);
                let (from, to) = if sends {
                    (node, (node + distance) % nodes)
                } else {
                    ((node + nodes - distance) % nodes, node)
                };
                let (sender, receiver, slot) = (
                    number % self.size_of(from),
                    number % self.size_of(to),
                    number / self.size_of(to),
                );
                (part < self.size_of(to)).then_some(Parcel {
                    from,
                    to,
                    part,
                    sender,
                    receiver,
                    slot,
                })
            })
    }
}

/// The bounds of `count` shares of `len` bytes, followed by empty ones up to `members`.
pub fn shares(len: usize, count: u32, members: u32) -> Vec<usize> {
    let share = len.div_ceil(count as usize).next_multiple_of(64);
    (0..=members as usize)
        .map(|index| len.min(index * share))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn parcels(layout: &Layout, parts: u32, sends: bool) -> Vec<Parcel> {
        let members = (0..layout.nodes())
            .flat_map(|node| (0..layout.size_of(node)).map(move |index| (node, index)));
        let mut all =
            Vec::from_iter(members.flat_map(|member| layout.parcels(member, parts, sends)));
        all.sort_by_key(|it| (it.from, it.to, it.part));
        all
    }

    #[test]
    fn members_are_found_whatever_their_placement() {
        let layout = Layout::new(&[7, 3, 7, 9, 3, 7]);
        let members =
            Vec::from_iter((0..layout.nodes()).map(|node| Vec::from_iter(layout.members(node))));
        assert_eq!(members, [vec![0, 2, 5], vec![1, 4], vec![3]]);
        assert_eq!((layout.find(4), layout.member(0, 2)), ((1, 1), 5));
        assert!(!layout.is_in_order() && Layout::new(&[4, 4, 1]).is_in_order());
    }

    #[test]
    fn a_small_exchange_is_one_message_for_each_ordered_pair_of_nodes() {
        let dealt =
            |nodes: u32, each: u32| Vec::from_iter((0..nodes * each).map(|rank| rank % nodes));
        for nodes in [
            dealt(2, 64),
            dealt(64, 64),
            dealt(500, 1),
            vec![0, 0, 0, 1, 2, 2, 0],
        ] {
            let layout = Layout::new(&nodes);
            let (parts, _) = layout.parts(8, 64 << 10).unwrap();
            let sent = parcels(&layout, parts, true);
            assert_eq!(sent.len() as u32, layout.nodes() * (layout.nodes() - 1));
            assert_eq!(sent, parcels(&layout, parts, false));
        }
    }

    #[test]
    fn parcels_that_would_not_fit_are_split_and_never_share_a_slot() {
        let layout = Layout::new(&Vec::from_iter((0..300).map(|rank| rank / 128)));
        let (parts, room) = layout.parts(8, 64 << 10).unwrap();
        let sent = parcels(&layout, parts, true);
        assert_eq!((parts, &sent), (2, &parcels(&layout, parts, false)));
        assert_eq!(
            BTreeSet::from_iter(sent.iter().map(|it| (it.to, it.receiver, it.slot))).len(),
            sent.len()
        );
        let end = |it: &Parcel| {
            (it.slot as usize + 1) * layout.slot_blocks(layout.size_of(it.to), parts) * 8
        };
        assert!(sent.iter().all(|it| end(it) <= room));
        assert_eq!(layout.parts(1 << 10, 64 << 10), None);
    }
}
