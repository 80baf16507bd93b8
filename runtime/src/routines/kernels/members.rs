//! A space, as a device context's proxy reaches it.

use std::sync::Arc;

use oxshmem_framework::{Amo, Device, Error, Members, Result, Span, SpanMut};

use crate::base;
use crate::memory::{Arena, Dest, Source, Symmetric};
use crate::rma::Context;

pub(super) struct SpaceMembers {
    context: Arc<Context>,
    /// A proxy stops before its space goes, so this finds it.
    arena: u64,
    scratch: usize,
}

impl SpaceMembers {
    pub fn new(context: &Arc<Context>, arena: &Arena, scratch: usize) -> base::Result<Self> {
        let members = Self {
            context: context.clone(),
            arena: arena.id,
            scratch,
        };
        if (0..arena.members.size()).any(|pe| matches!(members.mapped(pe), Ok(None))) {
            context.prepare_device(members.locate(0, scratch, 1)?.0.own())?;
        }
        Ok(members)
    }

    fn arena(&self) -> Result<&Arena> {
        let arena = self.context.memory.arena(self.arena);
        arena.ok_or_else(|| Error::failed("the space has been destroyed"))
    }

    /// The bytes, and the job's number for `pe`.
    fn locate(&self, pe: u32, offset: usize, len: usize) -> Result<(Symmetric<'_>, u32)> {
        let arena = self.arena()?;
        let outside = || {
            Error::failed(format_args!(
                "{len} bytes at offset {offset} of member {pe} are outside the space"
            ))
        };
        Symmetric::within(arena, offset, len)
            .zip(arena.members.get(pe as i32))
            .ok_or_else(outside)
    }

    fn word(&self, pe: u32, offset: usize, width: usize, amo: Amo) -> Result<(Symmetric<'_>, u32)> {
        let (word, pe) = self.locate(pe, offset, width)?;
        if !matches!(width, 4 | 8) {
            return Err(Error::failed(format_args!(
                "an atomic cannot have {width} bytes"
            )));
        }
        Ok((self.context.word(word.address(), width, amo)?, pe))
    }
}

// SAFETY: a space and its mappings outlive its device contexts. Of one that grows, a program has
// addresses only in what is backed.
unsafe impl Members for SpaceMembers {
    fn device(&self) -> Result<Arc<dyn Device>> {
        let gpu = self.arena()?.segment.kind().gpu();
        gpu.map(|gpu| gpu.device.clone())
            .ok_or_else(|| Error::failed("the segment is host memory"))
    }

    fn own(&self) -> Result<u32> {
        let own = self.arena()?.members.rank_of(self.context.memory.job.pe);
        own.ok_or_else(|| Error::failed("this PE is not a member of the space"))
    }

    fn count(&self) -> Result<u32> {
        Ok(self.arena()?.members.size())
    }

    fn size(&self) -> Result<usize> {
        self.arena()
            .map(|arena| arena.growth.map_or(arena.len(), |growth| growth.limit))
    }

    fn mapped(&self, pe: u32) -> Result<Option<usize>> {
        let (start, pe) = self.locate(pe, 0, 0)?;
        let mapping = start
            .arena()
            .neighbour(pe)
            .and_then(|it| it.mapping.as_ref());
        Ok(mapping
            .filter(|it| it.is_known_to_device())
            .map(|it| it.address()))
    }

    fn scratch(&self) -> Result<usize> {
        Ok(self.scratch)
    }

    unsafe fn put(&self, pe: u32, offset: usize, source: Span<'_>) -> Result<()> {
        let (dest, pe) = self.locate(pe, offset, source.len())?;
        // SAFETY: the interface keeps it valid until the next quiet.
        let source = unsafe { Source::<true>::new(source.as_ptr(), source.len()) };
        Ok(self
            .context
            .put(dest, self.context.memory.place(source)?.local(), pe)?)
    }

    unsafe fn get(&self, pe: u32, offset: usize, dest: SpanMut<'_>) -> Result<()> {
        let (source, pe) = self.locate(pe, offset, dest.len())?;
        // SAFETY: as for a put.
        let dest = unsafe { Dest::<true>::new(dest.as_ptr(), dest.len()) };
        Ok(self
            .context
            .get(self.context.memory.place(dest)?.local(), source, pe)?)
    }

    fn post(&self, pe: u32, offset: usize, width: usize, amo: Amo) -> Result<()> {
        let (word, pe) = self.word(pe, offset, width, amo)?;
        Ok(self.context.post(word, amo, pe)?)
    }

    fn fetch(&self, pe: u32, offset: usize, width: usize, amo: Amo) -> Result<u64> {
        let (word, pe) = self.word(pe, offset, width, amo)?;
        Ok(self.context.fetch(word, amo, pe)?)
    }

    fn fence(&self) -> Result<()> {
        Ok(self.context.fence()?)
    }

    fn quiet(&self) -> Result<()> {
        Ok(self.context.quiet()?)
    }
}
