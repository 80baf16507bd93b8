//! The checks of a kind of host memory.

use std::sync::Arc;

use super::host::{Launcher, PES};
use super::memory::{Memory, PAGE, pattern};
use super::{Check, Kit, checks};
use crate::error::ensure;
use crate::{Block, MemKind, Result};

pub const CHECKS: &[Check<dyn MemKind>] = checks! {
    on_one_node:
        blocks_are_aligned_and_apart, reserving_costs_nothing, new_bytes_are_zero,
        commit_keeps_old_bytes, failed_commit_changes_nothing, import_shares_the_bytes;
};

const STEP: usize = 256 << 10;
const RESERVED: usize = 4 * STEP;

/// The component on two PEs.
type Kinds = [Arc<dyn MemKind>; 2];

fn on_one_node(kit: &Kit<dyn MemKind>, check: fn(Kinds) -> Result<()>) -> Result<()> {
    check(Launcher::new(kit, PES, false).start(kit, |kind| kind.start())?)
}

fn memory_of(block: Arc<dyn Block>) -> Result<Memory<Arc<dyn Block>>> {
    // SAFETY: no block is shorter, and the checks use only what its owner has committed.
    Ok(unsafe { Memory::at(block.address()?, RESERVED, block) })
}

fn committed(kind: &dyn MemKind, len: usize) -> Result<Memory<Arc<dyn Block>>> {
    let block = kind.reserve(RESERVED, PAGE)?;
    block.commit(len).and_then(|()| memory_of(block))
}

fn blocks_are_aligned_and_apart([kind, _]: Kinds) -> Result<()> {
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

fn reserving_costs_nothing([kind, _]: Kinds) -> Result<()> {
    let block = kind.reserve(64 << 30, PAGE)?;
    let resident = block.resident()?;
    ensure!(resident == 0, "{resident} bytes are resident at once");
    block.commit(STEP)?;
    let memory = memory_of(block)?;
    memory.write(0, pattern(0, STEP));
    let resident = memory.owner.resident()?;
    // The largest huge page is the most that a kind could round up to.
    let is_plausible = (STEP..=1 << 30).contains(&resident);
    ensure!(is_plausible, "{resident} of {STEP} bytes are resident");
    Ok(())
}

fn new_bytes_are_zero([kind, _]: Kinds) -> Result<()> {
    // Later rounds may get what earlier ones have used.
    (0..3).try_for_each(|round| {
        let memory = committed(&*kind, STEP)?;
        memory.expect(0, &vec![0; STEP], "in a new block")?;
        memory.write(0, pattern(round, STEP));
        memory.owner.commit(2 * STEP)?;
        memory.expect(STEP, &vec![0; STEP], "in a block that has grown")?;
        memory.write(STEP, pattern(round, STEP));
        Ok(())
    })
}

fn commit_keeps_old_bytes([kind, _]: Kinds) -> Result<()> {
    let memory = committed(&*kind, 0)?;
    let mut written = 0;
    for len in [1, PAGE + 1, STEP, STEP, RESERVED] {
        memory.owner.commit(len)?;
        memory.expect(0, pattern(0, written), "after a commit")?;
        memory.write(0, pattern(0, len));
        written = len;
    }
    Ok(())
}

fn failed_commit_changes_nothing([kind, _]: Kinds) -> Result<()> {
    let memory = committed(&*kind, STEP)?;
    memory.write(0, pattern(0, STEP));
    let is_refused = memory.owner.commit(1 << 50).is_err();
    ensure!(is_refused, "it committed far more than was reserved");
    memory.owner.commit(2 * STEP)?;
    memory.expect(0, pattern(0, STEP), "after a failed commit")
}

fn import_shares_the_bytes([kind, other]: Kinds) -> Result<()> {
    let owner = committed(&*kind, STEP)?;
    owner.write(0, pattern(0, STEP));
    // Twice: each peer gets a ticket, and one that lets go leaves the owner's bytes alone.
    for round in 1..3 {
        let ticket = owner.owner.export()?;
        let len = ticket.bytes.len();
        ensure!(len <= 256, "a ticket has {len} bytes");
        let peer = memory_of(other.import(ticket)?)?;
        peer.expect(0, pattern(round - 1, STEP), "what the owner had written")?;
        peer.write(0, pattern(round, STEP));
        owner.expect(0, pattern(round, STEP), "what the importer wrote")?;
        owner.owner.commit((round + 1) * STEP)?;
        owner.write(round * STEP, pattern(9, STEP));
        peer.expect(round * STEP, pattern(9, STEP), "what was committed later")?;
    }
    owner.expect(0, pattern(2, STEP), "after the importers have gone")
}
