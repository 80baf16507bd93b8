//! Device addresses that are backed piece by piece.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use oxshmem_framework::{Error, Reservation, Result, Ticket};

use crate::shared::Shared;
use crate::ticket::{Export, wrong_ticket};
use crate::{Piece, Target, lock};

pub struct Reserved {
    shared: Arc<Shared>,
    base: usize,
    len: usize,
    granularity: usize,
    /// By their offsets.
    pieces: Mutex<BTreeMap<usize, (Piece, Target)>>,
    /// The first piece's, once it is exported. While no such descriptor is open, CUDA's driver takes
    /// over a millisecond longer to make and close each.
    first_descriptor: Mutex<Option<OwnedFd>>,
}

impl Reserved {
    pub fn new(shared: &Arc<Shared>, len: usize) -> Result<Self> {
        shared.with(|gpu| {
            let memory = gpu.virtual_memory()?;
            let granularity = memory.granularity()?;
            let len = (len.max(1).checked_next_multiple_of(granularity))
                .ok_or_else(|| Error::failed(format_args!("cannot reserve {len} bytes")))?;
            let base = memory.reserve(len, granularity)?;
            shared.reserved.add(base, len, ());
            Ok(Self {
                shared: shared.clone(),
                base,
                len,
                granularity,
                pieces: Mutex::default(),
                first_descriptor: Mutex::default(),
            })
        })
    }

    /// Maps a peer's memory, or else new memory.
    fn back(&self, offset: usize, len: usize, peers: Option<OwnedFd>) -> Result<()> {
        let (mut pieces, end) = (lock(&self.pieces), offset.saturating_add(len));
        let before = pieces.range(..end).next_back();
        let is_free = before.is_none_or(|(start, (piece, _))| start + piece.len <= offset);
        let is_whole = [offset, len].map(|it| it % self.granularity) == [0, 0];
        if !is_free || !is_whole || len == 0 || end > self.len {
            return Err(Error::failed(format_args!(
                "the {len} bytes at offset {offset} are not a free part of the {} that are \
                 reserved, in whole units of {}",
                self.len, self.granularity
            )));
        }
        let target = peers.as_ref().map_or(Target::Own, |_| Target::Imported);
        let address = self.base + offset;
        // SAFETY: the addresses are reserved, and not mapped.
        let piece =
            (self.shared).with(|gpu| unsafe { gpu.virtual_memory()?.map(address, len, peers) })?;
        self.shared.symmetric.add(address, len, target);
        pieces.insert(offset, (piece, target));
        Ok(())
    }
}

// SAFETY: the addresses are freed, and a piece is unmapped, only as the trait says.
unsafe impl Reservation for Reserved {
    fn address(&self) -> Result<usize> {
        Ok(self.base)
    }

    fn granularity(&self) -> Result<usize> {
        Ok(self.granularity)
    }

    fn commit(&self, offset: usize, len: usize) -> Result<()> {
        self.back(offset, len, None)
    }

    fn export(&self, offset: usize) -> Result<Ticket> {
        let pieces = lock(&self.pieces);
        let Some((piece, Target::Own)) = pieces.get(&offset) else {
            return Err(no_piece(offset, "committed"));
        };
        self.shared.with(|gpu| {
            let descriptor = gpu.virtual_memory()?.share(piece)?;
            if offset == 0 {
                *lock(&self.first_descriptor) = descriptor.try_clone().ok();
            }
            let ticket = Ticket {
                bytes: Vec::new(),
                descriptor: Some(descriptor),
            };
            Export::wrap(gpu, ticket, piece.len, 0)
        })
    }

    fn import(&self, offset: usize, len: usize, ticket: Ticket) -> Result<()> {
        let export = self.shared.with(|gpu| Export::open(gpu, &ticket.bytes))?;
        let descriptor = ticket.descriptor.ok_or_else(wrong_ticket)?;
        if export.len != len {
            return Err(Error::failed(format_args!(
                "a piece is mapped only as a whole, and the peer's does not have {len} bytes"
            )));
        }
        self.back(offset, len, Some(descriptor))
    }

    unsafe fn release(&self, offset: usize) -> Result<()> {
        let mut pieces = lock(&self.pieces);
        let (piece, _) = (pieces.remove(&offset)).ok_or_else(|| no_piece(offset, "mapped"))?;
        lock(&self.first_descriptor).take_if(|_| offset == 0);
        self.shared.symmetric.remove(piece.address);
        // SAFETY: the caller's promise.
        (self.shared).tidy(|gpu| unsafe { gpu.virtual_memory()?.unmap(piece) })
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        let (base, len) = (self.base, self.len);
        let offsets = Vec::from_iter(lock(&self.pieces).keys().copied());
        self.shared.reserved.remove(base);
        // SAFETY: a reservation outlives the operations on it.
        unsafe {
            offsets.into_iter().for_each(|it| _ = self.release(it));
            _ = (self.shared).tidy(|gpu| gpu.virtual_memory()?.free(base, len));
        }
    }
}

fn no_piece(offset: usize, how: &str) -> Error {
    Error::failed(format_args!("no piece was {how} at offset {offset}"))
}
