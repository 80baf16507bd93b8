//! Which components a PE uses. `oshinfo` asks the same questions through the same code.

use std::sync::Arc;

use oxshmem_framework::{
    Atomic, Ctx, Fate, Framework, Host, Job, MemKind, Offers, Outcome, Reach, Registry, Result,
    Scoll, Spml, Verdict,
};

/// The class of the built-in memkind, which holds the runtime's own memory.
pub(crate) const HOST_CLASS: &str = "host";

/// The built-in scoll that takes every call, whatever the user's list says.
pub(super) const LAST_SCOLL: &str = "basic";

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

/// An spml, with its answers that do not change.
pub(crate) struct Transport {
    pub spml: Arc<dyn Spml>,
    pub offers: Offers,
    pub is_network: bool,
}

impl Transport {
    pub fn has_keys(&self) -> bool {
        self.is_network || self.offers.keys
    }
}

/// The selected components, in the order in which they are finalized.
pub struct Components {
    /// By falling priority, and then the one of last resort.
    pub(crate) scolls: Vec<Arc<dyn Scoll>>,
    pub(crate) last_scoll: Arc<dyn Scoll>,
    pub(crate) ctx: Arc<dyn Ctx>,
    pub(crate) atomic: Arc<dyn Atomic>,
    /// The first serves the node and the last the rest. They may be one.
    pub(crate) spmls: Vec<Transport>,
    /// With its name.
    pub(crate) heap_kind: (String, Arc<dyn MemKind>),
    pub(crate) host_kind: Arc<dyn MemKind>,
    pub(crate) atomics_ordered_with_transport: bool,
}

struct Chooser<'a> {
    registry: &'a Registry,
    hosts: Hosts<'a>,
    record: &'a mut Record,
    transport: Option<Arc<dyn Spml>>,
    starts: bool,
}

impl Chooser<'_> {
    /// `judge` is told whether none has been taken yet.
    fn choose<F: Framework + ?Sized>(
        &mut self,
        start: fn(&F) -> Result<()>,
        mut judge: impl FnMut(&F, bool) -> Result<Verdict>,
    ) -> Result<Vec<Arc<F>>> {
        let mut is_first = true;
        let mut take = |_: &str, component: &Arc<F>| {
            let verdict = judge(component, is_first)?;
            if !matches!(verdict, Verdict::Unsuitable(_)) {
                self.starts.then(|| start(component)).transpose()?;
                is_first = false;
            }
            Ok(verdict)
        };
        let host_for = |name: &str| (self.hosts)(F::NAME, name, self.transport.clone());
        let selection = self.registry.select::<F>(&host_for, &mut take)?;
        let (names, chosen): (Vec<_>, Vec<_>) = selection.chosen.into_iter().unzip();
        self.record.chosen.push((F::NAME, names.join(",")));
        self.record.outcomes.push((F::NAME, selection.outcomes));
        self.record.warnings.extend(selection.warnings);
        Ok(chosen)
    }

    /// The names that the latest choice came to.
    fn last_chosen(&self) -> &str {
        self.record.chosen.last().map_or("", |it| &it.1)
    }

    fn choose_one<F: Framework + ?Sized>(&mut self, start: fn(&F) -> Result<()>) -> Result<Arc<F>> {
        Ok(self.choose(start, |_, _| Ok(Verdict::Enough))?.remove(0))
    }
}

impl Components {
    /// Queries the components for `job`. If it `starts` those that it takes, they may still decline.
    pub fn select(
        registry: &Registry,
        job: Job,
        hosts: Hosts<'_>,
        record: &mut Record,
        starts: bool,
    ) -> Result<Self> {
        let mut chooser = Chooser {
            registry,
            hosts,
            record,
            transport: None,
            starts,
        };
        let spmls = chooser.choose::<dyn Spml>(
            |it| it.start(),
            |spml, is_first| {
                Ok(match spml.reach()? {
                    Reach::Everywhere => Verdict::Enough,
                    Reach::Node if job.node_pes == job.n_pes => Verdict::Enough,
                    Reach::Node if is_first => Verdict::More,
                    Reach::Node => Verdict::Unsuitable("the node is served already".into()),
                })
            },
        )?;
        let transport = |spml: Arc<dyn Spml>| {
            let (offers, is_network) = (spml.offers()?, spml.reach()? == Reach::Everywhere);
            Ok(Transport {
                spml,
                offers,
                is_network,
            })
        };
        let spmls = spmls
            .into_iter()
            .map(transport)
            .collect::<Result<Vec<_>>>()?;
        let is_built_in = |name: &str| {
            registry
                .components("spml")
                .any(|it| it.description().name == name && it.file().is_none())
        };
        let left_out = chooser.record.outcomes[0]
            .1
            .iter()
            .find(|it| it.fate == Fate::Excluded && is_built_in(it.component));
        if let Some(name) = left_out
            .map(|it| &it.component)
            .filter(|_| job.node_pes > 1 && spmls[0].is_network)
        {
            let warning = format!(
                "the spml list leaves out {name}, so PEs on one node talk through the network"
            );
            chooser.record.warnings.push(warning);
        }
        chooser.transport = spmls.last().map(|it| it.spml.clone());
        let atomic = chooser.choose_one::<dyn Atomic>(|it| it.start())?;
        chooser.transport = None;
        let heap_kind = chooser.choose_one::<dyn MemKind>(|it| it.start())?;
        let heap_class = chooser.last_chosen().to_owned();
        let ctx = chooser.choose_one::<dyn Ctx>(|it| it.start())?;
        let mut scolls = chooser.choose::<dyn Scoll>(
            |it| it.start(),
            |it, _| {
                Ok(if it.serves_all()? {
                    Verdict::Enough
                } else {
                    Verdict::More
                })
            },
        )?;
        let is_chosen = chooser.last_chosen().rsplit(',').next() == Some(LAST_SCOLL);
        let last_scoll = match scolls.pop_if(|_| is_chosen) {
            Some(chosen) => chosen,
            None => registry.query(LAST_SCOLL, hosts("scoll", LAST_SCOLL, None))?,
        };
        let host_kind: Arc<dyn MemKind> =
            registry.query(HOST_CLASS, hosts("memkind", HOST_CLASS, None))?;
        if starts {
            host_kind.start()?;
            (!is_chosen).then(|| last_scoll.start()).transpose()?;
        }
        Ok(Self {
            scolls,
            last_scoll,
            ctx,
            atomics_ordered_with_transport: atomic.ordered_with_transport()?,
            atomic,
            spmls,
            heap_kind: (heap_class, heap_kind),
            host_kind,
        })
    }

    /// The spml with the widest reach.
    #[inline]
    pub(crate) fn transport(&self) -> &Transport {
        &self.spmls[self.spmls.len() - 1]
    }

    /// Whether the node has an spml of its own, so that its PEs do not talk through a network.
    pub(crate) fn serve_node(&self) -> bool {
        !self.spmls[0].is_network
    }
}
