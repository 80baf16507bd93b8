//! Who signals whom, and who copies from whom, by where the members are. These are pure functions.

/// A member's package, NUMA domain and last-level cache.
pub type Domains = [u32; 3];

/// Children of one member in one domain. It reads their lines in turn.
const FAN_IN: usize = 4;

/// Each member with its parent, in a tree that leaves each domain by one edge. Edges within narrower
/// domains come first.
pub fn edges(members: &[Domains]) -> Vec<(usize, usize)> {
    fn link(members: &[Domains], ranks: &[usize], level: usize, edges: &mut Vec<(usize, usize)>) {
        let are_together = |&a: &usize, &b: &usize| {
            members[a]
                .get(level)
                .is_some_and(|&domain| domain == members[b][level])
        };
        let mut heads = Vec::new();
        for domain in ranks.chunk_by(are_together) {
            if domain.len() > 1 {
                link(members, domain, level + 1, edges);
            }
            heads.push(domain[0]);
        }
        edges.extend((1..heads.len()).map(|index| (heads[index], heads[(index - 1) / FAN_IN])));
    }
    let (mut ranks, mut edges) = (Vec::from_iter(0..members.len()), Vec::new());
    ranks.sort_by_key(|&rank| members[rank]);
    link(members, &ranks, 0, &mut edges);
    edges
}

/// How one member gets a long broadcast, so that the data enters each domain once.
pub struct Relay {
    rank: usize,
    domains: Domains,
    /// For each level that divides the group further: how much of [`Domains`] names a domain there,
    /// and the first member of this one's.
    levels: Vec<(usize, usize)>,
}

impl Relay {
    pub fn new(members: &[Domains], rank: usize) -> Self {
        let (domains, mut sorted) = (members[rank], members.to_vec());
        sorted.sort_unstable();
        let count = |depth: usize| sorted.chunk_by(|a, b| a[..depth] == b[..depth]).count();
        let first = |depth: usize| {
            members
                .iter()
                .position(|it| it[..depth] == domains[..depth])
                .unwrap_or(rank)
        };
        let divides =
            |&depth: &usize| count(depth) > count(depth - 1) && count(depth) < members.len();
        let levels = (1..=domains.len())
            .filter(divides)
            .map(|depth| (depth, first(depth)))
            .collect();
        Self {
            rank,
            domains,
            levels,
        }
    }

    /// The most copies that data makes from the member that first holds it.
    pub fn depth(&self) -> usize {
        self.levels.len() + 1
    }

    /// Whom this member copies from, and how many stages after `holder` has the data. It is not that.
    pub fn source(&self, holder: usize, holders: &Domains) -> (usize, usize) {
        let mut source = holder;
        for (stage, &(depth, first)) in (1..).zip(&self.levels) {
            match first {
                _ if holders[..depth] == self.domains[..depth] => {}
                first if first == self.rank => return (source, stage),
                first => source = first,
            }
        }
        (source, self.depth())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages of two NUMA domains of two caches, with members dealt round the packages.
    fn dealt(count: u32) -> Vec<Domains> {
        (0..count)
            .map(|rank| [rank % 2, rank % 4, rank % 8])
            .collect()
    }

    #[test]
    fn the_tree_spans_its_members_and_leaves_each_domain_once() {
        for count in [1, 2, 9, 37, 128] {
            let members = dealt(count);
            let edges = edges(&members);
            let parent = |rank| edges.iter().find(|edge| edge.0 == rank).map(|edge| edge.1);
            assert_eq!(edges.len(), members.len() - 1);
            for rank in 0..members.len() {
                let way =
                    Vec::from_iter(std::iter::successors(Some(rank), |&it| parent(it)).take(9));
                assert!(way.len() <= 6 && way.ends_with(&[0]), "{way:?}");
            }
            for (level, domains) in [2, 4, 8].into_iter().enumerate() {
                let crosses =
                    |edge: &&(usize, usize)| members[edge.0][level] != members[edge.1][level];
                assert_eq!(
                    edges.iter().filter(crosses).count() as u32,
                    domains.min(count) - 1
                );
            }
        }
    }

    #[test]
    fn a_broadcast_enters_each_domain_once_and_nobody_copies_too_soon() {
        let members = dealt(37);
        for holder in 0..members.len() {
            let source = |rank| match rank == holder {
                true => (holder, 0),
                false => Relay::new(&members, rank).source(holder, &members[holder]),
            };
            let others = || (0..members.len()).filter(|&rank| rank != holder);
            assert!(others().all(|rank| source(source(rank).0).1 < source(rank).1));
            for (level, domains) in [2, 4, 8].into_iter().enumerate() {
                let crosses =
                    |&rank: &usize| members[rank][level] != members[source(rank).0][level];
                assert_eq!(others().filter(crosses).count(), domains - 1);
            }
        }
    }
}
