//! `--health`: whether this node has what a job needs.

use std::fmt::{self, Display};
use std::path::Path;
use std::{fs, thread};

use bytesize::ByteSize;
use oxshmem_framework::transport::active_rdma_ports;
use oxshmem_framework::{ErrorKind, Settings};
use rustix::process::{Resource, getrlimit};

use crate::launchers::{CANDIDATES, Kind, identify, named};
use crate::trial::Trial;

/// An estimate: a process's own files, and a few sockets or memory files for each other PE.
const SPARE_DESCRIPTORS: u64 = 64;
const DESCRIPTORS_PER_PE: u64 = 4;
/// A driver's device file, and the kind that uses it.
const GPUS: [(&str, &str); 2] = [("/dev/nvidiactl", "cuda"), ("/dev/kfd", "hip")];

/// What is so, or else what is wrong and its cure.
type Outcome = Result<String, String>;

pub struct Finding(&'static str, Outcome);

impl Finding {
    pub fn has_failed(&self) -> bool {
        self.1.is_err()
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.1 {
            Ok(fact) => write!(f, "ok      {}: {fact}", self.0),
            Err(fault) => write!(
                f,
                "FAILED  {}: {}",
                self.0,
                fault.replace('\n', "\n        ")
            ),
        }
    }
}

pub fn check(trial: &Trial, settings: &Settings, nodes: u32) -> Vec<Finding> {
    let mut all = vec![Finding("components", components(trial))];
    if nodes > 1 {
        all.push(Finding("network", network()));
        if !oxshmem_bootstrap::is_launched() {
            all.push(Finding("launcher", launcher(settings)));
        }
    }
    all.extend([
        Finding("locked memory", locked_memory()),
        Finding("descriptors", descriptors(nodes)),
        Finding("huge pages", huge_pages()),
        Finding("GPUs", gpus(trial)),
    ]);
    if trial.devices.values().any(|it| it.len() > 1) {
        all.push(Finding("peer access", peer_access(trial)));
    }
    all
}

fn components(trial: &Trial) -> Outcome {
    if let Some(failure) = &trial.failure {
        return Err(failure.to_string());
    }
    let all = trial
        .record
        .outcomes
        .iter()
        .flat_map(|(framework, outcomes)| {
            let won = outcomes
                .iter()
                .filter(|it| it.fate == oxshmem_framework::Fate::Won);
            won.map(move |it| format!("{framework} {}", it.component))
        });
    Ok(Vec::from_iter(all).join(", "))
}

fn network() -> Outcome {
    // Unlike /sys, these describe this process's network namespace.
    let read = |file| fs::read_to_string(file).unwrap_or_default();
    let (four, six) = (read("/proc/net/route"), read("/proc/net/ipv6_route"));
    let four = four
        .lines()
        .skip(1)
        .filter_map(|line| line.split_whitespace().next());
    // Every interface has routes for its link alone, and for multicast.
    let six = six
        .lines()
        .filter(|line| !line.starts_with("fe80") && !line.starts_with("ff"));
    let routed = four.chain(six.filter_map(|line| line.split_whitespace().last()));
    let mut devices = active_rdma_ports();
    devices.extend(routed.filter(|name| *name != "lo").map(String::from));
    devices.sort();
    devices.dedup();
    match devices.is_empty() {
        true => Err("no device can reach another host; bring an interface up with an address (ip address), or an RDMA port (ibstat)".into()),
        false => Ok(devices.join(", ")),
    }
}

fn launcher(settings: &Settings) -> Outcome {
    let named = named(settings);
    let programs = named
        .clone()
        .map_or(CANDIDATES.map(Into::into).into(), |it| vec![it.0]);
    let Some((kind, program)) = programs
        .iter()
        .find_map(|it| Some((identify(it)?, it.display())))
    else {
        return Err(match named {
            Some((it, by)) => format!(
                "{by}={} does not run as mpirun, Hydra or srun; correct or unset it",
                it.display()
            ),
            None => {
                "none is on PATH; install Open MPI (Debian: openmpi-bin), MPICH (mpich) or Slurm"
                    .into()
            }
        });
    };
    match kind {
        Kind::OpenMpi => oxshmem_bootstrap::check_pmix()
            .map(|()| format!("{program}, with PMIx"))
            .map_err(|error| error.to_string()),
        Kind::Hydra | Kind::Slurm => Ok(format!("{program}, with PMI-1")),
    }
}

fn locked_memory() -> Outcome {
    match (
        getrlimit(Resource::Memlock).maximum.map(ByteSize),
        active_rdma_ports().first(),
    ) {
        (None, _) => Ok("unlimited".into()),
        (Some(limit), None) => Ok(format!("{limit}, and no RDMA adapter needs more")),
        (Some(limit), Some(port)) => Err(format!(
            "{port} pins the whole heap, and the limit is {limit}; set memlock to unlimited in /etc/security/limits.conf, \
             and LimitMEMLOCK=infinity for the launcher's daemon"
        )),
    }
}

fn descriptors(nodes: u32) -> Outcome {
    let pes = thread::available_parallelism().map_or(1, usize::from) as u64 * u64::from(nodes);
    let needed = SPARE_DESCRIPTORS + DESCRIPTORS_PER_PE * pes;
    match getrlimit(Resource::Nofile).maximum {
        Some(limit) if limit < needed => Err(format!(
            "{pes} PEs may need {needed} each, and the limit is {limit}; raise nofile in /etc/security/limits.conf"
        )),
        limit => Ok(limit.map_or("unlimited".into(), |it| it.to_string())),
    }
}

fn huge_pages() -> Outcome {
    const FILE: &str = "/sys/kernel/mm/transparent_hugepage/shmem_enabled";
    match fs::read_to_string(FILE) {
        Ok(choices) if choices.contains("[deny]") => Err(format!(
            "large heaps cannot have them, and will be slower; write never or advise to {FILE}"
        )),
        Ok(_) => Ok("allowed for shared memory".into()),
        Err(_) => Ok("this kernel has none".into()),
    }
}

fn gpus(trial: &Trial) -> Outcome {
    for (file, kind) in GPUS {
        let outcome = trial.outcome("memkind", kind);
        let is_excluded = outcome.is_some_and(|it| it.fate == oxshmem_framework::Fate::Excluded);
        // After a failure no kind has been asked.
        if Path::new(file).exists()
            && trial.failure.is_none()
            && !is_excluded
            && trial.devices.get(kind).is_none_or(Vec::is_empty)
        {
            let reason = outcome.map_or("its plugin is not installed", |it| &it.reason);
            return Err(format!(
                "the node has {file}, but memkind {kind} finds no device: {reason}; mend that, or set memkind = \"^{kind}\""
            ));
        }
    }
    let found = Vec::from_iter(
        trial
            .devices
            .iter()
            .filter(|it| !it.1.is_empty())
            .map(|(kind, all)| format!("{kind}: {}", all.join(", "))),
    );
    Ok(if found.is_empty() {
        "none".into()
    } else {
        found.join("; ")
    })
}

fn peer_access(trial: &Trial) -> Outcome {
    for (name, class) in &trial.classes {
        let peers = match class.peers() {
            Err(error) if error.kind() == ErrorKind::Unsupported => continue,
            peers => peers.map_err(|error| error.to_string())?,
        };
        let mut pairs =
            (0..peers.len()).flat_map(|from| (0..peers.len()).map(move |to| (from, to)));
        if let Some((from, to)) =
            pairs.find(|&(from, to)| from != to && !peers[from].contains(&(to as u32)))
        {
            return Err(format!(
                "{name} device {from} cannot load, store and use atomics on device {to}, so their data is staged through the host; \
                 check the links between them, and PCIe's ACS and the IOMMU, or show a job only devices that are linked"
            ));
        }
    }
    Ok("every GPU reaches every other".into())
}
