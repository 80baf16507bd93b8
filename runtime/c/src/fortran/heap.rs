//! The symmetric heap, which Fortran measures in 32-bit words and reaches by Cray pointers.

use std::ffi::c_int;

use runtime::routines::{Routine, memory};

use super::Out;
use super::access::bytes;

type Pointer = *mut usize;

const BAD_LENGTH: c_int = -1;
const NO_MEMORY: c_int = -2;

/// Gives `pointer` the block that `get` finds, and returns the standard's code.
///
/// # Safety
/// `pointer` can be written.
unsafe fn place(
    routine: Routine,
    pointer: Pointer,
    words: c_int,
    aborts: c_int,
    get: impl FnOnce(usize) -> usize,
) -> c_int {
    let code = match (words > 0).then(|| get(bytes(words, 4))) {
        None => BAD_LENGTH,
        Some(0) => NO_MEMORY,
        Some(block) => {
            // SAFETY: as the caller promises.
            unsafe { pointer.write_unaligned(block) };
            return 0;
        }
    };
    if aborts != 0 {
        memory::refuse(routine, words);
    }
    code
}

fortran! {
    fn ["shpalloc"](routine, pointer: Pointer, words: [c_int], code: Out, aborts: [c_int]) {
        code.write(place(routine, pointer, words, aborts, |len| memory::allocate(routine, len, 1, false)))
    }
    fn ["shpclmove"](routine, pointer: Pointer, words: [c_int], code: Out, aborts: [c_int]) {
        let old = pointer.read_unaligned();
        let failure = place(routine, pointer, words, aborts, |len| memory::reallocate(routine, old, len));
        code.write(failure + c_int::from(pointer.read_unaligned() != old))
    }
    fn ["shpdeallc"](routine, block: [usize], code: Out) {
        memory::free(routine, block);
        code.write(0)
    }
}
