//! Reads `PMI_process_mapping`, which says which ranks share a host.

/// `(first host, hosts, ranks on each)`.
type Block = [u64; 3];

/// The ranks on the host of `rank`. A mapping such as `(vector,(0,2,4),(2,1,3))` lists blocks of
/// consecutive ranks, and repeats until all ranks are placed.
pub(super) fn neighbours(mapping: &str, rank: u32, size: u32) -> Option<Vec<u32>> {
    let blocks = mapping.strip_prefix("(vector,(")?.strip_suffix("))")?;
    let blocks: Vec<Block> = blocks.split("),(").map(block).collect::<Option<_>>()?;
    let hosts = blocks
        .iter()
        .cycle()
        .flat_map(|&[first, hosts, each]| (0..hosts * each).map(move |nth| first + nth / each));
    let here = hosts.clone().nth(rank as usize)?;
    Some(
        (0..size)
            .zip(hosts)
            .filter(|(_, host)| *host == here)
            .map(|(rank, _)| rank)
            .collect(),
    )
}

fn block(text: &str) -> Option<Block> {
    let numbers = text
        .split(',')
        .map(|number| number.parse::<u32>().ok().map(u64::from));
    let block: Block = numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
    (block[1] > 0 && block[2] > 0).then_some(block)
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
    fn a_malformed_mapping_is_refused() {
        for mapping in [
            "",
            "(vector,())",
            "(vector,(0,0,1))",
            "(vector,(0,1))",
            "(vector,(0,1,-1))",
        ] {
            assert_eq!(neighbours(mapping, 0, 2), None, "{mapping}");
        }
    }
}
