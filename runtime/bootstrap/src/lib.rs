//! The connection between a PE and its launcher.
//!
//! [`connect`] finds out from the environment who started this process. Every launcher is then
//! used through [`Bootstrap`]: PEs [`put`](Bootstrap::put) values, meet in a
//! [`fence`](Bootstrap::fence) and [`get`](Bootstrap::get) each other's.

mod alone;
mod foreign;
mod joined;
pub mod mpi;
mod oshrun;
mod pmi1;
mod pmix;
mod socket;
pub mod streams;
mod unsupported;
#[doc(hidden)]
pub mod wire;

use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{env, fmt, io};

pub use self::joined::{ID_BYTES, Place, UniqueId};
pub use self::pmix::check_pmix;

/// The largest value that [`Bootstrap::put`] takes, in bytes.
pub const MAX_VALUE: usize = 64 << 10;
/// The longest key, in bytes. PMI-1 allows 63, of which a rank and a part number need some.
pub const MAX_KEY: usize = 40;

/// What a launcher does for a PE.
pub trait Bootstrap: Send + Sync {
    /// `oshrun`, `pmix`, `pmi1`, `id` or `none`.
    fn launcher(&self) -> &'static str;

    /// This PE's number.
    fn rank(&self) -> u32;

    /// The number of PEs in the job.
    fn size(&self) -> u32;

    /// For a job that was [joined](join): a number that its members share, and its hub's next job will not.
    fn joined_after(&self) -> Option<u32> {
        None
    }

    /// The ranks that the launcher may have placed on this host, this PE's included, in ascending
    /// order.
    fn neighbours(&self) -> Result<Vec<u32>>;

    /// Publishes a value of up to [`MAX_VALUE`] bytes at the next fence. A key is made of
    /// `[a-z0-9._-]` and is never used twice.
    fn put(&self, key: &str, value: &[u8]) -> Result<()>;

    /// Waits until every PE has called it.
    fn fence(&self) -> Result<()>;

    /// The value that `rank` put before a fence which has completed. Any thread may call it, even
    /// while another is inside a later fence.
    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>>;

    /// Says whether other PEs depend on this one: true from the start of `shmem_init`, false after
    /// the last `shmem_finalize`. Then no PE gets the values that were put so far any more.
    fn set_active(&self, active: bool);

    /// Leaves a job that was joined, without finalizing. The process goes on.
    fn walk_out(&self, _has_failed: bool) {}

    /// Shows a warning once per job.
    fn warn(&self, text: &str) {
        if self.rank() == 0 {
            print(&format!("warning: {text}"));
        }
    }

    /// Shows why the job ends badly. Under `oshrun` its status is then not 0.
    fn report(&self, text: &str) {
        print(text);
    }

    /// Ends the whole job with `status`, running no exit handlers. Under `oshrun` only the job's
    /// first message is shown.
    fn abort(&self, status: i32, message: &str) -> !;

    /// Whether it tells PEs nothing of each other's ends, and ends a job by killing them. To lose
    /// nothing, they have to tell each other, and exit together.
    fn is_foreign(&self) -> bool {
        false
    }

    /// Has a launcher that is not foreign end the job with `status`, which may be 0. The caller
    /// then calls `exit` itself.
    fn announce_exit(&self, _status: i32) {}

    /// Asks for time to run exit handlers or to flush, before this PE exits by itself.
    fn announce_leaving(&self) {}

    /// This PE is exiting with `status`, which a launcher would see for itself.
    fn announce_departure(&self, _status: i32) {}

    /// All that the launcher has said so far. Never blocks.
    fn poll(&self) -> Notices {
        Notices::default()
    }

    /// Answers [`Notices::timed_out`] with what this PE waits in, such as `shmem_barrier_all`.
    fn describe_wait(&self, _what: &str) {}

    /// Answers SIGURG with the routine that this PE is in, and the program's innermost functions.
    fn describe_place(&self, routine: Option<&str>, place: &str) {
        let routine = routine.map(|name| format!(" in {name}"));
        print(&format!(
            "PE {} is{} at {place}",
            self.rank(),
            routine.unwrap_or_default()
        ));
    }

    /// Shows the backtrace of this PE, which is about to die. Each line has a newline before it.
    fn describe_crash(&self, frames: &str) {
        print(&format!("PE {} has crashed{frames}", self.rank()));
    }

    /// Something that check mode has done, for a launcher that can show it should the program fail.
    fn note_reordering(&self, _text: &str) {}

    /// Asks the launcher to merge the trace `file` when the job is over. False if it cannot.
    fn merge_trace_later(&self, _file: &Path) -> bool {
        false
    }

    /// Takes leave of the launcher, when a PE exits and no other needs it.
    fn close(&self) {}
}

/// News of the rest of the job.
#[derive(Debug, Default, Clone)]
pub struct Notices {
    /// Another PE called `shmem_global_exit` with this status.
    pub exit: Option<i32>,
    /// The PEs that exited with status 0 without finalizing.
    pub departed: Vec<u32>,
    /// The job's time is up, and the launcher awaits [`Bootstrap::describe_wait`].
    pub timed_out: bool,
    /// Why a job that this process outlives has ended.
    pub failure: Option<String>,
}

/// Why the launcher could not be reached or did not do as asked.
#[derive(Debug, Clone)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// The result of a request to the launcher.
pub type Result<T> = std::result::Result<T, Error>;

/// The connection to this process's launcher, made on the first call. A process that has no
/// launcher is a job of one PE.
pub fn connect() -> Result<&'static dyn Bootstrap> {
    if let Some(joined) = *lock(&JOINED) {
        return Ok(joined);
    }
    CONNECTION
        .get_or_init(open)
        .as_deref()
        .map_err(Error::clone)
}

/// The connection, if it has been made.
pub fn connected() -> Option<&'static dyn Bootstrap> {
    let joined = *lock(&JOINED);
    joined.or_else(|| CONNECTION.get()?.as_deref().ok())
}

/// Waits up to `patience` for the other members of a job, which then takes the launcher's place until
/// this PE is no longer active. `on_exit` is told the status of another's global exit. Without
/// it the process outlives the job, and learns of its end from [`Notices::failure`].
pub fn join(
    place: Place,
    patience: Duration,
    on_exit: Option<fn(i32)>,
    is_given_up: &dyn Fn() -> bool,
) -> Result<()> {
    let member = joined::Member::join(place, patience, on_exit, is_given_up)?;
    *lock(&JOINED) = Some(member);
    Ok(())
}

static JOINED: Mutex<Option<&'static dyn Bootstrap>> = Mutex::new(None);
static CONNECTION: OnceLock<Result<Box<dyn Bootstrap>>> = OnceLock::new();

/// Whether the environment says that `oshrun` started this process.
pub fn launched_by_oshrun() -> bool {
    let is_set = |name: &str| env::var_os(name).is_some();
    // `oshrun` passes on none of Hydra's, so they are those of a Hydra that it started.
    is_set(wire::LINK_VARIABLE) && !wire::HYDRA_VARIABLES.into_iter().any(is_set)
}

/// Whether it says that any launcher did.
pub fn is_launched() -> bool {
    let variables = [wire::LINK_VARIABLE, pmix::RANK_VARIABLE, pmi1::FD_VARIABLE];
    variables.iter().any(|name| env::var_os(name).is_some())
}

/// Whether an MPI library in this process has been initialized and not finalized.
pub fn mpi_is_running() -> bool {
    mpi::was_initialized() && !mpi::was_finalized()
}

/// Inside a batch job, an outer launcher's variables describe the inner one, not this process.
fn open() -> Result<Box<dyn Bootstrap>> {
    if launched_by_oshrun() {
        return Ok(Box::new(oshrun::Oshrun::connect()?));
    }
    // PMIx launchers pass no descriptors on, so a PMI-1 socket is the inner launcher's.
    let has_pmix = env::var_os(pmix::RANK_VARIABLE).is_some();
    if env::var_os(pmi1::FD_VARIABLE).is_some() && (!has_pmix || pmi1::socket().is_some()) {
        return Ok(Box::new(pmi1::Pmi1::connect()?));
    }
    unsupported::refuse_pmi_port()?;
    if has_pmix {
        return Ok(Box::new(pmix::Pmix::connect()?));
    }
    unsupported::refuse_several_processes()?;
    Ok(Box::new(alone::Alone::default()))
}

/// Holds every launcher to the limits of the narrowest, so that a breach shows under any of them.
fn check_entry(key: &str, value: &[u8]) -> Result<()> {
    let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-');
    if key.is_empty() || key.len() > MAX_KEY || !key.bytes().all(allowed) {
        return Err(Error(format!(
            "the key {key:?} is not 1 to {MAX_KEY} characters of [a-z0-9._-]"
        )));
    }
    if value.len() > MAX_VALUE {
        return Err(Error(format!(
            "the value of {key:?} has {} bytes, and the limit is {MAX_VALUE}",
            value.len()
        )));
    }
    Ok(())
}

fn not_published(rank: u32, key: &str) -> Error {
    Error(format!("PE {rank} has not published {key:?}"))
}

/// One write, so that the lines of different PEs do not mix.
fn print(text: &str) {
    let _ = io::stderr().write_all(format!("oxshmem: {text}\n").as_bytes());
}

fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// A PE must still be able to end the job after one of its threads has panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
