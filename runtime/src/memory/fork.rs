//! Keeps a forked child from writing the job's memory.
//!
//! The child gets the variables as they were at the fork, from a copy that is made beforehand: one
//! made in the child could show the parent's later writes. All other shared memory turns
//! copy-on-write.
//!
//! These handlers are registered before any other, so that the copy is the last thing that happens
//! in the parent and the first in the child. An allocator's own handler has locked it by then, so
//! they never allocate.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{mem, thread};

use super::statics::{self, Image};

/// Threads may fork at once, and take turns at [`SNAPSHOT`].
static IS_FORKING: AtomicBool = AtomicBool::new(false);
/// The address of the [`Image`], or 0.
static SNAPSHOT: AtomicUsize = AtomicUsize::new(0);

/// Registering comes back here through the C library's hook, so this cannot be a `Once`.
pub(crate) fn register_handlers() {
    static ARE_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !ARE_REGISTERED.swap(true, Relaxed) {
        // SAFETY: the handlers do not unwind, and the library is never unloaded.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
}

extern "C" fn before_fork() {
    while IS_FORKING.swap(true, Acquire) {
        thread::yield_now();
    }
    if statics::have_moved()
        && let Ok(image) = Image::snapshot()
    {
        SNAPSHOT.store(mem::ManuallyDrop::new(image).0, Relaxed);
    }
}

fn take_snapshot() -> Option<Image> {
    let address = SNAPSHOT.swap(0, Relaxed);
    IS_FORKING.store(false, Release);
    (address != 0).then(|| Image(address))
}

extern "C" fn in_parent() {
    drop(take_snapshot());
}

extern "C" fn in_child() {
    let snapshot = take_snapshot();
    // SAFETY: this is the child, and the snapshot was taken for it. `_exit` has no preconditions.
    unsafe {
        if statics::have_moved() && snapshot.is_none_or(|image| image.adopt().is_err()) {
            let message = b"oxshmem: fork: no memory for the child's copy of the variables\n";
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            // Going on would write the parent's variables.
            libc::_exit(1);
        }
        oxshmem_components::make_blocks_private();
    }
}
