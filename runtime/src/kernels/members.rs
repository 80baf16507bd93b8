//! A space, as a device context's proxy reaches it.

use std::sync::Arc;

use oxshmem_framework::{Amo, Device, Members, Result, Span, SpanMut};

use crate::context::Issuer;
use crate::failure::bail;
use crate::kinds::Gpu;
use crate::spaces::Space;
use crate::transfer::Completion;

pub(super) struct SpaceMembers {
    /// Its context outlives the device context's closing.
    issuer: Issuer,
    device: Arc<dyn Device>,
    own: u32,
    scratch: usize,
    space: Arc<Space>,
}

impl SpaceMembers {
    pub fn new(issuer: Issuer, space: &Arc<Space>, gpu: &Gpu, scratch: usize) -> Result<Self> {
        let Some(own) = space.members.index_of(crate::world::current()?.pe) else {
            bail!("this PE is not a member of the space");
        };
        let members = Self {
            issuer,
            device: gpu.device.clone(),
            own,
            scratch: space.offset_of(scratch),
            space: space.clone(),
        };
        if (0..members.count()?).any(|pe| matches!(members.mapped(pe), Ok(None))) {
            issuer.prepare_device(space.memory().part(members.scratch, 1))?;
        }
        Ok(members)
    }

    /// The symmetric address, and the job's number for `pe`.
    fn locate(&self, pe: u32, offset: usize, len: usize) -> Result<(*mut u8, u32)> {
        let whole = self.space.memory();
        match self.space.members.get(pe as i32) {
            Some(pe) if offset <= whole.len && len <= whole.len - offset => {
                Ok((whole.part(offset, len).as_ptr(), pe))
            }
            _ => bail!("{len} bytes at offset {offset} of member {pe} are outside the space"),
        }
    }
}

// SAFETY: it keeps the space, and so its mappings, alive.
unsafe impl Members for SpaceMembers {
    fn device(&self) -> Result<Arc<dyn Device>> {
        Ok(self.device.clone())
    }

    fn own(&self) -> Result<u32> {
        Ok(self.own)
    }

    fn count(&self) -> Result<u32> {
        Ok(self.space.members.size())
    }

    fn size(&self) -> Result<usize> {
        Ok(self.space.memory().len)
    }

    fn mapped(&self, pe: u32) -> Result<Option<usize>> {
        let (_, pe) = self.locate(pe, 0, 0)?;
        Ok(self.space.mapped(pe).map(|memory| memory.address))
    }

    fn scratch(&self) -> Result<usize> {
        Ok(self.scratch)
    }

    unsafe fn put(&self, pe: u32, offset: usize, source: Span<'_>) -> Result<()> {
        let (from, len) = (source.as_ptr(), source.len());
        let (dest, pe) = self.locate(pe, offset, len)?;
        // SAFETY: the interface keeps the source valid until the next quiet.
        unsafe { self.issuer.put(dest, from, len, pe, Completion::AtQuiet) }
    }

    unsafe fn get(&self, pe: u32, offset: usize, dest: SpanMut<'_>) -> Result<()> {
        let (to, len) = (dest.as_ptr(), dest.len());
        let (source, pe) = self.locate(pe, offset, len)?;
        // SAFETY: as for a put.
        unsafe { self.issuer.get(to, source, len, pe, Completion::AtQuiet) }
    }

    fn post(&self, pe: u32, offset: usize, width: usize, amo: Amo) -> Result<()> {
        let (word, pe) = self.locate(pe, offset, width)?;
        self.issuer.post(word, width, amo, pe)
    }

    fn fetch(&self, pe: u32, offset: usize, width: usize, amo: Amo) -> Result<u64> {
        let (word, pe) = self.locate(pe, offset, width)?;
        self.issuer.fetch(word, width, amo, pe)
    }

    fn fence(&self) -> Result<()> {
        self.issuer.fence()
    }

    fn quiet(&self) -> Result<()> {
        self.issuer.quiet()
    }
}
