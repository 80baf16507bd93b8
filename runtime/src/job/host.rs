//! The runtime as a component of a running job sees it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use oxshmem_framework::{Error, Host, Job, Registry, Result, Spml};

use super::launcher::Launcher;
use super::node::{self, Node};
use super::{exit, interfaces};
use crate::base::{self, lock};

/// Answers the requests that start with one number.
type Service = Arc<dyn Fn(&[u8]) -> base::Result<Vec<u8>> + Send + Sync>;

/// What the hosts of all components share.
pub(crate) struct Hosts {
    launcher: Launcher,
    job: Job,
    node_pes: Arc<[u32]>,
    /// From then on PE 0 need not meet what another warns of.
    pub is_started: AtomicBool,
    has_published: AtomicBool,
    services: Mutex<BTreeMap<u64, Service>>,
}

impl Hosts {
    pub(super) fn new(launcher: Launcher, job: Job, node: &Node) -> Arc<Self> {
        let verdicts: Service = Arc::new(exit::serve);
        Arc::new(Self {
            launcher,
            job,
            node_pes: node.pes.clone(),
            is_started: AtomicBool::new(false),
            has_published: AtomicBool::new(false),
            services: Mutex::new([(exit::SERVICE, verdicts)].into()),
        })
    }

    pub(super) fn host(
        self: &Arc<Self>,
        registry: &Registry,
        framework: &'static str,
        component: &str,
        transport: Option<Arc<dyn Spml>>,
    ) -> Arc<dyn Host> {
        Arc::new(JobHost {
            all: self.clone(),
            framework,
            component: component.into(),
            is_named: registry.is_named(framework, component),
            verbosity: registry.verbosity(framework),
            transport,
        })
    }

    /// Every PE has published what it will.
    pub(super) fn end_publishing(&self) {
        self.has_published.store(true, Release);
    }

    pub fn add_service(&self, id: u64, service: Service) {
        lock(&self.services).insert(id, service);
    }

    pub fn remove_service(&self, id: u64) {
        lock(&self.services).remove(&id);
    }

    /// Answers a request that came by any way.
    pub fn serve(&self, message: &[u8]) -> base::Result<Vec<u8>> {
        let (id, request) = message.split_first_chunk().unwrap_or((&[0; 8], &[]));
        let service = lock(&self.services).get(&u64::from_le_bytes(*id)).cloned();
        match service {
            Some(service) => service(request),
            None => base::bail!("it serves no such request: has the space been destroyed there?"),
        }
    }
}

struct JobHost {
    all: Arc<Hosts>,
    framework: &'static str,
    component: String,
    is_named: bool,
    verbosity: u32,
    transport: Option<Arc<dyn Spml>>,
}

impl JobHost {
    fn key(&self, key: &str) -> String {
        format!("{}.{}.{key}", &self.framework[..1], self.component)
    }

    fn check(&self, pe: u32) -> Result<u32> {
        match self.all.job.n_pes {
            n_pes if pe < n_pes => Ok(pe),
            n_pes => Err(Error::failed(format_args!(
                "there is no PE {pe} in a job of {n_pes}"
            ))),
        }
    }

    fn about_component(&self, text: &str) -> String {
        format!("{} {}: {text}", self.framework, self.component)
    }
}

impl Host for JobHost {
    fn job(&self) -> Result<Job> {
        Ok(self.all.job)
    }

    fn is_named(&self) -> Result<bool> {
        Ok(self.is_named)
    }

    fn log(&self, level: u32, text: &str) -> Result<()> {
        let (Hosts { launcher, job, .. }, text) = (&*self.all, self.about_component(text));
        match level {
            0 if self.all.is_started.load(Relaxed) => launcher.warn_alone(&text),
            0 => launcher.link.warn(&text),
            _ if level > self.verbosity => {}
            _ => {
                // In one write, so that the lines of different PEs do not mix.
                let line = format!("oxshmem: PE {}: {text}\n", job.pe);
                eprint!("{line}");
            }
        }
        Ok(())
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<()> {
        if self.all.has_published.load(Acquire) {
            return Err(Error::failed(format_args!(
                "{key:?} is published too late; do it in start"
            )));
        }
        Ok(self.all.launcher.put(&self.key(key), value)?)
    }

    fn lookup(&self, pe: u32, key: &str) -> Result<Vec<u8>> {
        if !self.all.has_published.load(Acquire) {
            return Err(Error::failed(format_args!(
                "{key:?} is looked up too early, while PEs are still publishing; do it on first use"
            )));
        }
        let found = self.all.launcher.get(self.check(pe)?, &self.key(key));
        Ok(found
            .map_err(|error| error.context(format_args!("cannot look up {key:?} of PE {pe}")))?)
    }

    fn host_name(&self, pe: u32) -> Result<String> {
        Ok(node::host_name(self.all.launcher, self.check(pe)?)?)
    }

    fn node_pes(&self) -> Result<Vec<u32>> {
        Ok(self.all.node_pes.to_vec())
    }

    fn interfaces(&self) -> Result<Vec<String>> {
        Ok(interfaces::interfaces(self.all.launcher, self.all.job)?)
    }

    fn transport(&self) -> Result<Option<Arc<dyn Spml>>> {
        Ok(self.transport.clone())
    }

    fn serve(&self, message: &[u8]) -> Result<Vec<u8>> {
        self.all.serve(message).map_err(Error::from)
    }

    fn end_job(&self, message: &str) -> Result<()> {
        if !exit::hosted::is_hosted() {
            exit::end_job(self.about_component(message));
        }
        exit::hosted::fail(self.about_component(message));
        Ok(())
    }
}
