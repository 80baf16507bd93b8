//! Ordered sets of PEs.

use std::sync::Arc;

/// A list of distinct numbers. A member's rank is its place in it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Pes {
    Strided {
        start: u32,
        stride: i32,
        size: u32,
    },
    /// The members, and their ranks in ascending order of member.
    Listed(Arc<[u32]>, Arc<[u32]>),
}

impl Pes {
    /// 0 to `size - 1`.
    pub fn first(size: u32) -> Self {
        let (start, stride) = (0, 1);
        Self::Strided {
            start,
            stride,
            size,
        }
    }

    /// `list` is not empty. It is kept only if it is irregular.
    pub fn from_list(list: Vec<u32>) -> Self {
        let step = |pair: &[u32]| pair[1].wrapping_sub(pair[0]) as i32;
        let (start, size) = (list[0], list.len() as u32);
        let stride = list.windows(2).next().map_or(1, step);
        if list.windows(2).all(|pair| step(pair) == stride) {
            return Self::Strided {
                start,
                stride,
                size,
            };
        }
        let mut ranks = Vec::from_iter(0..size);
        ranks.sort_by_key(|&rank| list[rank as usize]);
        Self::Listed(list.into(), ranks.into())
    }

    #[inline]
    pub fn size(&self) -> u32 {
        match self {
            Self::Strided { size, .. } => *size,
            Self::Listed(list, _) => list.len() as u32,
        }
    }

    /// The member of `rank`, which is in range.
    #[inline]
    pub fn at(&self, rank: u32) -> u32 {
        match self {
            Self::Strided { start, stride, .. } => start.wrapping_add_signed(stride * rank as i32),
            Self::Listed(list, _) => list[rank as usize],
        }
    }

    #[inline]
    pub fn get(&self, rank: i32) -> Option<u32> {
        ((rank as u32) < self.size()).then(|| self.at(rank as u32))
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        (0..self.size()).map(|rank| self.at(rank))
    }

    pub fn rank_of(&self, member: u32) -> Option<u32> {
        let rank = match self {
            Self::Strided { start, stride, .. } => {
                (member.wrapping_sub(*start) as i32).wrapping_div(*stride) as u32
            }
            Self::Listed(_, ranks) => {
                *ranks.get(ranks.partition_point(|&rank| self.at(rank) < member))?
            }
        };
        (self.get(rank as i32) == Some(member)).then_some(rank)
    }

    /// In a list that rises, how many members are `limit` or less.
    pub fn count_up_to(&self, limit: u32) -> u32 {
        let mut low = 0;
        let mut high = self.size();
        while low < high {
            match low.midpoint(high) {
                middle if self.at(middle) <= limit => low = middle + 1,
                middle => high = middle,
            }
        }
        low
    }

    /// The members at a triplet of ranks, or `None` if it is empty, repeats or leaves the range.
    pub fn subset(&self, start: i32, stride: i32, size: i32) -> Option<Self> {
        let stride = if size == 1 { 1 } else { stride };
        if size < 1 || stride == 0 {
            return None;
        }
        self.get(start.checked_add(stride.checked_mul(size - 1)?)?)?;
        let first = self.get(start)?;
        Some(match self {
            Self::Strided { stride: outer, .. } => Self::Strided {
                start: first,
                stride: if size == 1 { 1 } else { outer * stride },
                size: size as u32,
            },
            Self::Listed(..) => {
                let indices = (0..size).map(|index| (start + index * stride) as u32);
                Self::from_list(indices.map(|index| self.at(index)).collect())
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn triplet_of(list: &[u32], (start, stride, size): (i32, i32, i32)) -> Option<Vec<u32>> {
        let is_valid = size == 1 || (size > 1 && stride != 0);
        let member = |index| {
            list.get(usize::try_from(start + index * stride).ok()?)
                .copied()
        };
        (0..size)
            .map(member)
            .collect::<Option<_>>()
            .filter(|_| is_valid)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 2000, ..Default::default() })]

        #[test]
        fn nested_splits_agree_with_plain_lists(
            pes in prop_oneof![
                prop::collection::btree_set(0u32..40, 1..30).prop_map(Vec::from_iter).prop_shuffle(),
                (1u32..40).prop_map(|size| (0..size).collect()),
            ],
            triplets in prop::collection::vec((-1..12, -3..4, -1..8), 1..5),
        ) {
            let mut list: Vec<u32> = pes;
            let mut members = Pes::from_list(list.clone());
            for triplet in triplets {
                let subset = members.subset(triplet.0, triplet.1, triplet.2);
                let expected = triplet_of(&list, triplet);
                prop_assert_eq!(subset.as_ref().map(|subset| subset.iter().collect()), expected.clone());
                if let (Some(subset), Some(expected)) = (subset, expected) {
                    (members, list) = (subset, expected);
                }
                for pe in 0..41 {
                    let position = list.iter().position(|&each| each == pe);
                    prop_assert_eq!(members.rank_of(pe), position.map(|index| index as u32));
                }
            }
        }
    }

    #[test]
    fn a_number_far_out_of_range_is_no_member() {
        let falling = Pes::from_list(vec![1, 0]);
        assert_eq!(falling.rank_of((1 << 31) + 1), None);
    }

    #[test]
    fn triplets_that_overflow_are_refused() {
        let members = Pes::first(8);
        assert_eq!(members.subset(1, i32::MAX, 3), None);
        assert_eq!(members.subset(0, i32::MIN, 3), None);
        assert_eq!(members.subset(0, 1 << 16, (1 << 16) + 1), None);
    }
}
