//! Keeps every access within one allocated block, or one variable.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use oxshmem_framework::{Arena as Segment, Result};

use super::variables;
use crate::copy::Blocks;
use crate::failure::bail;
use crate::observe::{Caller, Collective, Event, Fetched, Transfer, What};
use crate::raw::collectives::Participants;
use crate::world::World;

/// Bytes after a block that count as past its end, even if a freed block lay there.
const MARGIN: usize = 64;

#[derive(Clone, Copy)]
struct Block {
    start: usize,
    /// As the program asked, not rounded up.
    len: usize,
    allocated: Caller,
    freed: Option<Caller>,
}

impl Block {
    fn end(&self) -> usize {
        self.start + self.len
    }

    fn name(&self) -> String {
        let (len, start, allocated) = (self.len, self.start, self.allocated);
        let freed = self.freed.map(|freed| format!(" and freed at {freed}"));
        let freed = freed.unwrap_or_default();
        format!("the block of {len} bytes at {start:#x}, allocated at {allocated}{freed}")
    }
}

/// By first address. What is left of a freed block stays until its memory is reused.
#[derive(Default)]
pub(super) struct HeapBlocks(RwLock<BTreeMap<usize, Block>>);

impl HeapBlocks {
    fn at_or_before(&self, address: usize) -> Option<Block> {
        let blocks = self.0.read().unwrap_or_else(PoisonError::into_inner);
        blocks.range(..=address).next_back().map(|found| *found.1)
    }

    pub fn before(&self, world: &World, what: &What) -> Result<()> {
        let access = |name, address: *const u8, len| self.access(world, name, address.addr(), len);
        match *what {
            What::Put(transfer) | What::Get(transfer) => {
                let Transfer { dest, source, .. } = transfer;
                self.both_ends(world, dest, source, transfer.blocks)?;
                let signal = transfer.signal.map(|signal| signal.address);
                signal.map_or(Ok(()), |signal| access("sig_addr", signal.cast(), 8))
            }
            What::Atomic(atomic) => {
                if let Fetched::Stored(result) = atomic.fetched {
                    access("fetch", result, atomic.width)?;
                }
                access("dest", atomic.target, atomic.width)
            }
            What::Watch {
                variables,
                count,
                size,
                ..
            } => access("ivar", variables, count.saturating_mul(size)),
            What::Lock(_, address) => access("lock", address.cast(), 8),
            What::Collective(who, collective) => self.collective(world, who, collective),
            _ => Ok(()),
        }
    }

    fn collective(&self, world: &World, who: Participants, collective: Collective) -> Result<()> {
        let access = |name, address: *const u8, len| self.access(world, name, address.addr(), len);
        // The routine itself refuses a group that is not valid.
        let Some((size, index)) = who.place(world) else {
            return Ok(());
        };
        let size = size as usize;
        match collective {
            Collective::Broadcast {
                dest,
                source,
                len,
                root,
            } => {
                let is_root = root == index as i32;
                let fills_dest = !is_root || matches!(who, Participants::Team(_));
                access("source", source, if is_root { len } else { 0 })?;
                access("dest", dest, if fills_dest { len } else { 0 })
            }
            Collective::Collect {
                dest,
                source,
                len,
                is_fixed,
            } => {
                access("source", source, len)?;
                access(
                    "dest",
                    dest,
                    len.saturating_mul(if is_fixed { size } else { 1 }),
                )
            }
            Collective::Alltoall {
                dest,
                source,
                blocks,
            } => {
                let count = blocks.count.saturating_mul(size);
                self.both_ends(world, dest, source, Blocks { count, ..blocks })
            }
            Collective::Reduce {
                dest,
                source,
                count,
                size,
            } => {
                let whole = Blocks::contiguous(count.saturating_mul(size));
                self.both_ends(world, dest, source, whole)
            }
            Collective::Free { block } | Collective::Reallocate { block, .. } => {
                match self.at_or_before(block.addr()) {
                    Some(old) if old.start == block.addr() && old.freed.is_some() => {
                        bail!("the block was freed already: it is {}", old.name())
                    }
                    Some(old) if (old.start + 1..old.end()).contains(&block.addr()) => {
                        bail!("ptr is not the start of a block, but inside {}", old.name())
                    }
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    fn both_ends(
        &self,
        world: &World,
        dest: *mut u8,
        source: *const u8,
        blocks: Blocks,
    ) -> Result<()> {
        if blocks.is_empty() {
            return Ok(());
        }
        let (lowest, len) = blocks.extent(dest.addr(), blocks.dest_stride);
        self.access(world, "dest", lowest, len)?;
        let (lowest, len) = blocks.extent(source.addr(), blocks.source_stride);
        self.access(world, "source", lowest, len)
    }

    /// Memory outside the heap and the variables passes.
    pub fn access(&self, world: &World, name: &str, address: usize, len: usize) -> Result<()> {
        let place = world.segments.find_source(address, 1).filter(|_| len > 0);
        match place.map(|place| place.segment) {
            Some(Segment::HEAP) => self.access_heap(name, address, len),
            Some(Segment::STATICS) => match variables::around(address) {
                Some(variable) if len > variable.end - address => bail!(
                    "{len} bytes from {name} run past the end of the variable {}, which has {} bytes at {:#x}",
                    variable.name,
                    variable.end - variable.start,
                    variable.start
                ),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    fn access_heap(&self, name: &str, address: usize, len: usize) -> Result<()> {
        let excess = |block: &Block| address.saturating_add(len).saturating_sub(block.end());
        match self.at_or_before(address) {
            Some(block) if block.freed.is_none() && excess(&block) == 0 => Ok(()),
            Some(block) if block.freed.is_none() => {
                let (excess, block) = (excess(&block), block.name());
                bail!("{name} runs {excess} bytes past the end of {block}")
            }
            Some(block) if address < block.end() => {
                bail!("use after free: {name} is in {}", block.name())
            }
            _ => bail!("{name} is in the heap, but in no allocated block"),
        }
    }

    pub fn after(&self, event: &Event, result: usize) {
        let What::Collective(_, collective) = event.what else {
            return;
        };
        let (old, new_len) = match collective {
            Collective::Allocate { len, .. } if result != 0 => (None, Some(len)),
            Collective::Reallocate { block, len } if result != 0 => (Some(block), Some(len)),
            Collective::Free { block } => (Some(block), None),
            _ => return,
        };
        let mut blocks = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(old) = old.and_then(|old| blocks.get_mut(&old.addr())) {
            old.freed = Some(event.caller);
        }
        let Some(len) = new_len else { return };
        let (start, end) = (result, result + len);
        let last = blocks.range(..end).next_back().map(|found| *found.1);
        blocks.extract_if(start..end, |_, _| true).for_each(drop);
        let rest = end + MARGIN;
        if let Some(last) = last.filter(|last| last.end() > rest)
            && blocks.range(end..=rest).next().is_none()
        {
            blocks.insert(rest, last);
        }
        let (allocated, freed) = (event.caller, None);
        blocks.insert(
            start,
            Block {
                start,
                len,
                allocated,
                freed,
            },
        );
    }
}
