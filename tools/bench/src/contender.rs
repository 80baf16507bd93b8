//! A library or a floor: how its programs are built and launched.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::peers::{Environment, OURS, Peer, RUST};
use crate::process::{Fault, Process};
use crate::rows::{Floor, Shape, Transport};

macro_rules! sources {
    ($folder:literal: $($name:literal),*) => { [$(($name, include_str!(concat!($folder, $name)))),*] };
}

const SOURCES: [(&str, &str); 18] = sources!(
    "../kernels/":
    "device.c",
    "device/cuda.h",
    "device/fork.h",
    "device/nvshmem.h",
    "device/spaces.h",
    "serve.h",
    "empty.c",
    "growth.c",
    "kernels.c",
    "kernel.h",
    "collectives.h",
    "hand_off.h",
    "kinds.h",
    "one_sided.h",
    "over_mpi.h",
    "threads.h",
    "floor/machine.h",
    "floor/shmem.h"
);
const EXAMPLES: [(&str, &str); 4] =
    sources!("../../../examples/": "gups.c", "heat.c", "sort.c", "work_queue.c");
const FLAGS: [&str; 7] = [
    "-g",
    "-std=gnu11",
    "-O3",
    "-pthread",
    "-Wall",
    "-Wextra",
    "-Wno-deprecated-declarations",
];
/// Open MPI 4 reads only the older name.
const HEAP_SIZE: [&str; 2] = ["SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE"];
const COMPILE_LIMIT: Duration = Duration::from_secs(120);
pub const LOOPBACK: [(&str, &str); 2] = [("UCX_TLS", "tcp"), ("UCX_NET_DEVICES", "lo")];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Ours,
    /// Ours again, through the safe Rust API.
    Rust,
    Peer,
    /// A peer that has only the collectives.
    Mpi,
    /// A peer that is not described for this transport.
    Bystander,
    Floor(Floor),
}

#[derive(Clone)]
pub struct Contender {
    pub name: String,
    pub role: Role,
    compiler: Vec<String>,
    launcher: Vec<String>,
    env: Environment,
    crowded_env: Environment,
}

/// An executable, and the C source that it is built from or stands for.
pub struct Program {
    pub path: PathBuf,
    pub source: &'static str,
}

fn transport_env(transport: Transport) -> Environment {
    let wanted = LOOPBACK.iter().filter(|_| transport != Transport::Shm);
    wanted
        .map(|&(name, value)| (name.into(), value.into()))
        .collect()
}

impl Contender {
    /// `mca` holds names and values in turn.
    pub fn ours(bin_dir: &Path, transport: Transport, mca: &[String]) -> Self {
        let tool = |name| bin_dir.join(name).display().to_string();
        let mut launcher = vec![tool("oshrun"), "-n".into(), "{n}".into()];
        if let Some(spml) = transport.spml() {
            launcher.extend(["--mca", "spml", spml].map(String::from));
        }
        for setting in mca.chunks(2) {
            launcher.push("--mca".into());
            launcher.extend_from_slice(setting);
        }
        Self {
            name: OURS.into(),
            role: Role::Ours,
            compiler: vec![tool("oshcc")],
            launcher,
            env: transport_env(transport),
            crowded_env: Environment::new(),
        }
    }

    /// Tells the device kernels which class to use.
    pub fn on_class(mut self, class: Option<&str>) -> Self {
        let class = class.map(|class| ("OSHBENCH_CLASS".into(), class.into()));
        self.env.extend(class);
        self
    }

    pub fn in_rust(ours: &Self) -> Self {
        Self {
            name: RUST.into(),
            role: Role::Rust,
            ..ours.clone()
        }
    }

    pub fn peer(peer: Peer, transport: Transport) -> Self {
        let mut role = if peer.is_mpi() { Role::Mpi } else { Role::Peer };
        let (mut compiler, mut env) = (peer.compiler.0, peer.env);
        compiler.extend((role == Role::Mpi).then(|| "-DOVER_MPI".into()));
        env.extend(transport_env(transport));
        match (transport, peer.ucx_env) {
            (Transport::Shm, _) => {}
            (_, Some(network)) => env.extend(network),
            (_, None) => role = Role::Bystander,
        }
        Self {
            name: peer.name,
            role,
            compiler,
            launcher: peer.launcher.0,
            env,
            crowded_env: peer.crowded_env,
        }
    }

    pub fn floor(floor: Floor, ours: &Self) -> Self {
        let mut contender = Self {
            role: Role::Floor(floor),
            ..ours.clone()
        };
        contender.name = match floor {
            Floor::Bare(layout) => {
                contender.compiler =
                    vec!["cc".into(), "-Ifloor".into(), format!("-DFLOOR={layout}")];
                contender.launcher.clear();
                format!("bare, {}", layout.to_lowercase())
            }
            Floor::Perftest(test) => test.into(),
            Floor::Socket(_) => "a bare socket".into(),
            Floor::NoPlugins => "no plugins".into(),
            Floor::ModesOff => "modes off".into(),
            Floor::Heap => "the heap alone".into(),
            Floor::Tenth => "a tenth as many".into(),
        };
        contender
    }

    /// `options` are the launcher's.
    pub fn launch(
        &self,
        shape: Shape,
        cpus: &[usize],
        options: &[&str],
        program: &Program,
    ) -> Command {
        let pes = shape.pes().to_string();
        let launcher = self.launcher.iter().map(|word| word.replace("{n}", &pes));
        let mut words: Vec<_> = launcher
            .chain(options.iter().map(|&word| word.into()))
            .collect();
        words.push(program.path.display().to_string());
        let mut command = self.command(&words);
        if self.role == Role::Rust {
            command.env("OSHBENCH_PROGRAM", program.source);
        }
        if shape.pes() > cpus.len() {
            command.envs(&self.crowded_env);
        }
        // Other libraries' heaps do not grow.
        let is_sized = HEAP_SIZE.iter().any(|&name| self.env.contains_key(name));
        if shape == Shape::Large && self.role == Role::Peer && !is_sized {
            command.envs(HEAP_SIZE.map(|name| (name, "640M")));
        }
        let memory = match shape {
            Shape::Space | Shape::BesideDevice if self.role == Role::Floor(Floor::Heap) => {
                Some("heap")
            }
            Shape::Space => Some("space"),
            Shape::BesideDevice => Some("beside a device"),
            _ => None,
        };
        command.envs(memory.map(|memory| ("OSHBENCH_MEMORY", memory)));
        if shape == Shape::Staged {
            command.env("OXSHMEM_MCA_shmem_space_mapping", "false");
        }
        command
    }

    fn command(&self, words: &[String]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(&self.env);
        command
    }

    /// Compiles `source`, unless `cache` has it from the same compiler and the same headers.
    pub fn build(&self, source: &str, cache: &Path) -> Result<PathBuf, Fault> {
        let scratch = TempDir::new_in(cache)?;
        for directory in ["device", "floor"] {
            fs::create_dir(scratch.path().join(directory))?;
        }
        for (name, text) in SOURCES.into_iter().chain(EXAMPLES) {
            fs::write(scratch.path().join(name), text)?;
        }
        let compile = |options: &[&str]| {
            let mut command = self.command(&self.compiler);
            command
                .current_dir(&scratch)
                .args(FLAGS)
                .arg(source)
                .args(options);
            Process::spawn(&mut command)?.finish(COMPILE_LIMIT)
        };
        let mut key = DefaultHasher::new();
        let wrapper_time = fs::metadata(&self.compiler[0]).and_then(|file| file.modified());
        let (_, preprocessed) = compile(&["-E", "-P"])?;
        (
            preprocessed,
            FLAGS,
            &self.compiler,
            &self.env,
            wrapper_time.ok(),
        )
            .hash(&mut key);
        let program = cache.join(format!("{:016x}", key.finish()));
        if !program.exists() {
            compile(&["-o", "program", "-lm"])?;
            fs::rename(scratch.path().join("program"), &program)?;
        }
        Ok(program)
    }
}
