//! A pair's long broadcasts and collects among short collectives, through the whole of the sm component.

use std::cell::Cell;
use std::ptr;

use oxshmem_framework::{
    Call, Collectives, Operand, Operation, Residence, SHORT_BYTES, Span, SpanMut,
};

use crate::checker;

/// Too long for a line, so it is written in place.
const LONG: usize = SHORT_BYTES + 8;

/// A collective, as both members call it.
#[derive(Clone, Copy)]
enum Step {
    /// This many bytes from this root.
    Broadcast(usize, u32),
    /// This many bytes from each.
    Gather(usize),
    /// So many bytes from the first member and from the second.
    Collect([usize; 2]),
}

/// Each member's `dest` of broadcasts.
struct Dests(Box<[[Cell<u8>; LONG]; 2]>);

impl Dests {
    fn shared() -> Self {
        let dests = Self(Box::new([const { [const { Cell::new(0) }; _] }; _]));
        (0..2).for_each(|rank| checker::share_payload(dests.of(rank)));
        dests
    }

    fn of(&self, rank: usize) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.0[rank].as_ptr().expose_provenance())
    }

    /// Makes the `nth` call. A member uses its `dest` right before and right after.
    fn take(&self, team: &dyn Collectives, own: usize, nth: usize, step: Step) {
        let value = |rank: usize| (10 * nth + rank + 1) as u8;
        let source = [value(own); LONG];
        let source = |len: usize| Span::from(&source[..len]).into();
        let distance = |rank: isize| (rank - own as isize) * LONG as isize;
        let (start, copies) = (self.of(own), [2, distance(0), distance(1)]);
        // SAFETY: both copies are cells of `LONG` bytes, which outlive the call.
        let dest = |len| unsafe { Operand::new((start, len), &copies, Residence::MAPPED, true) };
        match step {
            Step::Collect(lens) => {
                let call = Call::new(Operation::COLLECT, dest(LONG), source(lens[own]));
                checker::write(start, 0);
                assert_eq!(team.run(&call).unwrap(), Some(lens[0] + lens[1]));
                assert_eq!(checker::read(start), value(0), "wrong payload");
                assert_eq!(self.0[own][lens[0]].get(), value(1), "wrong payload");
            }
            Step::Broadcast(len, root) => {
                let call = Call::new(Operation::BROADCAST, dest(len), source(len));
                checker::write(start, 0);
                assert_eq!(team.run(&Call { root, ..call }).unwrap(), Some(len));
                assert_eq!(checker::read(start), value(root as usize), "wrong payload");
            }
            Step::Gather(len) => {
                let mut blocks = vec![0; 2 * len];
                let dest = SpanMut::from(&mut blocks[..]).into();
                let done = team.run(&Call::new(Operation::GATHER, dest, source(len)));
                assert_eq!(done.unwrap(), Some(2 * len));
                let expected = [0, 1].map(|rank| vec![value(rank); len]).concat();
                assert_eq!(blocks, expected, "wrong payload");
            }
        }
    }
}

macro_rules! protocol {
    () => {
        "broadcast"
    };
}

macro_rules! models {
    () => {
        use std::sync::Arc;

        use oxshmem_framework::{Component, SHORT_BYTES, Scoll, Standalone};

        use self::scoll_sm::signals::{self, WORD};
        use super::Step::{self, Broadcast, Collect, Gather};
        use super::{Dests, LONG};
        use crate::checker::explore;
        use crate::node::Node;

        pub fn long_ones_back_to_back() {
            pair(&[Broadcast(LONG, 0), Broadcast(LONG, 0)]);
            pair(&[Broadcast(LONG, 0), Broadcast(LONG, 1)]);
        }

        pub fn a_long_one_then_exchanges() {
            pair(&[Broadcast(LONG, 0), Gather(WORD), Gather(SHORT_BYTES)]);
            pair(&[Broadcast(LONG, 0), Gather(SHORT_BYTES), Gather(WORD)]);
        }

        /// The receiver of a word leaves its flag a step behind.
        pub fn a_long_one_among_short_ones() {
            pair(&[Broadcast(WORD, 0), Broadcast(LONG, 0), Broadcast(WORD, 0)]);
        }

        /// Short blocks travel with their lengths, unless the other's is long.
        pub fn collects_among_others() {
            pair(&[
                Collect([WORD, 2 * WORD]),
                Collect([WORD, SHORT_BYTES]),
                Gather(WORD),
            ]);
            pair(&[
                Broadcast(WORD, 0),
                Collect([WORD, 2 * WORD]),
                Broadcast(LONG, 1),
            ]);
        }

        /// Keep `steps` few: each adds stale values for a load to see, and six take about a minute.
        fn pair(steps: &'static [Step]) {
            let host = Arc::new(Standalone::default());
            let sm = scoll_sm::Sm::query(Default::default(), host).unwrap();
            explore(2, 1, move |pes| {
                let (node, dests) = (Node::checked(pes, 1), Dests::shared());
                shared_members!(&node);
                let teams = [0, 1].map(|rank| sm.open(node.seen_by(rank)).unwrap().unwrap());
                move |own: usize| {
                    for (nth, &step) in steps.iter().enumerate() {
                        dests.take(&*teams[own], own, nth, step);
                    }
                }
            });
        }
    };
}

holds!(
    long_ones_back_to_back,
    a_long_one_then_exchanges,
    a_long_one_among_short_ones,
    collects_among_others
);
include!(concat!(env!("OUT_DIR"), "/broadcast.rs"));
