//! The ways in which a PE's process ends.
//!
//! The PE that ends a job gives the others its [`Verdict`]. Each then runs its exit handlers if it is
//! waiting in the library, and otherwise has the watcher thread flush its streams. A foreign launcher
//! kills the rest when the first PE exits, so under one they all meet in its fence before they do.

pub(crate) mod hosted;
mod sigterm;
mod stacks;
mod verdict;
mod watcher;

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Mutex, Once};
use std::time::Duration;
use std::{ptr, thread};

use oxshmem_bootstrap::{Bootstrap, Notices, connected, streams};
use oxshmem_framework::sanitizer::Ignored;

pub(crate) use self::stacks::catch as show_stacks;
use self::verdict::Verdict;
pub(crate) use self::verdict::{Attachment, detach};
pub(super) use self::verdict::{SERVICE, serve};
pub(crate) use self::watcher::{starter_has_ended, thread_id as watcher_thread};
use crate::base::{Cause, Error, Result, lock};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// A thread has begun to end this PE with the job, so nothing may wait for other PEs.
static JOB_ENDING: AtomicBool = AtomicBool::new(false);
/// A thread is in `exit`, with [`STATUS`].
static IN_EXIT: AtomicBool = AtomicBool::new(false);
static STATUS: AtomicI32 = AtomicI32::new(0);
static PAST_PROGRAM: AtomicBool = AtomicBool::new(false);
static CALLED_GLOBAL_EXIT: AtomicBool = AtomicBool::new(false);
/// This PE has done its part of the job's end, and waits for the others.
static IS_READY: AtomicBool = AtomicBool::new(false);
static WAS_CUT_SHORT: AtomicBool = AtomicBool::new(false);
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);
static HAS_JOINED: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_EXITING_THREAD: Cell<bool> = const { Cell::new(false) });

/// Has C's streams flushed when the job is ended, or the process gets SIGTERM.
pub(crate) fn keep_streams() {
    // Without the thread the process dies of the signal, as any other does.
    if !hosted::is_hosted() && watcher::start().is_ok() {
        sigterm::catch();
    }
}

/// Marks this process as the PE, and lets it hear of the job's end until [`detach`].
pub(crate) fn attach(launcher: &dyn Bootstrap, attachment: Attachment) -> Result<()> {
    extern "C" fn handler(status: c_int, _: *mut c_void) {
        begin_exit(status);
        // One that a library's constructor registers runs after the destructors.
        if PAST_PROGRAM.load(Relaxed) {
            after_program();
        }
    }
    // It runs after the handler that gives the child variables of its own, which came first.
    extern "C" fn in_child() {
        IS_FORKED_CHILD.store(true, Relaxed);
        HAS_JOINED.store(false, Relaxed);
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handlers do not unwind, and live as long as the process.
    ONCE.call_once(|| unsafe {
        on_exit(handler, ptr::null_mut());
        libc::pthread_atfork(None, None, Some(in_child));
    });
    if launcher.is_foreign() {
        watcher::start().map_err(|cause| {
            Error::failed(format_args!(
                "cannot start a thread: {cause}; raise the limit (ulimit -u or -v)"
            ))
        })?;
    }
    verdict::attach(attachment);
    Ok(())
}

/// A child is a PE of any job that it joins itself, though never of its parent's launcher.
pub(crate) fn begin_joining() {
    HAS_JOINED.store(true, Relaxed);
    keep_streams();
}

fn is_forked_child() -> bool {
    let is_joined = || connected().is_some_and(|it| it.joined_after().is_some());
    IS_FORKED_CHILD.load(Relaxed) && !(HAS_JOINED.load(Relaxed) && is_joined())
}

/// Whether this process is a PE of a job that goes on.
pub(crate) fn takes_part() -> bool {
    !JOB_ENDING.load(Relaxed) && !is_forked_child()
}

/// Ends the job from this PE, whose exit handlers may take as long as they need.
pub(crate) fn globally(status: i32) -> ! {
    if takes_part()
        && let Ok(launcher) = oxshmem_bootstrap::connect()
    {
        CALLED_GLOBAL_EXIT.store(true, SeqCst);
        launcher.announce_exit(status);
        verdict::give(Verdict::GlobalExit(status));
    }
    with_job(status)
}

/// For a job with no launcher to end the PEs that are not in the library.
pub(crate) fn hear_of_exit(status: i32) {
    verdict::give(Verdict::GlobalExit(status));
}

/// What the launcher has said, and the status of a global exit if there is one.
fn poll(launcher: &dyn Bootstrap) -> (Notices, Option<i32>) {
    let notices = launcher.poll();
    if let Some(status) = notices.exit {
        // The caller may be on another node.
        verdict::give(Verdict::GlobalExit(status));
    }
    match verdict::current() {
        Some(Verdict::GlobalExit(status)) => (notices, Some(status)),
        _ => (notices, None),
    }
}

/// What the launcher has said, unless that cancels a wait. The routine then calls [`heed`].
pub(crate) fn notices(launcher: &dyn Bootstrap, awaited: Option<u32>) -> Result<Notices> {
    if let Some(why) = hosted::is_hosted().then(hosted::failure).flatten() {
        return Err(Error::cancelled(&why, awaited));
    }
    match poll(launcher) {
        (_, Some(_)) => Err(Error::cancelled("a PE has ended the job", awaited)),
        (notices, _) if notices.timed_out => Err(Error::cancelled("the job's time is up", awaited)),
        (notices, _) => Ok(notices),
    }
}

/// For a routine that has failed. Does not return if the job is ending, from which the error may
/// only follow.
pub(crate) fn heed(routine: impl Display, error: &Error) {
    // A thread that comes here while another ends the PE must not go on either.
    let is_cancelled = error.cause() == Cause::Cancelled;
    let Some(launcher) = launcher().filter(|_| takes_part() || is_cancelled) else {
        return;
    };
    loop {
        match poll(launcher) {
            (_, Some(status)) => with_job(status),
            _ if is_cancelled => {
                let whom = error.awaited().map(|pe| format!(", for PE {pe}"));
                launcher.describe_wait(&format!("{routine}{}", whom.unwrap_or_default()));
                // The launcher ends the job once every PE has answered.
                thread::sleep(Duration::from_millis(10));
            }
            _ => return,
        }
    }
}

/// Ends every PE, with a message that names this one.
#[cold]
pub(crate) fn end_job(message: impl Display) -> ! {
    let Some(launcher) = oxshmem_bootstrap::connect()
        .ok()
        .filter(|_| !is_forked_child())
    else {
        // In one write, so that the lines of different PEs do not mix.
        let _ = io::stderr().write_all(format!("oxshmem: {message}\n").as_bytes());
        flush_and_exit(1)
    };
    // A transport sees only that a connection has closed.
    let mut message = message.to_string();
    if let Some(pe) = launcher.poll().departed.first()
        && !message.contains("shmem_finalize")
    {
        message += &format!("; PE {pe} exited without calling shmem_finalize");
    }
    with_failure(launcher, &format!("PE {}: {message}", launcher.rank()))
}

/// Ends this PE as part of a global exit, running each of the program's exit handlers once.
fn with_job(status: i32) -> ! {
    if claim() {
        if let Some(launcher) = launcher() {
            launcher.announce_leaving();
        }
    } else if !IS_EXITING_THREAD.get() {
        park();
    }
    if PAST_PROGRAM.load(Relaxed) {
        finish(status);
    }
    begin_exit(status);
    // SAFETY: only one thread gets here. From within a handler, glibc goes on with the next.
    unsafe { libc::exit(status) }
}

/// Ends the job with status 1, and shows `message` unless it was ending already.
fn with_failure(launcher: &dyn Bootstrap, message: &str) -> ! {
    if takes_part() && verdict::current().is_none() {
        if !launcher.is_foreign() || verdict::attachment().is_none() {
            launcher.abort(1, message);
        }
        // First, or the watcher could end the process before the message is out.
        let is_claimed = claim();
        if verdict::give(Verdict::Failure(1)) {
            launcher.report(message);
        }
        if is_claimed {
            finish(1);
        }
    }
    if IS_EXITING_THREAD.get() {
        with_job(STATUS.load(Relaxed));
    }
    park()
}

fn flush_and_exit(status: i32) -> ! {
    streams::seal();
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

fn launcher() -> Option<&'static dyn Bootstrap> {
    connected().filter(|_| !is_forked_child())
}

/// True for the one thread that is to end this PE.
fn claim() -> bool {
    !JOB_ENDING.swap(true, SeqCst)
}

fn begin_exit(status: i32) {
    STATUS.store(status, Relaxed);
    IS_EXITING_THREAD.set(true);
    IN_EXIT.store(true, SeqCst);
}

fn park() -> ! {
    loop {
        thread::park();
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = after_program;

/// Runs after the program's exit handlers and destructors, any of which may finalize, and before
/// the destructors of the transport's libraries.
extern "C" fn after_program() {
    extern "C" fn after_libraries(status: c_int, _: *mut c_void) {
        let last_word = conclude(status);
        if last_word != status {
            flush_and_exit(last_word);
        }
    }
    PAST_PROGRAM.store(true, Relaxed);
    let Some(launcher) = launcher().filter(|_| IN_EXIT.load(SeqCst)) else {
        return;
    };
    let goes_on = takes_part() && verdict::current().is_none();
    let must_meet = launcher.is_foreign() && verdict::attachment().is_some();
    if goes_on && must_meet {
        leave_unfinalized(launcher);
    } else if goes_on {
        launcher.announce_departure(STATUS.load(Relaxed));
        return launcher.close();
    }
    if must_meet {
        meet(launcher, Stage::HandlersRun);
    }
    claim();
    // SAFETY: it does not unwind. glibc runs it after the destructors that are left.
    unsafe { on_exit(after_libraries, ptr::null_mut()) };
}

/// Does what `oshrun` does for a PE that exits without finalizing.
fn leave_unfinalized(launcher: &dyn Bootstrap) {
    let status = STATUS.load(Relaxed) & 0xff;
    // A PE that waits in MPI would never find out.
    if status != 0 || oxshmem_bootstrap::mpi_is_running() {
        if verdict::give(Verdict::Failure(status.max(1))) {
            let pe = launcher.rank();
            launcher.report(&format!(
                "PE {pe} exited with status {status} before shmem_finalize"
            ));
        }
    } else if let Some(attachment) = verdict::attachment() {
        streams::flush_idle();
        if let Err(error) = (attachment.leave)() {
            heed("exit", &error);
            end_job(error.context("exit"));
        }
    }
}

/// Ends this PE with the job, running no exit handlers.
fn finish(status: i32) -> ! {
    if let Some(launcher) =
        launcher().filter(|it| it.is_foreign() && verdict::attachment().is_some())
    {
        // Not yet for the last time: a transport that makes a connection may use streams.
        streams::flush_idle();
        meet(launcher, Stage::HandlersRun);
    }
    flush_and_exit(conclude(status))
}

/// Flushes for the last time and takes leave of the launcher. Returns the status to exit with.
fn conclude(own_status: i32) -> i32 {
    if !streams::seal() {
        cut_short("a stream stayed locked, and what it had buffered is lost");
    }
    let status = || match verdict::current().map_or(own_status, Verdict::status) {
        0 => WAS_CUT_SHORT.load(SeqCst).into(),
        status => status,
    };
    match launcher().filter(|launcher| launcher.is_foreign()) {
        Some(launcher) if verdict::attachment().is_some() => meet(launcher, Stage::Closed),
        Some(launcher) => launcher.abort(status(), ""),
        None => {}
    }
    status()
}

/// Tells the user of the first loss, and keeps the job's status from being 0.
fn cut_short(what: &str) {
    if !WAS_CUT_SHORT.swap(true, SeqCst)
        && let Some(launcher) = launcher()
    {
        launcher.report(&format!("PE {}: {what}", launcher.rank()));
    }
}

#[derive(Clone, Copy)]
enum Stage {
    /// No PE needs the transport any more.
    HandlersRun = 1,
    Flushed,
    Closed,
}

/// Goes through the stages up to `last` with the other PEs, each once whichever threads call it.
fn meet(launcher: &dyn Bootstrap, last: Stage) {
    static REACHED: Mutex<u8> = Mutex::new(0);
    let _ignored = Ignored::begin();
    IS_READY.store(true, SeqCst);
    let mut reached = lock(&REACHED);
    while *reached < last as u8 {
        verdict::pass_on();
        match *reached < Stage::Flushed as u8 {
            // A launcher that cannot be reached is ending the job itself.
            true => drop(launcher.fence()),
            false => launcher.close(),
        }
        *reached += 1;
    }
}
