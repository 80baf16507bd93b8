//! Which components a PE uses. `oshinfo` asks the same questions through the same code.

mod host;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use oxshmem_framework::{
    Atomic, Ctx, Framework, Host, Job, Launch, MemKind, Outcome, Params, Reach, Registry, Result,
    Spml, Verdict, prefix_of,
};

pub(crate) use self::host::JobHost;
use crate::config::RuntimeParams;
use crate::observe::library_file;

/// The built-in components, the plugins and the settings that `launch` leads to.
pub fn registry(launch: &Launch) -> Result<Registry> {
    Registry::discover(
        launch,
        oxshmem_components::BUILT_IN,
        &[("shmem", RuntimeParams::DECLARATIONS)],
    )
}

/// What the launcher exported. Without a prefix from it, the library's own place gives one.
pub(crate) fn own_launch() -> Launch {
    let mut launch = Launch::from_env();
    launch.prefix = launch.prefix.or_else(own_prefix);
    launch
}

/// `None` in a Rust program: the runtime is linked into it, and its place is no installation.
fn own_prefix() -> Option<PathBuf> {
    let file = library_file()?;
    Some(prefix_of(Path::new(OsStr::from_bytes(file.to_bytes()))))
}

/// Makes the host of a component, from its framework, its name and the transport if one is chosen.
pub type Hosts<'a> = &'a dyn Fn(&'static str, &str, Option<Arc<dyn Spml>>) -> Arc<dyn Host>;

/// How a selection went, as far as it got.
#[derive(Default)]
pub struct Record {
    /// By framework.
    pub outcomes: Vec<(&'static str, Vec<Outcome>)>,
    pub warnings: Vec<String>,
    /// By framework, the names of the components taken.
    pub chosen: Vec<(&'static str, String)>,
}

/// The selected components, in the order in which they are finalized.
pub struct Components {
    pub(crate) ctx: Arc<dyn Ctx>,
    pub(crate) atomic: Arc<dyn Atomic>,
    /// The first serves the node and the last is the transport. They may be one.
    pub(crate) spmls: Vec<Arc<dyn Spml>>,
    pub(crate) heap_kind: Arc<dyn MemKind>,
    pub(crate) host_kind: Arc<dyn MemKind>,
    pub(crate) atomics_ordered_with_transport: bool,
    /// Any of them may pin the pages of the heap.
    pub(crate) pin_host_memory: bool,
}

struct Chooser<'a> {
    registry: &'a Registry,
    hosts: Hosts<'a>,
    record: &'a mut Record,
    transport: Option<Arc<dyn Spml>>,
}

impl Chooser<'_> {
    fn choose<F: Framework + ?Sized>(
        &mut self,
        mut judge: impl FnMut(&F) -> Result<Verdict>,
    ) -> Result<Vec<Arc<F>>> {
        let host_for = |name: &str| (self.hosts)(F::NAME, name, self.transport.clone());
        let selection = self
            .registry
            .select::<F>(&host_for, &mut |_, component| judge(component))?;
        let (names, chosen): (Vec<_>, Vec<_>) = selection.chosen.into_iter().unzip();
        self.record.chosen.push((F::NAME, names.join(",")));
        self.record.outcomes.push((F::NAME, selection.outcomes));
        self.record.warnings.extend(selection.warnings);
        Ok(chosen)
    }

    fn choose_one<F: Framework + ?Sized>(
        &mut self,
        judge: impl FnMut(&F) -> Result<Verdict>,
    ) -> Result<Arc<F>> {
        Ok(self.choose(judge)?.remove(0))
    }
}

impl Components {
    /// Queries the components for `job`, and starts none.
    pub fn select(
        registry: &Registry,
        job: Job,
        hosts: Hosts<'_>,
        record: &mut Record,
    ) -> Result<Self> {
        let mut chooser = Chooser {
            registry,
            hosts,
            record,
            transport: None,
        };
        let mut node_is_served = false;
        let spmls = chooser.choose::<dyn Spml>(|spml| {
            Ok(match spml.reach()? {
                Reach::Everywhere => Verdict::Enough,
                Reach::Node if job.node_pes == job.n_pes => Verdict::Enough,
                Reach::Node if node_is_served => {
                    Verdict::Unsuitable("the node is served already".into())
                }
                Reach::Node => {
                    node_is_served = true;
                    Verdict::More
                }
            })
        })?;
        if job.node_pes > 1
            && !registry.allows("spml", "shm")
            && spmls[0].reach()? == Reach::Everywhere
        {
            let warning =
                "the spml list leaves out shm, so PEs on one node talk through the network";
            chooser.record.warnings.push(warning.into());
        }

        chooser.transport = spmls.last().cloned();
        let atomic = chooser.choose_one::<dyn Atomic>(|_| Ok(Verdict::Enough))?;
        chooser.transport = None;
        let heap_kind = chooser.choose_one::<dyn MemKind>(|_| Ok(Verdict::Enough))?;
        let ctx = chooser.choose_one::<dyn Ctx>(|_| Ok(Verdict::Enough))?;
        let mut pin_host_memory = !heap_kind.is_pageable()?;
        for spml in &spmls {
            pin_host_memory |= !spml.offers()?.pageable;
        }
        Ok(Self {
            pin_host_memory,
            ctx,
            atomics_ordered_with_transport: atomic.ordered_with_transport()?,
            atomic,
            spmls,
            heap_kind,
            host_kind: registry.query("host", hosts("memkind", "host", None))?,
        })
    }

    pub(crate) fn start(&self) -> Result<()> {
        self.host_kind.start()?;
        self.heap_kind.start()?;
        self.spmls.iter().try_for_each(|spml| spml.start())?;
        self.atomic.start()?;
        self.ctx.start()
    }

    pub(crate) fn spml_for_node(&self) -> &dyn Spml {
        &*self.spmls[0]
    }

    pub(crate) fn transport(&self) -> &dyn Spml {
        &*self.spmls[self.spmls.len() - 1]
    }
}
