//! Waits, tests, ordering and locks.

use std::ffi::c_int;

use runtime::routines::watch::{self, CMP_NE, Operand, Set};
use runtime::routines::{contexts, lock};

use crate::arguments::{Symmetric, array};

macro_rules! same {
    ($operand:ident, $count:ident) => {
        Operand::Same($operand)
    };
}

macro_rules! one_each {
    ($operands:ident, $count:ident) => {
        Operand::Each(array($operands, $count))
    };
}

/// The routines on arrays, with one operand for all or one each.
macro_rules! sets {
    ($name:literal, $type:ty, $vector:literal, $operand:ty, $form:ident) => {
        sets!(@one $name "_wait_until_all" $vector, $type, $operand, $form, (), |routine, set| watch::wait_all(routine, set));
        sets!(@one $name "_test_all" $vector, $type, $operand, $form, c_int, |routine, set| watch::test_all(routine, set).into());
        sets!(@one $name "_wait_until_any" $vector, $type, $operand, $form, usize, |routine, set| watch::any(routine, set, true));
        sets!(@one $name "_test_any" $vector, $type, $operand, $form, usize, |routine, set| watch::any(routine, set, false));
        sets!(@one $name "_wait_until_some" $vector, $type, $operand, $form, usize, |routine, set, found| watch::some(routine, set, true, &mut |at, index| found.add(at).write(index)));
        sets!(@one $name "_test_some" $vector, $type, $operand, $form, usize, |routine, set, found| watch::some(routine, set, false, &mut |at, index| found.add(at).write(index)));
    };
    (
        @one $name:literal $verb:literal $vector:literal, $type:ty, $operand:ty, $form:ident, $output:ty,
        |$routine:ident, $set:ident $(, $found:ident)?| $body:expr
    ) => {
        export! {
            fn ["shmem_", $name, $verb, $vector](
                $routine, variables: Symmetric, count: usize $(, $found: *mut usize)?, status: *const c_int, comparison: c_int, operand: $operand
            ) -> $output {
                let $set = Set::<$type> { variables, count, status: array(status, count), comparison, operand: $form!(operand, count) };
                $body
            }
        }
    };
}

macro_rules! waits {
    ([$($prefix:expr),+] $type:ty) => {
        export! {
            fn [$($prefix),+, "_wait_until"](routine, variable: Symmetric, comparison: c_int, operand: $type) {
                watch::wait_until(routine, variable, comparison, operand);
            }
            fn [$($prefix),+, "_wait"](routine, variable: Symmetric, operand: $type) {
                watch::wait_until(routine, variable, CMP_NE, operand);
            }
        }
    };
}

macro_rules! watching {
    ($name:literal, $type:ty) => {
        waits!(["shmem_", $name] $type);
        export! {
            fn ["shmem_", $name, "_test"](routine, variable: Symmetric, comparison: c_int, operand: $type) -> c_int {
                watch::test(routine, variable, comparison, operand).into()
            }
        }
        sets!($name, $type, "", $type, same);
        sets!($name, $type, "_vector", *const $type, one_each);
    };
}

p2p_types!(watching);
waits!(["shmem"] i64);

export! {
    fn ["shmem_signal_wait_until"](routine, signal: Symmetric, comparison: c_int, operand: u64) -> u64 {
        watch::wait_until(routine, signal, comparison, operand)
    }
    fn ["shmem_signal_fetch"](routine, signal: Symmetric) -> u64 {
        watch::fetch_signal(routine, signal)
    }
    fn ["shmem_set_lock"](routine, address: Symmetric) {
        lock::set(routine, address)
    }
    fn ["shmem_test_lock"](routine, address: Symmetric) -> c_int {
        (!lock::test(routine, address)).into()
    }
    fn ["shmem_clear_lock"](routine, address: Symmetric) {
        lock::clear(routine, address)
    }
}

export_with_ctx! {
    fn ["fence"](call) {
        contexts::fence(call)
    }
    fn ["quiet"](call) {
        contexts::quiet(call)
    }
    fn ["pe_quiet"](call, pes: *const c_int, count: usize) {
        contexts::quiet_pes(call, array(pes, count))
    }
}
