//! Sockets that a forked child does not keep open, so that they close when this process dies.

use std::cell::Cell;
use std::ops::Deref;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Mutex, MutexGuard, Once};

use crate::lock;

static OPEN: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

pub(super) struct Private<T: AsRawFd>(T);

impl<T: AsRawFd> Private<T> {
    pub fn new(socket: T) -> Self {
        // The lock is held across a fork, or a child that joins could find it taken for ever.
        thread_local!(static HELD: Cell<Option<MutexGuard<'static, Vec<RawFd>>>> = const { Cell::new(None) });
        extern "C" fn before_fork() {
            let _ = HELD.try_with(|held| held.set(Some(lock(&OPEN))));
        }
        extern "C" fn in_parent() {
            let _ = HELD.try_with(Cell::take);
        }
        extern "C" fn in_child() {
            if let Ok(Some(mut open)) = HELD.try_with(Cell::take) {
                // SAFETY: nothing in a child uses or drops their owners.
                open.drain(..)
                    .for_each(|number| unsafe { _ = libc::close(number) });
            }
        }
        static ONCE: Once = Once::new();
        // SAFETY: the handlers do not unwind, and live as long as the process.
        ONCE.call_once(|| unsafe {
            _ = libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child))
        });
        lock(&OPEN).push(socket.as_raw_fd());
        Self(socket)
    }
}

impl<T: AsRawFd> Deref for Private<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: AsRawFd> Drop for Private<T> {
    fn drop(&mut self) {
        lock(&OPEN).retain(|&number| number != self.0.as_raw_fd());
    }
}

/// A thread that leaves the program's signals to the program's own.
pub(super) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    // SAFETY: all zeros is a valid set, and the calls touch no other memory.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = std::thread::Builder::new().name(name.into()).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned.map(drop)
    }
}
