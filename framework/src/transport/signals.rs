//! Threads that take none of the program's signals.

use std::thread::{Builder, JoinHandle};
use std::{io, mem, ptr};

use crate::sanitizer::Ignored;

/// Runs `body` with every signal blocked. A thread that starts meanwhile inherits that mask.
pub fn without_signals<T>(body: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is this thread's earlier mask.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }

    // SAFETY: zeroes are a valid set, and only this thread's mask changes.
    let _restore = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        Restore(before)
    };
    body()
}

/// Starts a thread that takes no signals and that ThreadSanitizer passes over. `stack` is in bytes.
pub fn spawn_without_signals(
    name: &str,
    stack: Option<usize>,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let named = Builder::new().name(name.into());
    let builder = stack.into_iter().fold(named, Builder::stack_size);
    without_signals(|| {
        builder.spawn(|| {
            let _ignored = Ignored::begin();
            body();
        })
    })
}
