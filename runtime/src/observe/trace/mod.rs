//! Tracing. A PE only records; `oshtrace` makes the timeline and the report from all PEs' parts.

mod finish;
pub mod part;
mod recorder;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use bytemuck::Zeroable;
use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME};

use self::part::{Activity, Header, Span};
use self::recorder::{Call, Entry, Recorder};

use super::event::{Event, LockAction, Together, What};
pub use crate::base::frames::is_library_frame;
use crate::base::os::now;
use crate::base::{Error, Result, Routine, Shape, lock};
use crate::job::Job;
use crate::world::World;

/// Calls that wait for nobody, and start this many nanoseconds apart at most, share a span.
const BURST: u64 = 2000;
/// Stands in for the timeline until there is one, so that an earlier job's is not taken for it.
const PLACEHOLDER: &str = r#"{"traceEvents":[{"ph":"i","s":"g","pid":1,"tid":1,"ts":0,"name":"The job has not finalized: run oshtrace on this file"}]}"#;

pub(crate) struct Tracer {
    file: PathBuf,
    /// The launcher will run `oshtrace` after the job.
    is_merged_later: bool,
    recorder: Mutex<Recorder>,
}

thread_local! {
    /// The call that this thread is in, or was in last.
    static LAST: Cell<Option<Entry>> = const { Cell::new(None) };
    static THREAD: u32 = {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        THREADS.fetch_add(1, Relaxed)
    };
}

impl Tracer {
    /// Collective over the job. `None` unless the parameters ask for a trace.
    pub(super) fn start(job: &Job) -> Result<Option<Self>> {
        let (params, launcher) = (&job.params, job.launcher);
        if params.trace.as_os_str().is_empty() {
            return Ok(None);
        }
        let file = std::path::absolute(&params.trace).map_err(Error::failed)?;
        let file = match launcher.generation() {
            0 => file,
            earlier => numbered(&file, earlier + 1),
        };
        let cannot = |error| {
            let file = file.display();
            Error::failed(format_args!("cannot write shmem_trace {file}: {error}"))
        };
        let pe = launcher.link.rank();
        if pe == 0 {
            replace_earlier_trace(&file).map_err(cannot)?;
            launcher.publish("trace", &now(CLOCK_REALTIME))?;
        }
        launcher.fence()?;
        let header = Header {
            magic: part::MAGIC,
            job: launcher.lookup(0, "trace")?,
            pe,
            n_pes: launcher.link.size(),
            began: now(CLOCK_MONOTONIC),
            began_by_wall_clock: now(CLOCK_REALTIME),
            capacity: (params.trace_size.get() / size_of::<Span>() as u64).max(1),
            ..Header::zeroed()
        };
        let own = part_of(&file, pe);
        let _ = fs::remove_file(&own);
        let recorder = fs::create_dir_all(part::directory(&file))
            .and_then(|()| Recorder::create(&own, header))
            .map_err(cannot)?;
        super::caller::see_past_wrappers();
        // The thread that initializes is the first.
        THREAD.with(|_| ());
        Ok(Some(Self {
            is_merged_later: launcher.link.merge_trace_later(&file),
            file,
            recorder: Mutex::new(recorder),
        }))
    }

    pub(super) fn before(&self, event: &Event) {
        let ((activity, bytes), target) = (classify(event), event.what.route());
        let call = Call {
            routine: event.routine,
            callers: event.callers,
            activity,
            // A wrong context or PE is the routine's to report.
            peer: target.and_then(|(ctx, pe)| ctx.context().ok()?.world_pe(pe).ok()),
            bytes: bytes as u64,
            thread: THREAD.with(|thread| *thread),
        };
        let may_burst = target.is_some() || activity == Activity::Test;
        let now = now(CLOCK_MONOTONIC);
        let burst = LAST.get().filter(|it| may_burst && now - it.start < BURST);
        LAST.set(Some(lock(&self.recorder).begin(&call, now, burst)));
    }

    pub(super) fn after(&self) {
        let now = now(CLOCK_MONOTONIC);
        LAST.get()
            .inspect(|&entry| lock(&self.recorder).end(entry, now));
    }

    pub(super) fn finish(&self, world: &World) -> Result<()> {
        lock(&self.recorder).header().finished = now(CLOCK_MONOTONIC);
        match self.is_merged_later {
            true => Ok(()),
            false => self.gather_and_merge(world),
        }
    }
}

/// What a call does, and with how many bytes.
fn classify(event: &Event) -> (Activity, usize) {
    match event.what {
        What::Put(put) => (Activity::Put, put.shape.total()),
        What::Get(get) => (Activity::Get, get.shape.total()),
        What::Atomic(atomic) => (Activity::Atomic, atomic.width),
        What::Fence(_) | What::Quiet(_) | What::QuietPes(..) => (Activity::Ordering, 0),
        What::Watch { .. } if is_wait(event.routine) => (Activity::Wait, 0),
        What::Watch { .. } | What::Lock(LockAction::Test, _, _) => (Activity::Test, 0),
        What::Lock(..) => (Activity::Lock, 0),
        What::Together(_, Together::Barrier | Together::Sync | Together::Finalize) => {
            (Activity::Barrier, 0)
        }
        What::Together(_, Together::Move(call)) => {
            (Activity::Collective, call.operation.shape().total())
        }
        _ => (Activity::Management, 0),
    }
}

fn is_wait(routine: Routine) -> bool {
    let mut pieces = routine.name().to_bytes().windows(4);
    pieces.any(|piece| piece == b"wait")
}

fn part_of(file: &Path, pe: u32) -> PathBuf {
    part::directory(file).join(format!("{}{pe}", part::PREFIX))
}

/// `run.json` becomes `run.2.json`.
fn numbered(file: &Path, number: u32) -> PathBuf {
    let extension = file.extension().unwrap_or_default();
    (file.with_extension(number.to_string())).with_added_extension(extension)
}

fn replace_earlier_trace(file: &Path) -> io::Result<()> {
    let [timeline, report] = part::products(file);
    fs::write(timeline, PLACEHOLDER)?;
    let _ = fs::remove_file(report);
    Ok(())
}
