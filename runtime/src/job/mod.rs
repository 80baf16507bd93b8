//! The job as one PE finds it: its launcher, its node and its components. It knows no memory.

mod components;
pub(crate) mod exit;
pub(crate) mod headroom;
mod host;
mod interfaces;
pub(crate) mod joining;
mod launcher;
mod limits;
mod link;
mod node;
mod records;
mod settings;
pub(crate) mod topology;
pub(crate) mod with_mpi;

use std::sync::Arc;

use oxshmem_framework::{self as framework, Host, Registry, sanitizer};

pub(crate) use self::components::HOST_CLASS;
pub use self::components::{Components, Record};
pub(crate) use self::host::Hosts;
pub(crate) use self::launcher::Launcher;
pub(crate) use self::link::{Invitation, Link, Listener};
pub(crate) use self::node::Node;
pub(crate) use self::records::{PeRecord, Records};
pub(crate) use self::settings::{Settings, own_launch};
pub use self::settings::{must_agree, registry};
pub use self::topology::Machine;
use crate::base::Result;
use crate::base::params::{self, RuntimeParams};

/// The values are those of `SHMEM_THREAD_*`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

pub(crate) struct Job {
    pub pe: u32,
    pub n_pes: u32,
    /// The program's.
    pub thread_level: ThreadLevel,
    /// Several threads may issue operations at once, the program's or an observer's.
    pub has_threads: bool,
    pub node: Node,
    pub launcher: Launcher,
    pub params: RuntimeParams,
    pub components: Components,
    pub hosts: Arc<Hosts>,
    pub registry: Registry,
    choices: settings::Choices,
}

impl Job {
    /// Joins the job and starts the components. Collective. The link is to the rest of the node.
    pub fn join(settings: Settings, level: ThreadLevel, has_thread: bool) -> Result<(Self, Link)> {
        let Settings { registry, params } = settings;
        let launcher = sanitizer::excusing_leaks(Launcher::connect)?;
        launcher.link.set_active(true);
        let (pe, n_pes) = (launcher.link.rank(), launcher.link.size());
        limits::raise_soft_limits(n_pes);
        with_mpi::watch(launcher)?;
        let warn = |warnings: &[String]| warnings.iter().for_each(|it| launcher.link.warn(it));
        params.heap_limit(registry.settings())?;
        warn(&registry.warnings());
        if pe == 0 {
            params::print_requested_information();
        }

        let (node, link) = node::discover(launcher)?;
        let facts = framework::Job {
            pe,
            n_pes,
            node_pes: node.pes.len() as u32,
            node_rank: node.rank as u32,
            oversubscribed: node.pes_per_cpu > 1,
            threads: level == ThreadLevel::Multiple || has_thread,
        };
        interfaces::exchange_addresses(launcher, facts)?;
        let (hosts, mut record) = (Hosts::new(launcher, facts, &node), Record::default());
        let host = |of, name: &str, transport| hosts.host(&registry, of, name, transport);
        let components = Components::select(&registry, facts, &host, &mut record, true);
        warn(&record.warnings);
        let components = components?;
        let job = Self {
            pe,
            n_pes,
            thread_level: level,
            has_threads: facts.threads,
            node,
            launcher,
            choices: settings::choices(record.chosen, &registry)?,
            params,
            components,
            hosts,
            registry,
        };
        Ok((job, link))
    }

    /// Ends start-up's publishing with a fence, and fails on a PE whose choices are not PE 0's.
    pub fn agree(&self) -> Result<()> {
        settings::agree(self.launcher, &self.choices, || self.hosts.end_publishing())?;
        // Or a PE that agrees would turn to one that does not, and fail first, for a lesser reason.
        // On one node, sharing memory holds it back.
        if self.spans_nodes() {
            self.launcher.fence()?;
        }
        if params::standard_variable("DEBUG").is_some() {
            let settings = settings::describe(&self.registry, &self.choices, self.pe)?;
            let domains = topology::describe(self.node.domains[self.node.rank]);
            // One write, so that the lines of different PEs do not mix.
            let text = format!("{settings}oxshmem: PE {}: {domains}\n", self.pe);
            eprint!("{text}");
        }
        Ok(())
    }

    pub fn spans_nodes(&self) -> bool {
        self.node.pes.len() < self.n_pes as usize
    }

    /// What a component that is opened later is given to talk to the runtime.
    pub fn host(&self, framework: &'static str, component: &str) -> Arc<dyn Host> {
        self.hosts.host(&self.registry, framework, component, None)
    }

    /// Names `pe` and its machine in an error.
    #[cold]
    pub fn blame(&self, pe: u32, error: crate::base::Error) -> crate::base::Error {
        match node::host_name(self.launcher, pe) {
            Ok(host) => error.context(format_args!("PE {pe} on {host}")),
            Err(_) => error.context(format_args!("PE {pe}")),
        }
    }
}
