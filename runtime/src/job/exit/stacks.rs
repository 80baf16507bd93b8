//! Shows where a PE is when it crashes, or gets SIGURG.
//!
//! The handler only notes addresses. The watcher names them, since the interrupted thread may be
//! inside `malloc`.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize};
use std::time::Duration;
use std::{mem, process, ptr, thread};

use libc::{SIG_DFL, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGURG};
use rustix::mm::{self, MapFlags, ProtFlags};

use super::{sigterm, verdict, watcher};
use crate::base::frames::{self, Frame, Owner};

const MOST_FRAMES: usize = 64;
/// Of the program's functions, in the answer to SIGURG.
const CALLERS_SHOWN: usize = 4;
/// For reading a large program's debug information.
const CRASH_SECONDS: u32 = 10;
const SIGNAL_STACK: usize = 512 << 10;

/// [`FREE`], [`FILLING`], or the signal whose stack is in [`STACK`].
static STATE: AtomicI32 = AtomicI32::new(FREE);
const FREE: i32 = 0;
const FILLING: i32 = -1;
/// Return addresses, up to a 0.
static STACK: [AtomicUsize; MOST_FRAMES] = [const { AtomicUsize::new(0) }; MOST_FRAMES];
/// The PE: a forked child is none.
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// Leaves the handlers of the program, or of a sanitizer, in place.
pub(crate) fn catch() {
    if PROCESS.swap(process::id(), SeqCst) == process::id() {
        return;
    }
    // SAFETY: all zeros is valid for these types, the stack is new and is never unmapped, and the
    // handler has the form that its flags say.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaddset(&raw mut action.sa_mask, SIGURG);
        let is_uncaught = sigterm::disposition(SIGSEGV) == SIG_DFL;
        for signal in [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGURG] {
            if sigterm::disposition(signal) == SIG_DFL {
                libc::sigaction(signal, &raw const action, ptr::null_mut());
            }
        }
        // A stack that has overflowed has no room for the handler.
        let mut stack: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &raw mut stack);
        let access = ProtFlags::READ | ProtFlags::WRITE;
        if is_uncaught
            && stack.ss_flags & libc::SS_DISABLE != 0
            && let Ok(start) =
                mm::mmap_anonymous(ptr::null_mut(), SIGNAL_STACK, access, MapFlags::PRIVATE)
        {
            (stack.ss_sp, stack.ss_size, stack.ss_flags) = (start, SIGNAL_STACK, 0);
            libc::sigaltstack(&raw const stack, ptr::null_mut());
        }
    }
}

extern "C" fn handler(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: it is this thread's `errno`.
    let errno = unsafe { *libc::__errno_location() };
    let (is_crash, has_watcher) = (signal != SIGURG, watcher::thread_id().is_some());
    let patience = if is_crash { CRASH_SECONDS * 1000 } else { 200 };
    let await_that = |is_done: fn() -> bool| {
        (0..patience).any(|_| {
            is_done() || {
                verdict::wake_watcher();
                thread::sleep(Duration::from_millis(1));
                false
            }
        })
    };
    let take = || {
        STATE
            .compare_exchange(FREE, FILLING, SeqCst, SeqCst)
            .is_ok()
    };
    if PROCESS.load(SeqCst) == process::id() && (is_crash || has_watcher) && await_that(take) {
        note_stack();
        STATE.store(signal, SeqCst);
        if has_watcher {
            await_that(|| !is_asked());
        } else {
            // SAFETY: it has no preconditions. It ends a wait for a lock that this thread holds.
            unsafe { libc::alarm(CRASH_SECONDS) };
            let _ = std::panic::catch_unwind(answer);
        }
    }
    // SAFETY: a handler may make these calls, and `info` is the kernel's or null.
    unsafe {
        if is_crash {
            libc::signal(signal, SIG_DFL);
            // A fault comes again by itself, and so the core dump has its address.
            if info.as_ref().is_none_or(|info| info.si_code <= 0) {
                libc::raise(signal);
            }
        }
        *libc::__errno_location() = errno;
    }
}

fn note_stack() {
    STACK.iter().for_each(|slot| slot.store(0, SeqCst));
    // The handler's frame is followed by the kernel's, and then by the one that was interrupted.
    let mut past_handler: Option<usize> = None;
    let note = |frame: &backtrace::Frame| {
        let Some(depth) = &mut past_handler else {
            past_handler =
                (frame.symbol_address().addr() == (handler as *const ()).addr()).then_some(0);
            return true;
        };
        *depth += 1;
        if *depth >= 2 {
            // That one's address is of the instruction itself, and not of the next.
            STACK[*depth - 2].store(frame.ip().addr() + usize::from(*depth == 2), SeqCst);
        }
        *depth <= MOST_FRAMES
    };
    // SAFETY: on Linux the unwinder needs no lock of the caller's.
    unsafe { backtrace::trace_unsynchronized(note) };
}

pub(super) fn is_asked() -> bool {
    STATE.load(SeqCst) > FREE
}

/// Tells the launcher of the stack that a handler has noted, if one has.
pub(super) fn answer() {
    if !is_asked() {
        return;
    }
    let addresses = Vec::from_iter(
        STACK
            .iter()
            .map(|it| it.load(SeqCst))
            .take_while(|&it| it != 0),
    );
    // A thread that has not crashed need not wait.
    let is_crash = STATE
        .compare_exchange(SIGURG, FREE, SeqCst, SeqCst)
        .is_err();
    let mut frames = frames::resolve(&addresses);
    let entry = frames::entry(&frames);
    let routine = entry.map(|at| routine_name(&frames[at]));
    match super::launcher() {
        Some(launcher) if is_crash => launcher.describe_crash(&listed(&frames)),
        Some(launcher) => {
            frames.drain(..entry.unwrap_or(0));
            let own = frames
                .iter()
                .filter(|it| it.owner == Owner::Program)
                .take(CALLERS_SHOWN);
            launcher.describe_place(
                routine.as_deref(),
                &Vec::from_iter(own.map(Frame::to_string)).join(" < "),
            );
        }
        None => {}
    }
    if is_crash {
        STATE.store(FREE, SeqCst);
    }
}

/// A routine shares its code with its twin for profilers.
fn routine_name(frame: &Frame) -> String {
    match frame.function.starts_with("pshmem_") {
        true => frame.function[1..].into(),
        false => frame.function.clone(),
    }
}

/// A line for each, with a newline before it. Recursion is shown once.
fn listed(frames: &[Frame]) -> String {
    let lines = Vec::from_iter(frames.iter().map(Frame::to_string));
    let line = |run: &[String]| match run.len() {
        1 => format!("\n    in {}", run[0]),
        times => format!("\n    in {}, {times} times", run[0]),
    };
    lines.chunk_by(|a, b| a == b).map(line).collect()
}
