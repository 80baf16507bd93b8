//! The programs of a job, and how one of their PEs is started.

use std::env;
use std::ffi::OsString;
use std::path::{self, Path};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::cli::Options;
use crate::environment::{self, Variables};

#[derive(Serialize, Deserialize)]
pub struct Program {
    pub pes: usize,
    /// The helper on another host gets it as its own arguments, for which there is more room.
    #[serde(skip)]
    pub command: Vec<OsString>,
    pub environment: Variables,
    directory: Option<OsString>,
}

impl Program {
    pub fn all(options: &Options, sizes: &[usize]) -> Result<Vec<Self>> {
        let each = options.parts().into_iter().zip(sizes).map(|(part, &pes)| {
            let directory = part
                .wdir
                .as_ref()
                .map(path::absolute)
                .transpose()
                .context("-wdir")?;
            let mut command = part.command.clone();
            look_in(directory.as_deref(), &mut command[0]);
            let environment = environment::of_part(part)?;
            Ok(Self {
                pes,
                command,
                environment,
                directory: directory.map(Into::into),
            })
        });
        each.collect()
    }

    pub fn of(programs: &[Self], pe: usize) -> Result<&Self> {
        let mut end = 0;
        let found = programs.iter().find(|program| {
            end += program.pes;
            pe < end
        });
        found.with_context(|| format!("the job has no PE {pe}"))
    }

    pub fn check_directory(&self) -> Result<()> {
        let missing = self.directory.as_ref().filter(|it| !Path::new(it).is_dir());
        ensure!(
            missing.is_none(),
            "-wdir: {} is not a directory",
            missing.cloned().unwrap_or_default().display()
        );
        Ok(())
    }

    /// The command of one of `pes` PEs, after the words of a `wrapper`.
    pub fn command(&self, wrapper: &[&str], pe: usize, pes: usize) -> Command {
        let mut words = wrapper
            .iter()
            .map(OsString::from)
            .chain(self.command.iter().cloned());
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).envs(self.environment.iter().cloned());
        command
            .env("OXSHMEM_PE", pe.to_string())
            .env("OXSHMEM_NPES", pes.to_string());
        if let Some(directory) = &self.directory {
            command.current_dir(directory).env("PWD", directory);
        }
        command
    }
}

/// Like other launchers, runs `./a.out` for `a.out` unless that is on `PATH`.
fn look_in(directory: Option<&Path>, program: &mut OsString) {
    let here = directory.unwrap_or(Path::new(".")).join(&program);
    if program.as_encoded_bytes().contains(&b'/') {
        if directory.is_some() {
            *program = here.into();
        }
    } else if here.is_file() {
        let path = env::var_os("PATH").unwrap_or_default();
        if !env::split_paths(&path).any(|directory| directory.join(&program).is_file()) {
            *program = here.into();
        }
    }
}
