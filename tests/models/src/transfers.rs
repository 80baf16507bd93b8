//! Counts the cache-line transfers of the sm component's barriers and short sums.

mod caches;
pub mod machine;

use std::sync::Arc;

use oxshmem_framework::{
    Call, Collectives, Component, Element, Operation, Operator, Params, Reduction, SHORT_BYTES,
    Scoll, Span, SpanMut, Standalone,
};

use self::caches::Transfer;
use self::machine::Polling::{self, AfterEveryWrite, AfterWords};
use crate::node::Node;

#[allow(unused_imports, reason = "not every file copies")]
mod real {
    include!(concat!(env!("OUT_DIR"), "/transfers-real.rs"));
}

/// Calls that fill the caches, and calls that are counted. One more follows, so that those end as
/// any other does.
const WARM_UP: usize = 3;
const COUNTED: usize = 4;
/// For the one edge between two sockets: a claim and a fetch of a line, up and down.
const HANDFUL: usize = 4;

/// How ranks go to 2 packages of 2 NUMA domains of 2 caches.
#[derive(Clone, Copy, Debug)]
enum Placement {
    InOrder,
    RoundRobin,
}

const PLACEMENTS: [Placement; 2] = [Placement::InOrder, Placement::RoundRobin];

#[derive(Clone, Copy)]
struct Case {
    pes: usize,
    placement: Placement,
    /// The bytes of a sum, or 0 for a barrier.
    len: usize,
    polling: Polling,
    is_flat: bool,
}

/// Of one call: each is the most that any counted call had.
struct Figures {
    transfers: usize,
    with_data: usize,
    across_sockets: usize,
    chain: usize,
}

impl Case {
    fn new(pes: usize, placement: Placement, len: usize) -> Self {
        Self {
            pes,
            placement,
            len,
            polling: AfterWords,
            is_flat: false,
        }
    }

    fn domains(self, rank: usize) -> [u32; 3] {
        [2, 4, 8].map(|count| match self.placement {
            Placement::InOrder => (rank * count / self.pes) as u32,
            Placement::RoundRobin => (rank % count) as u32,
        })
    }

    fn call(self, team: &dyn Collectives, own: usize, nth: usize) {
        if self.len == 0 {
            return assert!(team.barrier().unwrap());
        }
        let given = |rank: usize| (rank * rank + nth) as u8;
        let (source, mut sums) = (vec![given(own); self.len], vec![0; self.len]);
        let (dest, source) = (SpanMut::from(&mut sums[..]), Span::from(&source[..]));
        let call = Call {
            // SAFETY: `add` touches `count` elements of one byte.
            reduction: unsafe { Reduction::new(Element::OTHER, 1, Operator::OTHER, add) },
            ..Call::new(Operation::REDUCE, dest.into(), source.into())
        };
        assert_eq!(team.run(&call).unwrap(), Some(self.len));
        let total = (0..self.pes).map(given).fold(0, u8::wrapping_add);
        assert_eq!(sums, vec![total; self.len]);
    }

    fn transfers(self) -> Vec<Vec<Transfer>> {
        let domains = Vec::from_iter((0..self.pes).map(|rank| self.domains(rank)));
        let sockets = domains.iter().map(|it| it[0]).collect();
        let node = Node::new(domains, 1, machine::wait);
        let size = self.pes.to_string();
        let flat = Vec::from_iter(self.is_flat.then_some(("flat_members", &*size)));
        let host = Arc::new(Standalone::default());
        let sm = real::scoll_sm::Sm::query(Params::from_pairs(&flat).unwrap(), host).unwrap();
        let open = |rank| sm.open(node.seen_by(rank)).unwrap().unwrap();
        let teams = Vec::from_iter((0..self.pes).map(open));
        let call = |pe: usize, nth| self.call(&*teams[pe], pe, nth);
        let calls = WARM_UP + COUNTED + 1;
        machine::run(sockets, node.addresses(), self.polling, calls, call)
    }

    /// Counts, and prints the figures.
    fn count(self) -> Figures {
        let calls = self.transfers();
        let most = |figure: &dyn Fn(usize) -> usize| {
            (WARM_UP..WARM_UP + COUNTED).map(figure).max().unwrap()
        };
        let those =
            |is_one: fn(&&Transfer) -> bool| most(&|nth| calls[nth].iter().filter(is_one).count());
        let end = |nth: usize| calls[nth].iter().map(|it| it.chain).max().unwrap();
        let figures = Figures {
            transfers: those(|_| true),
            with_data: those(|it| it.moves_data),
            across_sockets: those(|it| it.crosses_sockets),
            chain: most(&|nth| end(nth) - end(nth - 1)),
        };
        // Every PE has to be heard and told, so fewer means that accesses went unseen.
        assert!(figures.with_data >= 2 * (self.pes - 1) && figures.across_sockets >= 2);
        self.print(&figures);
        figures
    }

    fn print(self, figures: &Figures) {
        let shape = if self.is_flat { "flat" } else { "tree" };
        let call = match (self.len, self.polling) {
            (0, _) => "barrier".into(),
            (len, AfterWords) => format!("sum of {len} B"),
            (len, AfterEveryWrite) => format!("sum of {len} B, polled between its stores"),
        };
        println!(
            "{shape}, {} PEs {:?}, {call}: {} transfers ({:.2} a PE), {} with data, {} across sockets, chain {}",
            self.pes,
            self.placement,
            figures.transfers,
            figures.transfers as f64 / self.pes as f64,
            figures.with_data,
            figures.across_sockets,
            figures.chain,
        );
    }
}

unsafe extern "C" fn add(out: *mut u8, a: *const u8, b: *const u8, count: usize) {
    machine::read(a.addr(), count);
    machine::read(b.addr(), count);
    machine::write(out.addr(), count);
    for index in 0..count {
        // SAFETY: each has `count` bytes, and no other PE runs.
        unsafe { *out.add(index) = (*a.add(index)).wrapping_add(*b.add(index)) };
    }
}

#[test]
fn a_barrier_or_a_short_sum_takes_a_few_for_each_pe() {
    for placement in PLACEMENTS {
        for (len, for_each_pe) in [(0, 4), (8, 6), (SHORT_BYTES, 6)] {
            let figures = Case::new(128, placement, len).count();
            assert!(figures.transfers <= for_each_pe * 128);
            assert!(figures.across_sockets <= HANDFUL);
        }
    }
}

/// At worst every line is claimed and fetched twice: for its payload, and for its step.
#[test]
fn polls_between_a_payload_and_its_step_at_most_double_them() {
    for placement in PLACEMENTS {
        let case = Case::new(128, placement, SHORT_BYTES);
        let polling = AfterEveryWrite;
        let (usual, worst) = (case.count(), Case { polling, ..case }.count());
        assert!(usual.transfers < worst.transfers && worst.transfers <= 2 * usual.transfers);
        assert!(worst.with_data <= 6 * 128 && worst.across_sockets <= 2 * HANDFUL);
    }
}

#[test]
fn the_longest_chain_grows_with_the_logarithm() {
    for (placement, len) in PLACEMENTS.into_iter().zip([0, SHORT_BYTES]) {
        for pes in [32, 128, 512] {
            let chain = Case::new(pes, placement, len).count().chain;
            assert!(chain <= 6 * pes.ilog2() as usize);
        }
    }
}

#[test]
fn flat_flags_miss_every_target() {
    for (placement, len) in PLACEMENTS.into_iter().flat_map(|it| [(it, 0), (it, 8)]) {
        let (case, is_flat) = (Case::new(128, placement, len), true);
        let figures = Case { is_flat, ..case }.count();
        assert!(figures.with_data > 32 * 128);
        assert!(figures.across_sockets > 10 * HANDFUL);
        assert!(figures.chain >= 128 / 2);
    }
}
