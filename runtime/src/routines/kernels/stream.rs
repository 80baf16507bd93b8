//! Calls that take effect in the order of a program's stream.

use oxshmem_framework::{Element, Operation as Kind, Operator, Stream, Strided, Task};

use super::find;
use crate::base::{Result, Routine, Shape, bail};
use crate::coll::combine::reduction_of;
use crate::coll::{Collective, Operation, Scan};
use crate::memory::fast::Target;
use crate::observe::What;
use crate::routines::collectives::{self, Participants};
use crate::routines::library::Library;
use crate::team::TeamHandle;

/// The collective that moves data, if the task is one.
fn operation(task: &Task) -> Result<Option<Operation>> {
    let (count, len) = (task.count, task.count.saturating_mul(task.size));
    let how = || match reduction_of(Element(task.element as u8), Operator(task.operator as u8)) {
        Some(how) => Ok(how),
        None => bail!("the type has no such reduction"),
    };
    let strides = [task.dest_stride, task.source_stride];
    Ok(Some(match Kind(task.step as u8) {
        Kind::BROADCAST => Operation::Broadcast {
            len,
            root: task.pe,
            fills_root: true,
        },
        Kind::GATHER => Operation::Fcollect(len),
        Kind::COLLECT => Operation::Collect(len),
        Kind::ALLTOALL => Operation::Alltoall(Strided::of(task.size, 1, count, strides)),
        Kind::REDUCE => Operation::Reduce(count, how()?, None),
        Kind::REDUCE_SCATTER => Operation::ReduceScatter(count, how()?),
        Kind::INCLUSIVE_SCAN => Operation::Reduce(count, how()?, Some(Scan::Inclusive)),
        Kind::EXCLUSIVE_SCAN => Operation::Reduce(count, how()?, Some(Scan::Exclusive)),
        _ => return Ok(None),
    }))
}

/// `handle` is a device context's. It does not wait, and a failure ends the job.
///
/// # Safety
/// `stream` is one of that context's device, and a local buffer is valid until the call is done. The
/// program destroys the context only after that. `task` is read once `handle` is known to be current.
pub unsafe fn enqueue(routine: Routine, handle: &[u8], task: impl FnOnce() -> Task, stream: usize) {
    // SAFETY: as the caller promises.
    routine.observe(
        || What::Other,
        |library| unsafe { start(library, handle, task, stream) },
    );
}

/// The same, but it returns a failure.
///
/// # Safety
/// As for [`enqueue`].
pub unsafe fn try_enqueue(
    routine: Routine,
    handle: &[u8],
    task: Task,
    stream: usize,
) -> Result<()> {
    // SAFETY: as the caller promises.
    routine.attempt(
        What::Other,
        |()| 0,
        |library| unsafe { start(library, handle, || task, stream) },
    )
}

/// # Safety
/// As for [`enqueue`].
unsafe fn start(
    library: &Library,
    handle: &[u8],
    task: impl FnOnce() -> Task,
    stream: usize,
) -> Result<()> {
    let context = find(library, handle)?;
    let task = task();
    let Some(operation) = operation(&task)? else {
        // SAFETY: as the caller promises.
        return Ok(unsafe { context.enqueue(task, stream) }?);
    };
    let call = Collective {
        dest: task.dest,
        source: task.source,
        operation,
    };
    // SAFETY: as above.
    let stream = unsafe { Stream::new(stream, task.team, handle) };
    library
        .teams
        .get(TeamHandle(task.team))?
        .group
        .enqueue(&call, &stream)
}

/// The host's form of a task that is a collective which moves data.
pub fn run_now(routine: Routine, task: &Task) {
    let operation = routine.guard(|| match operation(task)? {
        Some(operation) => Ok(operation),
        None => bail!("the program's headers are newer than the library"),
    });
    let buffers =
        [task.dest, task.source].map(|it| Target::new(std::ptr::with_exposed_provenance::<u8>(it)));
    collectives::run(
        routine,
        &Participants::Team(TeamHandle(task.team)),
        buffers,
        || operation,
        &[],
    );
}
