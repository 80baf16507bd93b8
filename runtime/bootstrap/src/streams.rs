//! Flushes C's streams while the program's threads may be using them.
//!
//! `exit` flushes without the streams' locks, and can write a buffer that another thread is writing
//! too. `fflush(NULL)` takes them, but stops for good at a stream that a thread is reading from.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use libc::FILE;

/// How long a stream that has unwritten data may stay locked.
const DEADLINE: Duration = Duration::from_secs(1);
/// The same for one that has none. Its holder is likely to be waiting for input.
const DEADLINE_IF_EMPTY: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_micros(50);

/// glibc's flags, in a stream's first word, for one that has no lock and one on a borrowed file.
const USER_LOCK: c_int = 0x8000;
const DONT_CLOSE: c_int = 0x40;

unsafe extern "C" {
    #[link_name = "stdout"]
    static STDOUT: *mut FILE;
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_iter_begin() -> *mut c_void;
    fn _IO_iter_end() -> *mut c_void;
    fn _IO_iter_next(place: *mut c_void) -> *mut c_void;
    fn _IO_iter_file(place: *mut c_void) -> *mut FILE;
    fn __fbufsize(stream: *mut FILE) -> usize;
    fn __fpending(stream: *mut FILE) -> usize;
    fn __fwritable(stream: *mut FILE) -> c_int;
    fn ftrylockfile(stream: *mut FILE) -> c_int;
    fn funlockfile(stream: *mut FILE);
}

/// Flushes every stream for the last time: no other thread can write to one afterwards. Returns
/// whether all that was buffered has been written.
pub fn seal() -> bool {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    static OUTCOME: OnceLock<bool> = OnceLock::new();
    let start = Instant::now();
    if HAS_BEGUN.swap(true, Relaxed) {
        while OUTCOME.get().is_none() && start.elapsed() < DEADLINE {
            sleep(RETRY);
        }
        return OUTCOME.get() == Some(&true);
    }
    // SAFETY: the list stays locked, so none of its streams is closed.
    let is_whole = unsafe {
        _IO_list_lock();
        let mut left = writable();
        loop {
            left.retain(|&stream| !lock_and_flush(stream));
            let has_data = left.iter().any(|&stream| __fpending(stream) > 0);
            let deadline = if has_data {
                DEADLINE
            } else {
                DEADLINE_IF_EMPTY
            };
            if left.is_empty() || start.elapsed() > deadline {
                break !has_data;
            }
            sleep(RETRY);
        }
    };
    *OUTCOME.get_or_init(|| is_whole)
}

/// Flushes the streams that no other thread is using.
pub fn flush_idle() {
    // SAFETY: the list is locked meanwhile, and each lock that is released was taken here.
    unsafe {
        _IO_list_lock();
        for stream in writable() {
            if lock_and_flush(stream) && has_lock(stream) {
                funlockfile(stream);
            }
        }
        _IO_list_unlock();
    }
}

/// A PE that is killed cannot flush, so its finished lines must not wait in a buffer.
pub fn buffer_output_by_line() {
    flush_idle();
    // SAFETY: the C library's own stream is passed to its own functions, which lock it. Linux's C
    // libraries allow the mode to change after output, as long as the buffer stays.
    unsafe {
        let is_unbuffered = __fbufsize(STDOUT) == 1;
        if !is_unbuffered {
            libc::setvbuf(STDOUT, std::ptr::null_mut(), libc::_IOLBF, 0);
        }
    }
}

/// # Safety
/// The list of streams is locked.
unsafe fn writable() -> Vec<*mut FILE> {
    let mut streams = Vec::new();
    // SAFETY: the list does not change, and its members are live streams.
    unsafe {
        let mut place = _IO_iter_begin();
        while place != _IO_iter_end() {
            let stream = _IO_iter_file(place);
            // A call of `dprintf` lists such a stream, and flushes it by itself.
            let is_temporary = !has_lock(stream) && *stream.cast::<c_int>() & DONT_CLOSE != 0;
            if __fwritable(stream) != 0 && !is_temporary {
                streams.push(stream);
            }
            place = _IO_iter_next(place);
        }
    }
    streams
}

/// # Safety
/// The stream is open.
unsafe fn has_lock(stream: *mut FILE) -> bool {
    // SAFETY: a stream starts with its flags.
    unsafe { *stream.cast::<c_int>() & USER_LOCK == 0 }
}

/// False if another thread has the lock.
///
/// # Safety
/// The stream is open.
unsafe fn lock_and_flush(stream: *mut FILE) -> bool {
    // SAFETY: as the caller promises.
    unsafe {
        let is_ours = !has_lock(stream) || ftrylockfile(stream) == 0;
        if is_ours && __fpending(stream) > 0 {
            libc::fflush(stream);
        }
        is_ours
    }
}
