//! The command line.

use std::env;
use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Parser, ValueHint};

use crate::binding::BindTo;

/// Starts an OpenSHMEM job.
#[derive(Parser)]
#[command(
    name = "oshrun",
    version,
    args_override_self = true,
    after_help = "Long options also take one dash, as in -np, -mca and -host."
)]
pub struct Options {
    /// Number of PEs [default: one per core, or per slot of the hosts]
    #[arg(short = 'n', long = "np", alias = "n", value_name = "N")]
    pub pes: Option<NonZeroU32>,

    /// Set a parameter (oshinfo lists them)
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    pub mca: Vec<String>,

    /// Read parameters from a file
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    pub tune: Vec<PathBuf>,

    /// Give the PEs an environment variable
    #[arg(short = 'x', value_name = "VAR[=VALUE]")]
    pub export: Vec<OsString>,

    /// Run on these hosts
    #[arg(short = 'H', long, value_name = "HOST[:SLOTS],...")]
    pub host: Vec<String>,

    /// Run on the hosts that a file lists
    #[arg(
        long,
        alias = "machinefile",
        value_name = "FILE",
        conflicts_with = "host"
    )]
    pub hostfile: Option<PathBuf>,

    /// Bind each PE to one unit [default: an equal share of the cores]
    #[arg(long, value_name = "UNIT", ignore_case = true)]
    pub bind_to: Option<BindTo>,

    /// End the job after this long, and say what each PE was doing
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,

    /// Accepted for Open MPI's scripts; never needed
    #[arg(long)]
    oversubscribe: bool,

    /// Accepted for Open MPI's scripts; never needed
    #[arg(long)]
    allow_run_as_root: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

impl Options {
    /// Parses this process's arguments, and exits if they are wrong or ask for help.
    pub fn from_command_line() -> Self {
        let mut options: Self = oxshmem_manual::parse();
        look_in_working_directory(&mut options.command[0]);
        options
    }
}

/// Like other launchers, runs `./a.out` for `a.out` unless that is on `PATH`.
fn look_in_working_directory(program: &mut OsString) {
    let here = Path::new(".").join(&program);
    if !program.as_encoded_bytes().contains(&b'/') && here.is_file() {
        let path = env::var_os("PATH").unwrap_or_default();
        if !env::split_paths(&path).any(|directory| directory.join(&program).is_file()) {
            *program = here.into();
        }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.parse() {
        Ok(seconds) if seconds > 0.0 && seconds <= 1e9 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number of seconds above 0 and up to 1e9"),
    }
}
