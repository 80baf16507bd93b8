//! The symmetric memory of the host or of a device, and calls in the order of that device's streams.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem::routines::TeamHandle;
use oxshmem::routines::extensions::Handle;
use oxshmem::routines::extensions::spaces::{self, Share, Size};
use oxshmem::routines::kernels::{self, Task, stream};
use pyo3::prelude::*;

use crate::calls::Life;
use crate::job::Job;

/// As a device's own allocations are, which is what DLPack asks for.
const ALIGN: usize = 256;
/// `OXSHMEM_GPU_LAYOUT`, and the size of `shmemg_ctx_t`.
const LAYOUT: (u32, usize) = (2, 88);

#[pyclass(frozen, module = "oxshmem._native")]
pub struct Space {
    handle: Handle,
    /// A device's context, or why it has none.
    context: oxshmem::Result<[u8; LAYOUT.1]>,
    life: Arc<Life>,
}

/// The fields of a [`Task`] that the package sets.
#[derive(FromPyObject)]
struct Fields {
    step: u32,
    how: (u32, u32),
    pe: i32,
    team: usize,
    dest: usize,
    source: usize,
    elements: usize,
    size: usize,
    signal: (usize, u64, i64),
    waits: bool,
}

#[pymethods]
impl Space {
    /// Collective over the job.
    #[new]
    fn new(py: Python<'_>, job: &Job, device: Option<(String, u32)>) -> PyResult<Self> {
        let routine = routine!("empty");
        job.life.call_together(py, || {
            let is_on_device = device.is_some();
            let kind = device.map_or(Ok(Handle::HOST), |it| job.kind(it));
            let handle = spaces::create(
                routine,
                TeamHandle::WORLD,
                kind.map(|kind| Share::New(kind, Size::Growing(0))),
            )?;
            let mut bytes = [0; _];
            let context = match is_on_device {
                true => {
                    kernels::create(routine, handle, LAYOUT.0, Some(&mut bytes)).map(|()| bytes)
                }
                false => Err(oxshmem::routines::extensions::bad_argument(
                    "a stream takes only arrays on its device",
                )),
            };
            Ok(Self {
                handle,
                context,
                life: job.life.clone(),
            })
        })
    }

    fn allocate(&self, py: Python<'_>, len: usize, zeroed: bool) -> PyResult<usize> {
        self.life.call_together(py, || {
            spaces::allocate(routine!("empty"), self.handle, len, ALIGN, zeroed)
        })
    }

    fn free(&self, py: Python<'_>, block: usize) -> PyResult<()> {
        self.life
            .call_together(py, || spaces::free(routine!("free"), self.handle, block))
    }

    fn enqueue(&self, py: Python<'_>, task: Fields, stream: usize) -> PyResult<()> {
        let Fields {
            step,
            how: (element, operator),
            pe,
            team,
            dest,
            source,
            elements: count,
            size,
            signal: (signal, value, how),
            waits,
        } = task;
        let task = Task {
            step,
            element,
            operator,
            pe,
            team,
            dest,
            source,
            count,
            size,
            dest_stride: 1,
            source_stride: 1,
            signal,
            value,
            how,
        };
        self.life.has_waiting_kernels.fetch_or(waits, Relaxed);
        // SAFETY: the caller has checked the buffers, and the program vouches for its stream.
        self.life.call(py, None, || unsafe {
            stream::try_enqueue(routine!("Stream"), &self.context.clone()?, task, stream)
        })
    }
}
