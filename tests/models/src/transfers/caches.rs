//! A private cache for each PE, kept coherent by invalidation. Nothing is evicted or prefetched.

use std::collections::HashMap;

pub const LINE: usize = 64;

/// An access that the PE's own cache could not serve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    /// Otherwise the PE has the data, and only takes the line from those who share it.
    pub moves_data: bool,
    pub crosses_sockets: bool,
    /// The longest chain that it ends. A transfer follows its PE's last, and its line's last.
    pub chain: usize,
}

#[derive(Default)]
struct Line {
    /// One alone may write it.
    holders: Vec<usize>,
    chain: usize,
}

pub struct Caches {
    /// By PE.
    sockets: Vec<u32>,
    chains: Vec<usize>,
    lines: HashMap<usize, Line>,
}

impl Caches {
    pub fn new(sockets: Vec<u32>) -> Self {
        Self {
            chains: vec![0; sockets.len()],
            sockets,
            lines: HashMap::new(),
        }
    }

    /// `None` for a hit, and for a line's first use. The nearest holder supplies the data.
    pub fn access(&mut self, pe: usize, address: usize, writes: bool) -> Option<Transfer> {
        let line = self.lines.entry(address / LINE).or_default();
        if line.holders.is_empty() {
            line.holders.push(pe);
        }
        let holds = line.holders.contains(&pe);
        if holds && (!writes || line.holders.len() == 1) {
            return None;
        }
        let is_far = |&holder: &usize| self.sockets[holder] != self.sockets[pe];
        let crosses_sockets = match writes {
            true => line.holders.drain(..).any(|holder| is_far(&holder)),
            false => line.holders.iter().all(is_far),
        };
        line.holders.push(pe);
        line.chain = line.chain.max(self.chains[pe]) + 1;
        self.chains[pe] = line.chain;
        Some(Transfer {
            moves_data: !holds,
            crosses_sockets,
            chain: line.chain,
        })
    }
}

#[test]
fn a_line_passes_between_caches() {
    let mut caches = Caches::new(vec![0, 1, 1]);
    let mut access = |pe, address, writes| {
        let transfer = caches.access(pe, address, writes);
        transfer.map(|it| (it.moves_data, it.crosses_sockets, it.chain))
    };
    assert_eq!(access(0, 0, true), None);
    assert_eq!(access(1, 8, false), Some((true, true, 1)));
    assert_eq!(access(2, 63, false), Some((true, false, 2)));
    assert_eq!(access(0, 0, false), None);
    assert_eq!(access(1, 64, true), None);
    assert_eq!(access(1, 0, true), Some((false, true, 3)));
    assert_eq!(access(1, 0, true), None);
    assert_eq!(access(2, 0, true), Some((true, false, 4)));
}
