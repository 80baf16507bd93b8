//! A communicator.

use std::sync::Arc;

use oxshmem::routines::collectives::{Element, OperatorCode, Reduction, reduction_of};
use oxshmem::routines::comm::{self, Comm, Operation, Request};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::calls::{Buffers, Life, Range, buffer};
use crate::job::Job;

#[pyclass(frozen, module = "oxshmem._native")]
pub struct Group {
    #[pyo3(get)]
    rank: u32,
    #[pyo3(get)]
    size: u32,
    /// Its team's handle.
    #[pyo3(get)]
    team: usize,
    comm: Comm,
    life: Arc<Life>,
}

#[pymethods]
impl Group {
    #[new]
    fn new(
        py: Python<'_>,
        job: &Job,
        pes: Vec<i32>,
        tag: u64,
        timeout: Option<f64>,
    ) -> PyResult<Self> {
        let routine = routine!("Team");
        job.life.call(py, timeout, || {
            let comm = comm::create(routine, &pes, tag)?;
            let (rank, size, team) = comm.facts(routine)?;
            Ok(Self {
                rank,
                size,
                team: team.bits(),
                comm,
                life: job.life.clone(),
            })
        })
    }

    /// `how` is an element and an operator.
    #[allow(clippy::too_many_arguments, reason = "it takes every collective")]
    fn run(
        &self,
        py: Python<'_>,
        name: &str,
        root: i32,
        how: Option<(u8, u8)>,
        dests: Vec<Range>,
        sources: Vec<Range>,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        let operation = Operation::ALL.iter().find(|it| it.1 == name).map(|it| it.0);
        let how = how.map_or(Some(Reduction::NONE), |(element, operator)| {
            reduction_of(Element(element), OperatorCode(operator))
        });
        let (operation, how) = operation
            .zip(how)
            .ok_or_else(|| PyValueError::new_err("there is no such collective"))?;
        // SAFETY: the caller keeps them for the call.
        let (dests, sources): Buffers = unsafe {
            (
                dests
                    .into_iter()
                    .map(|it| buffer(it))
                    .collect::<PyResult<_>>()?,
                sources
                    .into_iter()
                    .map(|it| buffer(it))
                    .collect::<PyResult<_>>()?,
            )
        };
        self.life.call(py, timeout, || {
            self.comm.run(
                routine!("collective"),
                (operation, root as u32, how),
                &dests,
                &sources,
            )
        })
    }

    fn send(&self, py: Python<'_>, source: Range, rank: i32, tag: i32) -> PyResult<u64> {
        // SAFETY: the caller keeps it until the request has an outcome, or the group is destroyed.
        let (source, routine) = (unsafe { buffer(source) }?, routine!("send"));
        self.life.call(py, None, || {
            let request = self.comm.send(routine, source, rank as u32, tag as u32)?;
            self.comm.go_on_in_background(routine).map(|()| request.0)
        })
    }

    fn receive(&self, py: Python<'_>, dest: Range, rank: Option<i32>, tag: i32) -> PyResult<u64> {
        // SAFETY: as for `send`.
        let (dest, routine) = (unsafe { buffer(dest) }?, routine!("recv"));
        self.life.call(py, None, || {
            let request = self
                .comm
                .receive(routine, dest, rank.map(|it| it as u32), tag as u32)?;
            self.comm.go_on_in_background(routine).map(|()| request.0)
        })
    }

    fn send_now(
        &self,
        py: Python<'_>,
        source: Range,
        rank: i32,
        tag: i32,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        // SAFETY: the caller keeps it for the call.
        let source = unsafe { buffer(source) }?;
        self.life.call(py, timeout, || {
            self.comm
                .send_now(routine!("send"), source, rank as u32, tag as u32)
        })
    }

    fn receive_now(
        &self,
        py: Python<'_>,
        dest: Range,
        rank: Option<i32>,
        tag: i32,
        timeout: Option<f64>,
    ) -> PyResult<u32> {
        // SAFETY: the caller keeps it for the call.
        let (dest, rank) = (unsafe { buffer(dest) }?, rank.map(|it| it as u32));
        self.life.call(py, timeout, || {
            self.comm
                .receive_now(routine!("recv"), dest, rank, tag as u32)
        })
    }

    fn wait(&self, py: Python<'_>, request: u64, timeout: Option<f64>) -> PyResult<u32> {
        self.life.call(py, timeout, || {
            self.comm.wait(routine!("wait"), Request(request))
        })
    }

    fn test(&self, py: Python<'_>, request: u64) -> PyResult<Option<u32>> {
        self.life.call(py, None, || {
            self.comm.test(routine!("test"), Request(request))
        })
    }

    fn has_failed(&self, py: Python<'_>) -> PyResult<bool> {
        self.life
            .call(py, None, || self.comm.has_failed(routine!("close")))
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        self.life
            .call(py, None, || self.comm.abort(routine!("abort")))
    }

    fn destroy(&self, py: Python<'_>) -> PyResult<()> {
        self.life
            .call(py, None, || self.comm.destroy(routine!("close")))
    }
}
