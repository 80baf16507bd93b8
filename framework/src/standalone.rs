//! A host for querying components outside a job.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Error, Host, Job, Result, Spml};

/// Describes a job that is not running, for `oshinfo` and for a component's own tests.
///
/// The default is a job of one PE.
pub struct Standalone {
    job: Job,
    is_named: bool,
    transport: Option<Arc<dyn Spml>>,
    logged: Mutex<Vec<(u32, String)>>,
}

impl Standalone {
    /// A host that gives these answers to [`Host::job`] and [`Host::transport`].
    pub fn new(job: Job, transport: Option<Arc<dyn Spml>>) -> Self {
        Self {
            job,
            is_named: true,
            transport,
            logged: Mutex::default(),
        }
    }

    /// Sets its answer to [`Host::is_named`], which is otherwise yes.
    pub fn named(self, is_named: bool) -> Self {
        Self { is_named, ..self }
    }

    /// One with the same answers, and nothing logged.
    pub fn fresh(&self) -> Self {
        Self::new(self.job, self.transport.clone()).named(self.is_named)
    }

    /// What was logged at level 0.
    pub fn warnings(&self) -> Vec<String> {
        self.logged_at(0)
    }

    /// What was logged at `level`.
    pub fn logged_at(&self, level: u32) -> Vec<String> {
        self.logged()
            .iter()
            .filter(|it| it.0 == level)
            .map(|it| it.1.clone())
            .collect()
    }

    fn logged(&self) -> MutexGuard<'_, Vec<(u32, String)>> {
        self.logged.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Standalone {
    fn default() -> Self {
        let job = Job {
            pe: 0,
            n_pes: 1,
            node_pes: 1,
            node_rank: 0,
            threads: false,
            oversubscribed: false,
        };
        Self::new(job, None)
    }
}

fn no_job<T>() -> Result<T> {
    Err(Error::unsupported("no job is running"))
}

impl Host for Standalone {
    fn job(&self) -> Result<Job> {
        Ok(self.job)
    }

    fn is_named(&self) -> Result<bool> {
        Ok(self.is_named)
    }

    fn log(&self, level: u32, text: &str) -> Result<()> {
        self.logged().push((level, text.to_owned()));
        Ok(())
    }

    fn publish(&self, _: &str, _: &[u8]) -> Result<()> {
        no_job()
    }

    fn lookup(&self, _: u32, _: &str) -> Result<Vec<u8>> {
        no_job()
    }

    fn host_name(&self, _: u32) -> Result<String> {
        no_job()
    }

    fn node_pes(&self) -> Result<Vec<u32>> {
        let first = self.job.pe - self.job.node_rank;
        Ok((first..first + self.job.node_pes).collect())
    }

    fn interfaces(&self) -> Result<Vec<String>> {
        Ok(vec!["lo".into()])
    }

    fn transport(&self) -> Result<Option<Arc<dyn Spml>>> {
        Ok(self.transport.clone())
    }

    fn serve(&self, _: &[u8]) -> Result<Vec<u8>> {
        no_job()
    }

    fn end_job(&self, message: &str) -> Result<()> {
        Err(Error::failed(message))
    }
}
