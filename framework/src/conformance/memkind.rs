//! The checks of a kind of host memory.

use std::sync::Arc;

use super::buffer::{compare, pattern};
use super::host::{Launcher, PES};
use super::{Check, Kit, checks, ensure};
use crate::{Block, MemKind, Result, SpanMut};

pub const CHECKS: &[Check<dyn MemKind>] = checks![
    blocks_are_aligned_and_apart,
    reserving_costs_nothing,
    new_bytes_are_zero,
    commit_keeps_old_bytes,
    failed_commit_changes_nothing,
    import_shares_the_bytes,
];

const PAGE: usize = 4096;
const STEP: usize = 256 << 10;
const RESERVED: usize = 4 * STEP;

/// The component on two PEs of one node.
pub fn start(kit: &Kit<dyn MemKind>) -> Result<[Arc<dyn MemKind>; 2]> {
    let launcher = Launcher::new(kit, PES, false);
    let kinds = [launcher.query(kit, 0, None)?, launcher.query(kit, 1, None)?];
    kinds.iter().try_for_each(|kind| kind.start())?;
    launcher.end_start_up();
    Ok(kinds)
}

/// A block, of which callers use only what its owner has committed.
struct Memory {
    block: Arc<dyn Block>,
}

impl Memory {
    fn new(kind: &dyn MemKind, committed: usize) -> Result<Self> {
        let block = kind.reserve(RESERVED, PAGE)?;
        block.commit(committed)?;
        Ok(Self { block })
    }

    fn span(&self, offset: usize, len: usize) -> Result<SpanMut<'_>> {
        let start = std::ptr::with_exposed_provenance_mut(self.block.address()? + offset);
        // SAFETY: the bytes are committed host memory.
        Ok(unsafe { SpanMut::new(start, len) })
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.span(offset, bytes.len())?.copy_from(bytes.into());
        Ok(())
    }

    fn expect(&self, offset: usize, bytes: &[u8], what: &str) -> Result<()> {
        let found = self.span(offset, bytes.len())?.read_only().to_vec();
        compare(&found, bytes, 0).map_err(|error| error.context(what))
    }
}

fn blocks_are_aligned_and_apart(kit: &Kit<dyn MemKind>) -> Result<()> {
    let [kind, _] = start(kit)?;
    let mut taken: Vec<(usize, Arc<dyn Block>)> = Vec::new();
    for align in (3..=26).map(|power| 1 << power) {
        let block = kind.reserve(STEP, align)?;
        let address = block.address()?;
        let is_aligned = address != 0 && address.is_multiple_of(align);
        ensure!(is_aligned, "{address:#x} is not aligned to {align:#x}");
        let is_apart = taken.iter().all(|it| it.0.abs_diff(address) >= STEP);
        ensure!(is_apart, "the block at {address:#x} overlaps another");
        block.commit(PAGE)?;
        ensure!(block.address()? == address, "commit moved the block");
        taken.push((address, block));
    }
    Ok(())
}

fn reserving_costs_nothing(kit: &Kit<dyn MemKind>) -> Result<()> {
    let [kind, _] = start(kit)?;
    let block = kind.reserve(64 << 30, PAGE)?;
    let resident = block.resident()?;
    ensure!(
        resident == 0,
        "{resident} bytes are resident before a commit"
    );
    block.commit(STEP)?;
    let memory = Memory { block };
    memory.write(0, pattern(0, STEP))?;
    let resident = memory.block.resident()?;
    // The largest huge page is the most that a kind could round up to.
    let is_plausible = (STEP..=1 << 30).contains(&resident);
    ensure!(
        is_plausible,
        "{resident} bytes are resident, of {STEP} written"
    );
    Ok(())
}

fn new_bytes_are_zero(kit: &Kit<dyn MemKind>) -> Result<()> {
    let [kind, _] = start(kit)?;
    // Later rounds may get what earlier ones have used.
    (0..3).try_for_each(|round| {
        let memory = Memory::new(&*kind, STEP)?;
        memory.expect(0, &vec![0; STEP], "in a new block")?;
        memory.write(0, pattern(round, STEP))?;
        memory.block.commit(2 * STEP)?;
        memory.expect(STEP, &vec![0; STEP], "in a block that has grown")?;
        memory.write(STEP, pattern(round, STEP))
    })
}

fn commit_keeps_old_bytes(kit: &Kit<dyn MemKind>) -> Result<()> {
    let [kind, _] = start(kit)?;
    let memory = Memory::new(&*kind, 0)?;
    let mut written = 0;
    for len in [1, PAGE + 1, STEP, STEP, RESERVED] {
        memory.block.commit(len)?;
        memory.expect(0, pattern(0, written), "after a commit")?;
        memory.write(0, pattern(0, len))?;
        written = len;
    }
    Ok(())
}

fn failed_commit_changes_nothing(kit: &Kit<dyn MemKind>) -> Result<()> {
    let [kind, _] = start(kit)?;
    let memory = Memory::new(&*kind, STEP)?;
    memory.write(0, pattern(0, STEP))?;
    let is_refused = memory.block.commit(1 << 50).is_err();
    ensure!(is_refused, "it committed far more than was reserved");
    memory.block.commit(2 * STEP)?;
    memory.expect(0, pattern(0, STEP), "after a failed commit")
}

fn import_shares_the_bytes(kit: &Kit<dyn MemKind>) -> Result<()> {
    let [kind, other] = start(kit)?;
    let owner = Memory::new(&*kind, STEP)?;
    owner.write(0, pattern(0, STEP))?;
    // Twice: each peer gets a ticket, and one that lets go leaves the owner's bytes alone.
    for round in 1..3 {
        let ticket = owner.block.export()?;
        let len = ticket.bytes.len();
        ensure!(len <= 256, "a ticket has {len} bytes");
        let peer = Memory {
            block: other.import(ticket)?,
        };
        peer.expect(0, pattern(round - 1, STEP), "what the owner had written")?;
        peer.write(0, pattern(round, STEP))?;
        owner.expect(0, pattern(round, STEP), "what the importer wrote")?;
        owner.block.commit((round + 1) * STEP)?;
        owner.write(round * STEP, pattern(9, STEP))?;
        peer.expect(round * STEP, pattern(9, STEP), "what was committed later")?;
    }
    owner.expect(0, pattern(2, STEP), "after the importers have gone")
}
