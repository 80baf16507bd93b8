//! The routines of OpenSHMEM on raw addresses, each once for all its types.
//!
//! A routine's fast path is inlined into its caller and cannot panic. All else runs inside
//! [`Routine`]'s guard, which ends the job on an error or a panic.
//!
//! # Safety
//! Every unsafe function here needs what the standard asks of the routine that it implements: local
//! buffers are valid, handles come from this library, and collectives are called alike by all.
//! Symmetric addresses and PE numbers are checked.

#![allow(
    clippy::missing_safety_doc,
    reason = "the module states it once for all"
)]

pub mod amo;
pub mod collectives;
pub mod contexts;
pub mod lock;
pub mod memory;
pub mod rma;
pub mod setup;
pub mod teams;
pub mod watch;

use std::ptr::NonNull;

use oxshmem_framework::Result;

pub use crate::context::CtxHandle;
use crate::context::Issuer;
use crate::direct::{self, Access, Purpose};
pub use crate::failure::Routine;
use crate::observe::What;
pub use crate::team::TeamHandle;

/// A routine and the context that it was called on.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Call {
    pub routine: Routine,
    pub ctx: CtxHandle,
}

impl Call {
    /// The fast path: where `len` bytes at `address` of the context's `pe` are in this process.
    #[inline(always)]
    fn direct(
        self,
        access: Access,
        purpose: Purpose,
        address: *const u8,
        len: usize,
        pe: i32,
    ) -> Option<NonNull<u8>> {
        direct::translate(access, purpose, address.addr(), len, self.ctx.world_pe(pe)?)
    }

    /// The slow path: runs `body` with the context and the job's number for its `pe`.
    #[inline(always)]
    fn issue<T: Default>(
        self,
        pe: i32,
        what: impl FnOnce() -> What,
        body: impl FnOnce(Issuer, u32) -> Result<T>,
    ) -> T {
        self.routine.observe(
            what,
            #[inline(always)]
            move |op| {
                let issuer = op.on(self.ctx)?;
                let pe = issuer.world_pe(pe)?;
                match op.is_taken_over()? {
                    true => Ok(T::default()),
                    false => body(issuer, pe),
                }
            },
        )
    }
}
