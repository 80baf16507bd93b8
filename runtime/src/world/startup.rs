//! The steps from a process to a PE.

use std::fmt::Write;
use std::sync::{Arc, OnceLock};

use oxshmem_framework::{Host, Job, Registry, Result, sanitizer};

use super::{ThreadLevel, World};
use crate::collectives::SwitchPoints;
use crate::config::{self, RuntimeParams};
use crate::context::Contexts;
use crate::failure::bail;
use crate::kinds::Owner;
use crate::launcher::Launcher;
use crate::mca::{self, Components, JobHost, Record};
use crate::memory::heap::Heap;
use crate::memory::regions::Regions;
use crate::memory::{Segments, control};
use crate::node;
use crate::observe::Observers;
use crate::spaces::Spaces;
use crate::team::Teams;
use crate::wait::Patience;
use crate::with_mpi;

/// What PEs must have in common, as (setting, value).
type Choices = Vec<(String, String)>;

const CHOICES: &str = "choices";

impl World {
    /// Collective over the job. The result has no teams or contexts yet.
    pub(super) fn start(thread_level: ThreadLevel) -> Result<Self> {
        crate::descriptors::reserve_standard();
        let registry = mca::registry(&mca::own_launch())?;
        let params: RuntimeParams = registry.settings().read("shmem")?;
        let mut observers = Observers::new(&params);
        let launcher = sanitizer::excusing_leaks(Launcher::connect)?;
        launcher.link.set_active(true);
        let (pe, n_pes) = (launcher.link.rank(), launcher.link.size());
        node::raise_soft_limits(n_pes);
        with_mpi::watch(launcher)?;
        let symmetric_size = config::symmetric_size()?;
        registry
            .warnings()
            .iter()
            .for_each(|warning| launcher.link.warn(warning));
        if pe == 0 {
            config::print_requested_information();
        }

        let (node, link) = node::discover(launcher)?;
        let job = Job {
            pe,
            n_pes,
            node_pes: node.pes.len() as u32,
            node_rank: node.index as u32,
            // SAFETY: it only reads a setting.
            oversubscribed: node.pes.len() as i64
                > unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) },
            threads: thread_level == ThreadLevel::Multiple || observers.has_thread(),
        };
        node::exchange_addresses(launcher, job)?;
        let (components, record) = select(&registry, job, launcher)?;
        components.start()?;

        let teams = params.max_teams.get() as usize;
        let control = control::Layout {
            teams,
            n_pes: n_pes as usize,
        };
        let first_chunk = params.heap_first_chunk.get() as usize;
        let heap = Heap::new(
            symmetric_size,
            first_chunk,
            node.pes.len(),
            components.pin_host_memory,
        );
        let mut segments = Segments::create(&components, control, &heap, n_pes)?;
        let regions = Regions::start(&components, &segments, launcher)?;

        let mut choices: Choices = record
            .chosen
            .into_iter()
            .map(|(name, value)| (name.into(), value))
            .collect();
        let switch_points = SwitchPoints::new(&params);
        let shared_settings = [
            ("max_teams", teams.to_string()),
            ("heap_first_chunk", first_chunk.to_string()),
            ("coll_eager_limit", switch_points.eager_limit.to_string()),
            ("coll_reduce_split", switch_points.reduce_split.to_string()),
            ("check", params.check.to_string()),
            ("trace", format!("{:?}", params.trace)),
        ];
        choices.extend(shared_settings.map(|(name, value)| (format!("shmem_{name}"), value)));
        agree(launcher, &choices)?;
        // Or a PE that agrees would turn to one that does not, and fail first, for a lesser reason.
        // On one node, sharing the segments holds it back.
        if job.node_pes < n_pes {
            launcher.fence()?;
        }
        if config::standard_variable("DEBUG").is_some() {
            eprint!("{}", describe(&registry, &choices, pe)?);
        }

        let shared = segments.share(&components, &node, link, &heap, teams)?;
        // A progress thread needs no CPU of its own, since it rests while its PE polls.
        let pes_per_cpu = node.pes.len().div_ceil(shared.cpus.max(1)) as u32;
        let has_network = components.transport().offers()?.progress_thread;
        let is_bare = job.node_pes == n_pes
            && shared.is_direct
            && shared.has_direct_atomics
            && components.ctx.grants_direct()?;
        observers.start_tracing(&params, launcher)?;
        Owner::begin(registry, job, launcher, &components);
        Ok(Self {
            pe,
            n_pes,
            thread_level,
            launcher,
            observers,
            patience: Patience::new(&params, pes_per_cpu, job.threads, has_network, is_bare),
            switch_points,
            is_direct: shared.is_direct,
            is_bare,
            node_has_own_paths: components.spmls.len() > 1 || shared.has_any_grant,
            node,
            islands: OnceLock::new(),
            teams: Teams::new(teams),
            contexts: Contexts::default(),
            heap,
            spaces: Spaces::new(&params),
            control,
            components,
            regions,
            boards: shared.boards,
            segments,
        })
    }
}

fn select(registry: &Registry, job: Job, launcher: Launcher) -> Result<(Components, Record)> {
    let hosts = |framework: &'static str, component: &str, transport| -> Arc<dyn Host> {
        Arc::new(JobHost {
            framework,
            component: component.into(),
            verbosity: registry.verbosity(framework),
            job,
            launcher,
            transport,
        })
    };
    let mut record = Record::default();
    let components = Components::select(registry, job, &hosts, &mut record);
    record
        .warnings
        .iter()
        .for_each(|warning| launcher.link.warn(warning));
    Ok((components?, record))
}

/// Ends start-up's publishing with a fence, and fails on a PE whose choices are not PE 0's.
fn agree(launcher: Launcher, own: &Choices) -> Result<()> {
    let pe = launcher.link.rank();
    if pe == 0 {
        launcher.publish(CHOICES, own)?;
    }
    launcher.fence()?;
    let first: Choices = launcher.lookup(0, CHOICES)?;
    match own.iter().zip(&first).find(|(own, first)| own != first) {
        None => Ok(()),
        Some(((name, own), (_, first))) => {
            let (here, there) = (
                node::host_name(launcher, pe)?,
                node::host_name(launcher, 0)?,
            );
            bail!(
                "PEs must agree on {name}, but PE {pe} on {here} has {own} and PE 0 on {there} has {first}; \
                 give all the same settings, or run oshinfo --explain on each host"
            )
        }
    }
}

/// What `SHMEM_DEBUG` prints: every PE's choices, and PE 0's parameters.
fn describe(registry: &Registry, choices: &Choices, pe: u32) -> Result<String> {
    let choices: Vec<_> = choices
        .iter()
        .map(|(name, value)| format!("{name} {value}"))
        .collect();
    let mut text = format!("oxshmem: PE {pe}: {}\n", choices.join(", "));
    let groups = registry.groups().iter().filter(|_| pe == 0);
    for parameter in groups.flat_map(|group| &group.parameters) {
        let resolved = registry.settings().resolve(parameter)?;
        let (name, value, source) = (parameter.name(), resolved.value, resolved.source);
        let _ = writeln!(
            text,
            "oxshmem: PE 0: parameter {name} = {value:?} ({source})"
        );
    }
    Ok(text)
}
