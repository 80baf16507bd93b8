//! Reads `PMI_process_mapping`, which says which ranks share a host.
//!
//! A mapping such as `(vector,(0,2,4),2,[(0,2,1)]x3)` places the ranks in order, and repeats until
//! all are placed. An item is a host for one rank, `(first host, hosts, ranks on each)`, or a list
//! of those in brackets with its number of repeats.

/// The ranks on the host of `rank`.
pub(super) fn neighbours(mapping: &str, rank: u32, size: u32) -> Option<Vec<u32>> {
    let mut parser = Parser {
        rest: mapping.strip_prefix("(vector,")?,
        size: size as usize,
    };
    let hosts = parser.list(Parser::item)?;
    if parser.rest != ")" {
        return None;
    }
    let here = &hosts[(rank as usize).checked_rem(hosts.len())?];
    let placed = (0..size).zip(hosts.iter().cycle());
    Some(
        placed
            .filter_map(|(rank, host)| (host == here).then_some(rank))
            .collect(),
    )
}

/// Each method gives the hosts of up to `size` consecutive ranks.
struct Parser<'a> {
    rest: &'a str,
    size: usize,
}

impl Parser<'_> {
    fn list(&mut self, item: fn(&mut Self) -> Option<Vec<u64>>) -> Option<Vec<u64>> {
        let mut hosts = item(self)?;
        while self.skip(",").is_some() {
            hosts.extend(item(self)?);
            hosts.truncate(self.size);
        }
        Some(hosts)
    }

    fn item(&mut self) -> Option<Vec<u64>> {
        if self.skip("[").is_none() {
            return self.block();
        }
        let hosts = self.list(Self::block)?;
        let repeats = self.number_after("]x")? as usize;
        let ranks = hosts.len().saturating_mul(repeats).min(self.size);
        Some(hosts.into_iter().cycle().take(ranks).collect())
    }

    fn block(&mut self) -> Option<Vec<u64>> {
        if self.skip("(").is_none() {
            return Some(vec![self.number_after("")?]);
        }
        let [first, hosts, each] = ["", ",", ","].map(|mark| self.number_after(mark));
        let (first, hosts, each) = (first?, hosts?, each?);
        self.skip(")")?;
        let ranks = (0..hosts * each).take(self.size);
        Some(ranks.map(|nth| first + nth / each).collect())
    }

    fn number_after(&mut self, mark: &str) -> Option<u64> {
        self.skip(mark)?;
        let digits = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let (number, rest) = self.rest.split_at(digits);
        self.rest = rest;
        number.parse::<u32>().ok().map(u64::from)
    }

    fn skip(&mut self, text: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(text)?;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::neighbours;

    #[test]
    fn blocks_follow_each_other_and_repeat() {
        assert_eq!(neighbours("(vector,(0,2,2))", 3, 4), Some(vec![2, 3]));
        assert_eq!(neighbours("(vector,(0,2,1))", 1, 5), Some(vec![1, 3]));
        assert_eq!(neighbours("(vector,(0,1,1))", 1, 3), Some(vec![0, 1, 2]));
        assert_eq!(
            neighbours("(vector,(0,1,3),(1,1,1))", 4, 6),
            Some(vec![0, 1, 2, 4, 5])
        );
    }

    #[test]
    fn single_hosts_and_repeated_lists_are_read() {
        for (mapping, rank, size, expected) in [
            ("(vector,0)", 0, 1, &[0][..]),
            ("(vector,(0,1,3),1)", 3, 4, &[3]),
            ("(vector,[(0,2,1)]x2)", 1, 4, &[1, 3]),
            ("(vector,2,[0,(1,1,2)]x2,2,0)", 1, 9, &[1, 4, 8]),
            ("(vector,[(0,4000000000,1)]x4000000000)", 2, 3, &[2]),
        ] {
            let found = neighbours(mapping, rank, size);
            assert_eq!(found.as_deref(), Some(expected), "{mapping}");
        }
    }

    #[test]
    fn a_malformed_mapping_is_refused() {
        for mapping in [
            "",
            "(vector,())",
            "(vector,(0,0,1))",
            "(vector,(0,1))",
            "(vector,(0,1,-1))",
            "(vector,[0]x0)",
            "(vector,[0,1])",
            "(vector,0",
        ] {
            assert_eq!(neighbours(mapping, 0, 2), None, "{mapping}");
        }
    }
}
