//! Keeps every access within one allocated block, or one variable.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use super::variables;
use crate::base::{Result, bail};
use crate::memory::{Arena, HEAP, STATICS};
use crate::observe::caller::Caller;
use crate::observe::event::{Event, Fetched, Together, What};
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
pub(super) struct Blocks(RwLock<BTreeMap<usize, Block>>);

impl Blocks {
    fn at_or_before(&self, address: usize) -> Option<Block> {
        let blocks = self.0.read().unwrap_or_else(PoisonError::into_inner);
        blocks.range(..=address).next_back().map(|found| *found.1)
    }

    pub fn before(&self, world: &World, what: &What) -> Result<()> {
        let access = |name, address, len| self.access(world, name, (address, len));
        let both = |[dest, source]: [_; 2]| {
            self.access(world, "dest", dest)
                .and_then(|()| self.access(world, "source", source))
        };
        match *what {
            What::Put(transfer) | What::Get(transfer) => {
                both(transfer.ranges())?;
                transfer
                    .signal
                    .map_or(Ok(()), |(word, _)| access("sig_addr", word, 8))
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
            What::Lock(_, address, len) => access("lock", address, len),
            What::Together(who, Together::Move(call)) => {
                let ranges = who.with_group(&world.teams, |group| {
                    Ok(call.ranges(group.members().size(), group.rank()))
                });
                // The routine itself refuses a group that is not valid.
                ranges.map_or(Ok(()), both)
            }
            What::Together(
                _,
                Together::Free { block, .. } | Together::Reallocate { block, .. },
            ) => match self.at_or_before(block) {
                Some(old) if old.start == block && old.freed.is_some() => {
                    bail!("the block was freed already: it is {}", old.name())
                }
                Some(old) if (old.start + 1..old.end()).contains(&block) => {
                    bail!("ptr is not the start of a block, but inside {}", old.name())
                }
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// Memory that is not symmetric passes.
    pub fn access(&self, world: &World, name: &str, (address, len): (usize, usize)) -> Result<()> {
        let arena = world
            .memory
            .find(address, 1)
            .filter(|_| len > 0)
            .map(|it| it.arena());
        match arena.map(|arena| (arena.id, arena)) {
            Some((id, arena)) if id == HEAP || arena.is_space() => {
                self.access_block(arena, name, address, len)
            }
            Some((STATICS, _)) => match variables::around(address) {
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

    fn access_block(&self, arena: &Arena, name: &str, address: usize, len: usize) -> Result<()> {
        let excess = |block: &Block| address.saturating_add(len).saturating_sub(block.end());
        match self
            .at_or_before(address)
            .filter(|block| block.start >= arena.base())
        {
            Some(block) if block.freed.is_none() && excess(&block) == 0 => Ok(()),
            Some(block) if block.freed.is_none() => {
                let (excess, block) = (excess(&block), block.name());
                bail!("{name} runs {excess} bytes past the end of {block}")
            }
            Some(block) if address < block.end() => {
                bail!("use after free: {name} is in {}", block.name())
            }
            _ if !arena.is_space() => bail!("{name} is in the heap, but in no allocated block"),
            // A program may lay a space out itself, from its base.
            _ if self
                .at_or_before(arena.base() + arena.len() - 1)
                .is_none_or(|it| it.start < arena.base()) =>
            {
                Ok(())
            }
            _ => bail!("{name} is in a space, but in no allocated block"),
        }
    }

    pub fn after(&self, event: &Event, result: usize) {
        let What::Together(_, together) = event.what else {
            return;
        };
        let mut blocks = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let (old, new_len) = match together {
            Together::Allocate { len, .. } if result != 0 => (None, Some(len)),
            Together::Reallocate { block, len } if result != 0 => (Some(block), Some(len)),
            Together::Free { block, .. } => (Some(block), None),
            Together::DestroySpace(base, len) => {
                return blocks
                    .extract_if(base..base + len, |_, _| true)
                    .for_each(drop);
            }
            _ => return,
        };
        if let Some(old) = old.and_then(|old| blocks.get_mut(&old)) {
            old.freed = Some(event.callers.first());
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
        let (allocated, freed) = (event.callers.first(), None);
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
