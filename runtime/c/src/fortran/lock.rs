//! Locks. A default integer has no room for the queue of C's, so this is a ticket lock on PE 0: the
//! upper half is the next ticket, and the lower one is being served.

use std::ffi::c_int;
use std::thread;

use runtime::routines::amo::{self, AmoKind};
use runtime::routines::{Routine, contexts};

use super::by_default;
use crate::arguments::Symmetric;

const TICKET: u32 = 1 << 16;

fn update(routine: Routine, lock: Symmetric, kind: AmoKind, operand: u32, compare: u32) -> u32 {
    amo::fetch(by_default(routine), kind, lock, operand, compare, 0)
}

fn read(routine: Routine, lock: Symmetric) -> u32 {
    update(routine, lock, AmoKind::Fetch, 0, 0)
}

fortran! {
    fn ["shmem_set_lock"](routine, lock: Symmetric) {
        let mut word = update(routine, lock, AmoKind::Add, TICKET, 0);
        let own = word / TICKET;
        while word % TICKET != own {
            thread::yield_now();
            word = read(routine, lock);
        }
    }
    fn ["shmem_test_lock"](routine, lock: Symmetric) -> c_int {
        let word = read(routine, lock);
        let is_free = word / TICKET == word % TICKET;
        (!is_free || update(routine, lock, AmoKind::CompareSwap, word.wrapping_add(TICKET), word) != word).into()
    }
    fn ["shmem_clear_lock"](routine, lock: Symmetric) {
        contexts::quiet(by_default(routine));
        // The lower half must not carry into the upper.
        let carry = if read(routine, lock) % TICKET == TICKET - 1 { TICKET } else { 0 };
        update(routine, lock, AmoKind::Add, 1u32.wrapping_sub(carry), 0);
    }
}
