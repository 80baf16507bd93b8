use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use oxshmem_framework::conformance::Kit;
use oxshmem_framework::{Block, Component, Error, Host, MemKind, Result, SpanMut, Ticket};

use crate::Fault;

faults! {
    Kit::memkind::<Faulty>();
    alignment_stops_at_2m => blocks_are_aligned_and_apart,
    all_that_is_reserved_counts => reserving_costs_nothing,
    growth_is_dirty => new_bytes_are_zero,
    commit_clears_everything => commit_keeps_old_bytes,
    commit_has_no_limit => failed_commit_changes_nothing,
    failure_clears_everything => failed_commit_changes_nothing,
    import_makes_a_copy => import_shares_the_bytes,
    tickets_are_too_long => import_shares_the_bytes,
}

/// The most that the kit commits, and all that a block really has.
const BACKED: usize = 1 << 20;

struct Faulty(Fault);

impl Component for Faulty {
    type Params = Fault;

    fn query(fault: Fault, _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self(fault))
    }
}

impl Faulty {
    fn block(&self, address: usize, reserved: usize) -> Arc<dyn Block> {
        Arc::new(Leaked {
            fault: self.0.clone(),
            address,
            reserved,
            committed: AtomicUsize::new(0),
        })
    }
}

fn bytes_at(address: usize) -> SpanMut<'static> {
    // SAFETY: every block is this much leaked memory.
    unsafe { SpanMut::new(ptr::with_exposed_provenance_mut(address), BACKED) }
}

// SAFETY: a block has all the bytes that the kit uses, and they are never freed.
unsafe impl MemKind for Faulty {
    fn reserve(&self, len: usize, align: usize) -> Result<Arc<dyn Block>> {
        let room = vec![0u8; BACKED + 2 * align].leak().as_mut_ptr();
        let mut address = room.expose_provenance().next_multiple_of(align);
        if self.0.is("alignment_stops_at_2m") && align > 2 << 20 {
            address += 2 << 20;
        }
        Ok(self.block(address, len))
    }

    fn import(&self, ticket: Ticket) -> Result<Arc<dyn Block>> {
        let address = usize::from_ne_bytes(*ticket.bytes.first_chunk().unwrap());
        if self.0.is("import_makes_a_copy") {
            let copy = bytes_at(address).read_only().to_vec().leak();
            return Ok(self.block(copy.as_mut_ptr().expose_provenance(), 0));
        }
        Ok(self.block(address, 0))
    }
}

struct Leaked {
    fault: Fault,
    address: usize,
    reserved: usize,
    committed: AtomicUsize,
}

// SAFETY: a block has all the bytes that the kit uses, and they are never freed.
unsafe impl Block for Leaked {
    fn address(&self) -> Result<usize> {
        Ok(self.address)
    }

    fn commit(&self, len: usize) -> Result<()> {
        let (old, fits) = (self.committed.load(SeqCst), len <= self.reserved);
        let (spoilt, byte) = match (&*self.fault.fault, fits) {
            ("commit_has_no_limit", false) => return Ok(()),
            ("growth_is_dirty", true) if old > 0 => (old..len, 7),
            ("commit_clears_everything", true) | ("failure_clears_everything", false) => {
                (0..old, 0)
            }
            _ => (0..0, 0),
        };
        let spoilt = bytes_at(self.address).part(spoilt);
        spoilt.copy_from(vec![byte; spoilt.len()][..].into());
        if !fits {
            return Err(Error::failed("too much"));
        }
        self.committed.fetch_max(len, SeqCst);
        Ok(())
    }

    fn resident(&self) -> Result<usize> {
        match self.fault.is("all_that_is_reserved_counts") {
            true => Ok(self.reserved),
            false => Ok(self.committed.load(SeqCst)),
        }
    }

    fn export(&self) -> Result<Ticket> {
        let copies = 1 + 32 * usize::from(self.fault.is("tickets_are_too_long"));
        Ok(Ticket {
            bytes: self.address.to_ne_bytes().repeat(copies),
            descriptor: None,
        })
    }
}
