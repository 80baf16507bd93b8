//! The command line.

use std::env;
use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser, ValueHint};
use oxshmem_framework::{LauncherParams, Settings};

use crate::binding::Binding;
use crate::labels::{Files, Labels, Style};
use crate::launchers;
use crate::mapping::{BindTo, MapBy, Unit, bind_to};

/// Starts an OpenSHMEM job.
#[derive(Parser)]
#[command(
    name = "oshrun",
    version,
    args_override_self = true,
    after_help = "Long options also take one dash, as in -np, -mca and -host. Further programs follow \
                  a colon, each with its own options: oshrun -n 1 first : -n 3 second"
)]
pub struct Options {
    #[command(flatten)]
    first: Part,

    /// Set a parameter (oshinfo lists them)
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    pub mca: Vec<String>,

    /// Read parameters from a file
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    pub tune: Vec<PathBuf>,

    /// Give the PEs of all programs an environment variable
    #[arg(long, num_args = 2, value_names = ["VAR", "VALUE"], allow_hyphen_values = true)]
    pub genv: Vec<OsString>,

    /// Place this many PEs on each host
    #[arg(short = 'N', long, value_name = "N", group = "density")]
    npernode: Option<NonZeroU32>,

    /// The same, and go round the hosts again if there are more
    #[arg(long, value_name = "N", group = "density")]
    ppn: Option<NonZeroU32>,

    /// Give PEs in turn to each slot, node, socket, numa, l3cache, core or hwthread; or N to each,
    /// as in ppr:2:socket. Add :PE=N for N cores each
    #[arg(long, value_name = "UNIT", value_parser = MapBy::parse)]
    map_by: Option<MapBy>,

    /// Bind each PE to one unit [default: that of --map-by, or an equal share of the cores]
    #[arg(long, value_name = "UNIT", value_parser = BindTo)]
    bind_to: Option<Unit>,

    /// Say which CPUs each PE has
    #[arg(long)]
    report_bindings: bool,

    /// Start each line of output with its PE and stream, as Open MPI does
    #[arg(long)]
    tag_output: bool,

    /// Start each line of output with its PE, as Hydra does
    #[arg(short = 'l', long, conflicts_with = "tag_output")]
    prepend_rank: bool,

    /// Also write each PE's output to files under DIR; with :nocopy, only there
    #[arg(long, value_name = "DIR")]
    output_filename: Option<OsString>,

    /// End the job after this long, and say where each PE was
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,

    /// Run this PE under gdb, which gets the terminal
    #[arg(long, value_name = "PE")]
    pub gdb: Option<usize>,

    /// Accepted for Open MPI's scripts; never needed
    #[arg(long)]
    oversubscribe: bool,

    /// Accepted for Open MPI's scripts; never needed
    #[arg(long)]
    allow_run_as_root: bool,

    /// Accepted for Hydra's scripts; PEs always inherit the environment
    #[arg(long, alias = "envall")]
    genvall: bool,

    #[arg(skip)]
    pub launcher: launchers::Named,

    #[arg(skip)]
    others: Vec<Part>,
}

// One program of the job. A doc comment would become the command's description.
#[derive(Parser)]
#[command(name = "oshrun ... :", args_override_self = true)]
pub struct Part {
    /// Number of PEs [default: one per core, or per slot of the hosts]
    #[arg(short = 'n', long = "np", alias = "n", value_name = "N")]
    pub pes: Option<NonZeroU32>,

    /// Give the PEs an environment variable
    #[arg(short = 'x', value_name = "VAR[=VALUE]")]
    pub export: Vec<OsString>,

    /// The same, as Hydra writes it
    #[arg(long, num_args = 2, value_names = ["VAR", "VALUE"], allow_hyphen_values = true)]
    pub env: Vec<OsString>,

    /// Start the PEs in this directory
    #[arg(long, alias = "wd", value_name = "DIR")]
    pub wdir: Option<PathBuf>,

    /// Run on these hosts
    #[arg(short = 'H', long, value_name = "HOST[:SLOTS],...")]
    pub host: Vec<String>,

    /// The same, and go round them again if there are more PEs than slots
    #[arg(long, value_name = "HOST[:SLOTS],...", conflicts_with = "host")]
    pub hosts: Vec<String>,

    /// Run on the hosts that a file lists
    #[arg(long, alias = "machinefile", value_name = "FILE")]
    pub hostfile: Option<PathBuf>,

    /// The same, and go round them again if there are more PEs than slots
    #[arg(short = 'f', value_name = "FILE", conflicts_with = "hostfile")]
    pub hydra_file: Option<PathBuf>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

impl Options {
    /// Parses this process's arguments, and exits if they are wrong or ask for help.
    pub fn from_command_line() -> Self {
        let mut parts = vec![Vec::new()];
        let mut words = env::args_os().peekable();
        while let Some(word) = words.next() {
            // A program may have a colon of its own among its arguments.
            if word == ":"
                && words
                    .peek()
                    .is_some_and(|next| oxshmem_manual::is_option(&Self::command(), next))
            {
                parts.push(Vec::new());
            }
            parts.last_mut().expect("it starts with one").push(word);
        }
        let mut parts = parts.into_iter();
        let options: Self = oxshmem_manual::parse_from(parts.next().unwrap_or_default());
        Self {
            others: parts.map(oxshmem_manual::parse_from).collect(),
            ..options
        }
    }

    /// Fills in what the options leave open.
    pub fn complete(&mut self, settings: &Settings) -> Result<()> {
        self.launcher = launchers::named(settings);
        let params: LauncherParams = settings.read("oshrun")?;
        let is_silent = self.map_by.is_none() && self.bind_to.is_none();
        let wrong = |name, text: &str, why| {
            anyhow!(
                "oshrun_{name} is {text:?}: {why}; `oshinfo --param oshrun all` says where it is set"
            )
        };
        if is_silent && !params.bind_to.is_empty() {
            self.bind_to = Some(
                bind_to(&params.bind_to).map_err(|why| wrong("bind_to", &params.bind_to, why))?,
            );
        }
        if is_silent && !params.map_by.is_empty() {
            self.map_by = Some(
                MapBy::parse(&params.map_by).map_err(|why| wrong("map_by", &params.map_by, why))?,
            );
        }
        Ok(())
    }

    pub fn parts(&self) -> Vec<&Part> {
        [&self.first].into_iter().chain(&self.others).collect()
    }

    pub fn binding(&self) -> Binding {
        Binding {
            map_by: self.map_by.unwrap_or_default(),
            bind_to: self.bind_to,
            is_reported: self.report_bindings,
        }
    }

    /// The PEs of each host, if an option other than `--map-by` says, and whether more go round again.
    pub fn per_host(&self) -> Option<(usize, bool)> {
        self.npernode
            .or(self.ppn)
            .map(|count| (count.get() as usize, self.ppn.is_some()))
    }

    pub fn labels(&self) -> Labels {
        let style = self.tag_output.then_some(Style::OpenMpi);
        Labels {
            style: style.or(self.prepend_rank.then_some(Style::Hydra)),
            files: self.output_filename.as_deref().map(Files::parse),
        }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(seconds) if seconds > 0.0 && seconds <= 1e9 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number of seconds above 0 and up to 1e9"),
    }
}
