//! Locks. A default integer has no room for the queue of C's.

use std::ffi::c_int;

use runtime::routines::lock::{LockAction, by_ticket};

use crate::arguments::Symmetric;

fortran! {
    fn ["shmem_set_lock"](routine, lock: Symmetric) {
        by_ticket(routine, LockAction::Set, lock);
    }
    fn ["shmem_test_lock"](routine, lock: Symmetric) -> c_int {
        (!by_ticket(routine, LockAction::Test, lock)).into()
    }
    fn ["shmem_clear_lock"](routine, lock: Symmetric) {
        by_ticket(routine, LockAction::Clear, lock);
    }
}
