//! Stands in for the runtime's group on a node: its memory, laid out alike, and its long wait.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use oxshmem_framework::{
    Collectives, Error, FLAG_BYTES, Group, GroupFacts, LINES_BYTES, Operand, Place, Result,
    SpanMut, Strided,
};

use crate::checker;

#[repr(align(128))]
struct LinePair(UnsafeCell<[u8; 128]>);

/// Given a member and a word's address, waits until it has stored this much or more there.
type Wait = fn(usize, usize, u64) -> Result<()>;

pub struct Node {
    /// A count of sleepers that stays zero, then all flags, then all lines.
    memory: Box<[LinePair]>,
    domains: Vec<[u32; 3]>,
    polls: u32,
    wait: Wait,
}

// SAFETY: the members of a node run one at a time.
unsafe impl Sync for Node {}

impl Node {
    /// Members in these domains, that test a word `polls` times before they ask to wait for it.
    pub fn new(domains: Vec<[u32; 3]>, polls: u32, wait: Wait) -> Arc<Self> {
        let pairs = Self::lines_offset(domains.len(), domains.len()) / size_of::<LinePair>();
        let memory = (0..pairs).map(|_| LinePair([0; _].into())).collect();
        Arc::new(Self {
            memory,
            domains,
            polls,
            wait,
        })
    }

    /// One for the checker. Every sleep of the runtime's has a time limit, so a wait is a poll and
    /// wake-ups only shorten it.
    pub fn checked(size: usize, polls: u32) -> Arc<Self> {
        Self::new(vec![[0; 3]; size], polls, |_, word, least| {
            while checker::load(word, Acquire).unwrap() < least {
                checker::pause();
            }
            Ok(())
        })
    }

    pub fn size(&self) -> usize {
        self.domains.len()
    }

    pub fn addresses(&self) -> Range<usize> {
        let memory = self.memory.as_ptr_range();
        memory.start.addr()..memory.end.addr()
    }

    fn flag_offset(rank: usize) -> usize {
        size_of::<LinePair>() + rank * FLAG_BYTES
    }

    fn lines_offset(size: usize, rank: usize) -> usize {
        Self::flag_offset(size).next_multiple_of(size_of::<LinePair>()) + rank * LINES_BYTES
    }

    pub fn seen_by(self: &Arc<Self>, rank: usize) -> Arc<dyn Group> {
        Arc::new(View(self.clone(), rank as u32))
    }
}

struct View(Arc<Node>, u32);

// SAFETY: a place is within the node's memory, which the view keeps.
unsafe impl Group for View {
    fn facts(&self) -> Result<GroupFacts> {
        Ok(GroupFacts {
            rank: self.1,
            size: self.0.size() as u32,
            buffer_len: 0,
            polls: self.0.polls,
            is_on_node: true,
            is_transient: false,
            can_be_divided: false,
        })
    }

    fn place(&self, index: u32) -> Result<Option<Place>> {
        let (node, rank) = (&self.0, index as usize);
        let start = node.memory.as_ptr().expose_provenance();
        Ok(Some(Place {
            index,
            domains: node.domains[rank],
            flag: start + Node::flag_offset(rank),
            lines: start + Node::lines_offset(node.size(), rank),
            sleepers: node.memory[0].0.get().expose_provenance(),
        }))
    }

    fn claim_lines(&self) -> Result<bool> {
        Ok(true)
    }

    fn wait(&self, rank: Option<u32>, word: SpanMut<'_>, least: u64, _: bool) -> Result<()> {
        (self.0.wait)(rank.unwrap() as usize, word.as_ptr().addr(), least)
    }

    unused! {
        pe(u32) -> u32;
        nodes() -> Vec<u32>;
        claim(usize) -> Option<usize>;
        counters() -> Operand<'_>;
        buffer(usize, bool, bool) -> Option<Operand<'_>>;
        put(u32, Operand<'_>, Operand<'_>, bool) -> ();
        put_signal(u32, Operand<'_>, Operand<'_>, bool, Operand<'_>) -> ();
        put_strided(u32, Operand<'_>, Operand<'_>, Strided) -> ();
        get(u32, Operand<'_>, Operand<'_>, bool) -> ();
        add(u32, Operand<'_>, u64) -> ();
        quiet() -> ();
        wake(SpanMut<'_>) -> ();
        idle() -> ();
        subgroup(Vec<u32>) -> Arc<dyn Collectives>;
        fallback() -> Arc<dyn Collectives>;
    }
}
