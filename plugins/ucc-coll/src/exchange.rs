//! What members tell each other while they make a team. The group's fallback carries it.

use std::cell::Cell;
use std::ffi::c_void;
use std::hash::{BuildHasher, RandomState};
use std::slice;

use oxshmem_framework::transport::lock;
use oxshmem_framework::{
    Call, Collectives, Element, Error, GroupFacts, Operand, Operation, Operator, Reduction, Result,
    SHORT_BYTES, SpanMut,
};

use crate::context::Context;
use crate::sys::*;

/// UCC ignores an id that has more than 15 bits.
const IDS: u64 = 1 << 15;
const ATTEMPTS: u32 = 1000;

const OR: Reduction = {
    unsafe extern "C" fn or(out: *mut u8, a: *const u8, b: *const u8, count: usize) {
        // SAFETY: the caller's ranges hold `count` bytes.
        (0..count).for_each(|at| unsafe { *out.add(at) = *a.add(at) | *b.add(at) });
    }
    // SAFETY: it is that operator, on bytes.
    unsafe { Reduction::new(Element::U8, 1, Operator::OR, or) }
};

/// Gives every member the bits that any has set. Private memory can have only short calls.
fn merge(fallback: &dyn Collectives, bytes: &mut [u8]) -> Result<()> {
    bytes.chunks_mut(SHORT_BYTES).try_for_each(|piece| {
        let piece = Operand::from(SpanMut::from(piece));
        let call = Call {
            reduction: OR,
            ..Call::new(Operation::REDUCE, piece, piece)
        };
        let declined = || Error::failed("the fallback has declined a reduction");
        fallback.run(&call)?.map(drop).ok_or_else(declined)
    })
}

/// Takes an id that no member has given to another team.
///
/// UCC's own way mixes up teams that threads make at once. Ids are drawn at random, so that two such
/// teams do not go on asking for the same.
pub fn agree_on_id(context: &Context, fallback: &dyn Collectives, rank: u32) -> Result<u64> {
    for attempt in 0..ATTEMPTS {
        let drawn = if rank == 0 {
            RandomState::new().hash_one(attempt) % IDS
        } else {
            0
        };
        let mut id = drawn.to_ne_bytes();
        merge(fallback, &mut id)?;
        let id = u64::from_ne_bytes(id);
        let is_free = lock(&context.ids).insert(id);
        let mut clashes = [u8::from(!is_free)];
        merge(fallback, &mut clashes)?;
        if clashes == [0] {
            return Ok(id);
        } else if is_free {
            lock(&context.ids).remove(&id);
        }
    }
    Err(Error::failed("UCC has no id left for a team: destroy some"))
}

/// UCC's out-of-band all-gather. UCC only asks for it here, and it is done after UCC has returned: a
/// thread that waited inside would hold the context from other threads' teams.
#[derive(Default)]
pub struct AllGather {
    /// The source, the dest, and the length of a block.
    asked: Cell<Option<(*const u8, *mut u8, usize)>>,
}

impl AllGather {
    /// It must not move while UCC uses these.
    pub fn callbacks(&self, facts: GroupFacts) -> ucc_oob_coll_t {
        ucc_oob_coll_t {
            allgather: Some(ask),
            req_test: Some(test),
            req_free: Some(free),
            coll_info: std::ptr::from_ref(self).cast_mut().cast(),
            n_oob_eps: facts.size,
            oob_ep: facts.rank,
        }
    }

    /// Does what has been asked for, if anything.
    pub fn serve(&self, fallback: &dyn Collectives, facts: GroupFacts) -> Result<()> {
        let Some((source, dest, len)) = self.asked.get() else {
            return Ok(());
        };
        let mut all = vec![0; len * facts.size as usize];
        // SAFETY: UCC keeps its block until the request is complete.
        let own = unsafe { slice::from_raw_parts(source, len) };
        all[len * facts.rank as usize..][..len].copy_from_slice(own);
        merge(fallback, &mut all)?;
        // SAFETY: likewise its room for all blocks.
        unsafe { dest.copy_from(all.as_ptr(), all.len()) };
        self.asked.set(None);
        Ok(())
    }
}

unsafe extern "C" fn ask(
    source: *mut c_void,
    dest: *mut c_void,
    len: usize,
    all_gather: *mut c_void,
    request: *mut *mut c_void,
) -> ucc_status_t {
    // SAFETY: UCC passes `coll_info` and a place for the request, on the thread that makes the team.
    unsafe {
        let asked = &(*all_gather.cast::<AllGather>()).asked;
        if asked.get().is_some() {
            return UCC_ERR_NOT_SUPPORTED;
        }
        asked.set(Some((source.cast(), dest.cast(), len)));
        *request = all_gather;
    }
    UCC_OK
}

unsafe extern "C" fn test(request: *mut c_void) -> ucc_status_t {
    // SAFETY: it is what `ask` gave.
    match unsafe { (*request.cast::<AllGather>()).asked.get() } {
        Some(_) => UCC_INPROGRESS,
        None => UCC_OK,
    }
}

extern "C" fn free(_: *mut c_void) -> ucc_status_t {
    UCC_OK
}
