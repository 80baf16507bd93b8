//! The thread that ends a PE whose program is not in the library. It sleeps until then.
//!
//! It keeps the deadlines, and so leaves whatever can block to other threads.

use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};
use std::time::{Duration, Instant};
use std::{fs, io, mem, process, ptr, thread};

use oxshmem_bootstrap::{Bootstrap, streams};
use oxshmem_framework::sanitizer;
use oxshmem_framework::transport::without_signals;

use super::verdict::{self, Verdict};
use super::{CALLED_GLOBAL_EXIT, IN_EXIT, IS_READY, sigterm, stacks};

/// How long a thread that waits in the library has to notice a global exit.
const NOTICE_TIME: Duration = Duration::from_millis(100);
/// How long the program's handler has for the SIGTERM from `oshrun`, which kills after 2 s.
const HANDLER_TIME: Duration = Duration::from_millis(1500);
/// For exit handlers and flushing.
const EXIT_TIME: Duration = Duration::from_secs(2);
/// How long the PE that ends the job waits for the others, once it is ready itself.
const MEETING_TIME: Duration = Duration::from_secs(5);
/// After its SIGTERM, `mpirun` sends SIGKILL as soon as one PE has died.
const OTHERS_FLUSH_TIME: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(5);

/// The process that has the thread: a forked child does not.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static THREAD: AtomicI32 = AtomicI32::new(0);
static STARTER_HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// Not through `std`, whose threads each cost an arena of `malloc` as they start.
pub(super) fn start() -> io::Result<()> {
    type Body = extern "C" fn(*mut c_void) -> *mut c_void;
    type Create = unsafe extern "C" fn(
        *mut libc::pthread_t,
        *const libc::pthread_attr_t,
        Body,
        *mut c_void,
    ) -> i32;
    const STACK: usize = 1 << 20;
    extern "C" fn body(_: *mut c_void) -> *mut c_void {
        let _ = rustix::thread::set_name(c"oxshmem-exit");
        THREAD.store(rustix::thread::gettid().as_raw_pid(), SeqCst);
        let _ = std::panic::catch_unwind(watch);
        ptr::null_mut()
    }
    extern "C" fn starter_ends(_: *mut c_void) {
        if PROCESS.load(SeqCst) == process::id() {
            STARTER_HAS_ENDED.store(true, SeqCst);
            verdict::raise_own_alarm();
        }
    }
    if PROCESS.load(SeqCst) == process::id() {
        return Ok(());
    }
    THREAD.store(0, SeqCst);
    // SAFETY: all zeros is valid for these types, each is initialized before it is used, and the
    // callbacks do not unwind.
    unsafe {
        let (mut thread, mut attributes, mut key) = (0, mem::zeroed(), 0);

        let create = sanitizer::unwatched_pthread_create()
            .map_or(libc::pthread_create as Create, |it| {
                mem::transmute::<*mut c_void, Create>(it)
            });
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        libc::pthread_attr_setstacksize(&mut attributes, STACK);
        let mut create = |attributes: &_| {
            without_signals(|| create(&mut thread, attributes, body, ptr::null_mut()))
        };
        let mut error = create(&attributes);
        if error == libc::EINVAL {
            // The program's thread-local variables need the default stack, which is larger.
            libc::pthread_attr_destroy(&mut attributes);
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
            error = create(&attributes);
        }

        libc::pthread_attr_destroy(&mut attributes);
        if error != 0 {
            return Err(io::Error::from_raw_os_error(error));
        }
        if libc::pthread_key_create(&mut key, Some(starter_ends)) == 0 {
            libc::pthread_setspecific(key, ptr::dangling());
        }
    }
    PROCESS.store(process::id(), SeqCst);
    Ok(())
}

/// If this process has the thread. A signal handler may ask.
pub(crate) fn thread_id() -> Option<i32> {
    (PROCESS.load(SeqCst) == process::id()).then(|| {
        while THREAD.load(SeqCst) == 0 {
            thread::yield_now();
        }
        THREAD.load(SeqCst)
    })
}

/// Whether the thread that started this one, which is usually the main one, has ended.
pub(crate) fn starter_has_ended() -> bool {
    STARTER_HAS_ENDED.load(SeqCst)
}

fn watch() {
    loop {
        stacks::answer();
        heed_sigterm();
        if let (Some(verdict), Some(launcher)) = (verdict::current(), super::launcher()) {
            end_with_job(launcher, verdict);
        }
        // After `pthread_exit` in `main`, a process ends with its last thread.
        let is_orphan = STARTER_HAS_ENDED.load(SeqCst);
        if is_orphan && is_last_thread() {
            return;
        }
        let has_work = || {
            sigterm::has_come()
                || stacks::is_asked()
                || verdict::current().is_some()
                || STARTER_HAS_ENDED.load(SeqCst) != is_orphan
        };
        verdict::sleep_unless(has_work, is_orphan.then_some(NOTICE_TIME));
    }
}

/// The main thread is counted until the process ends.
fn is_last_thread() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.contains("\nState:\tZ") && status.contains("\nThreads:\t2\n")
}

fn heed_sigterm() {
    if !sigterm::has_come() {
        return;
    }
    const LOSS: &str = "SIGTERM came, and not all streams could be flushed";
    if let Some(launcher) = super::launcher() {
        launcher.announce_leaving();
    }
    in_background(|| {
        if !streams::seal() {
            super::cut_short(LOSS);
        }
        if super::launcher().is_some_and(|launcher| launcher.is_foreign()) {
            thread::sleep(OTHERS_FLUSH_TIME);
        }
        sigterm::die()
    });
    thread::sleep(EXIT_TIME);
    super::cut_short(LOSS);
    sigterm::die()
}

fn end_with_job(launcher: &dyn Bootstrap, verdict: Verdict) -> ! {
    let (is_foreign, status) = (launcher.is_foreign(), verdict.status());
    if is_foreign {
        in_background(verdict::pass_on);
    }
    let grace = match verdict {
        Verdict::Failure(_) => Duration::ZERO,
        _ if !is_foreign && sigterm::is_handled_by_program() => HANDLER_TIME,
        _ => {
            launcher.announce_leaving();
            NOTICE_TIME
        }
    };
    let is_exiting = || IN_EXIT.load(SeqCst) || CALLED_GLOBAL_EXIT.load(SeqCst);
    if !wait(grace, is_exiting) && super::claim() {
        in_background(move || super::finish(status));
    }
    let is_ready = || IS_READY.load(SeqCst);
    if !wait(EXIT_TIME, || is_ready() || CALLED_GLOBAL_EXIT.load(SeqCst)) {
        super::cut_short(&format!(
            "its exit handlers or its output were cut short after {EXIT_TIME:?}"
        ));
        in_background(move || super::finish(status));
    }
    if is_foreign {
        wait(Duration::MAX, is_ready);
        // Only the process's exit ends this wait early.
        wait(MEETING_TIME, || false);
        if verdict::is_own() {
            let message = format!(
                "PE {}: not every PE has ended after {MEETING_TIME:?}, so the launcher kills them, \
                 and what they had buffered may be lost",
                launcher.rank()
            );
            launcher.abort(if status == 0 { 1 } else { status }, &message);
        }
    }
    loop {
        wait(Duration::MAX, || false);
    }
}

/// Whether `is_done` came true in time.
fn wait(limit: Duration, is_done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() >= limit {
            return false;
        }
        stacks::answer();
        heed_sigterm();
        thread::sleep(TICK);
    }
    true
}

/// With no thread to be had, it is done here, and has no deadline.
fn in_background(work: impl FnOnce() + Copy + Send + 'static) {
    if thread::Builder::new().spawn(work).is_err() {
        work();
    }
}
