//! Selects components as PE 0 of a job would, and starts none.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use oxshmem::mca::{Components, Record};
use oxshmem_framework::{
    Atomic, Ctx, DeviceClass, DeviceCtx, DeviceScoll, Error, Fate, Framework, Host, Job, MemKind,
    Outcome, Registry, Scoll, Spml, Standalone,
};

const PES_PER_NODE: u32 = 2;

/// How selection went. The default stands for none having been tried.
#[derive(Default)]
pub struct Trial {
    pub record: Record,
    /// What would stop the job.
    pub failure: Option<Error>,
    /// The names of the devices of each kind that can run.
    pub devices: BTreeMap<&'static str, Vec<String>>,
    /// Those kinds.
    pub classes: Vec<(&'static str, Arc<dyn DeviceClass>)>,
    /// The host of each component that was asked, by its framework and name.
    hosts: Vec<(&'static str, String, Arc<Standalone>)>,
}

impl Trial {
    pub fn run(registry: &Registry, nodes: NonZeroU32) -> Self {
        let job = Job {
            pe: 0,
            n_pes: nodes.get().saturating_mul(PES_PER_NODE),
            node_pes: PES_PER_NODE,
            node_rank: 0,
            threads: false,
            oversubscribed: false,
        };
        let made = RefCell::new(Vec::new());
        let hosts = |framework: &'static str, name: &str, transport| -> Arc<dyn Host> {
            let host = Standalone::new(job, transport);
            let host = Arc::new(host.named(registry.is_named(framework, name)));
            made.borrow_mut()
                .push((framework, name.to_owned(), host.clone()));
            host
        };
        let mut record = Record::default();
        let failure = Components::select(registry, job, &hosts, &mut record, false).err();
        let made = made.into_inner();
        for (framework, name, host) in &made {
            let warnings = host.warnings().into_iter();
            record
                .warnings
                .extend(warnings.map(|text| format!("{framework} {name}: {text}")));
        }

        let mut trial = Self {
            record,
            failure,
            hosts: made,
            ..Self::default()
        };
        trial.ask_losers::<dyn Spml>(registry);
        trial.ask_losers::<dyn Atomic>(registry);
        trial.ask_losers::<dyn MemKind>(registry);
        trial.pass_over::<dyn DeviceClass>(registry, "the symmetric heap has to be host memory");
        trial.pass_over::<dyn DeviceCtx>(registry, "it makes contexts for kernels only");
        trial.classes = trial.ask_losers(registry);
        for &(name, ref kind) in &trial.classes {
            match kind.devices() {
                Ok(devices) => drop(trial.devices.insert(name, devices)),
                Err(error) => trial
                    .record
                    .warnings
                    .push(format!("memkind {name}: {error}")),
            }
        }
        trial.decline_without_devices(registry);
        trial.ask_losers::<dyn DeviceCtx>(registry);
        trial.ask_losers::<dyn Ctx>(registry);
        trial.ask_losers::<dyn Scoll>(registry);
        trial.pass_over::<dyn DeviceScoll>(
            registry,
            "it is loaded for a collective on device memory",
        );
        trial.ask_losers::<dyn DeviceScoll>(registry);
        trial
    }

    pub fn outcome(&self, framework: &str, component: &str) -> Option<&Outcome> {
        let (_, outcomes) = self.record.outcomes.iter().find(|all| all.0 == framework)?;
        outcomes
            .iter()
            .find(|outcome| outcome.component == component)
    }

    /// What a component said of its library and devices.
    pub fn notes(&self, framework: &str, component: &str) -> Vec<String> {
        let own = self
            .hosts
            .iter()
            .filter(|it| (it.0, &*it.1) == (framework, component));
        let mut all = own.map(|it| it.2.logged_at(1));
        // Selection logs the outcome through a later one.
        all.next().unwrap_or_default()
    }

    /// Gives an outcome to each component of an interface that is opened only on first use.
    fn pass_over<F: Framework + ?Sized>(&mut self, registry: &Registry, reason: &str) {
        for (_, outcomes) in self
            .record
            .outcomes
            .iter_mut()
            .filter(|all| all.0 == F::NAME)
        {
            let components = registry.implementing::<F>();
            outcomes.extend(components.map(|it| Outcome::new(it, Fate::Lost, reason)));
        }
    }

    /// A kernel's context is opened for the class of devices that has its name.
    fn decline_without_devices(&mut self, registry: &Registry) {
        let ours = self
            .record
            .outcomes
            .iter_mut()
            .filter(|all| all.0 == <dyn DeviceCtx>::NAME);
        for outcome in ours.flat_map(|all| &mut all.1) {
            let name = outcome.component;
            if registry.provides::<dyn DeviceCtx>(name)
                && self.devices.get(name).is_none_or(Vec::is_empty)
            {
                (outcome.fate, outcome.reason) =
                    (Fate::Declined, format!("memkind {name} has no device here"));
            }
        }
    }

    /// A job never queries what it does not need, but a user wants to know if it could run.
    /// Gives those that could.
    fn ask_losers<F: Framework + ?Sized>(
        &mut self,
        registry: &Registry,
    ) -> Vec<(&'static str, Arc<F>)> {
        let mut able = Vec::new();
        let Some((_, _, first)) = self.hosts.iter().find(|host| host.0 == F::NAME).cloned() else {
            return able;
        };
        let ours = self
            .record
            .outcomes
            .iter_mut()
            .filter(|all| all.0 == F::NAME);
        for outcome in ours
            .flat_map(|all| &mut all.1)
            .filter(|o| o.fate == Fate::Lost && registry.provides::<F>(o.component))
        {
            let host = Arc::new(first.fresh());
            self.hosts
                .push((F::NAME, outcome.component.into(), host.clone()));
            match registry.probe::<F>(outcome.component, host) {
                Ok(Ok(ready)) => {
                    outcome.reason += "; it can run here";
                    able.push((outcome.component, ready));
                }
                Ok(Err(failure)) => *outcome = failure,
                Err(fatal) => (outcome.fate, outcome.reason) = (Fate::Skipped, fatal.to_string()),
            }
        }
        able
    }
}
