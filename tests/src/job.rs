//! Runs a program under `oshrun`.

use std::ffi::{OsStr, OsString};

use crate::backend::owned;
use crate::{Backend, Outcome, Process, built};

/// A program, its number of PEs and a back end.
pub struct Job {
    backend: Backend,
    pes: usize,
    command: Vec<OsString>,
}

impl Job {
    /// A job on the default back end.
    pub fn new(program: impl AsRef<OsStr>, pes: usize) -> Self {
        Self::on(&Backend::default(), program, pes)
    }

    pub fn on(backend: &Backend, program: impl AsRef<OsStr>, pes: usize) -> Self {
        Self {
            backend: backend.clone(),
            pes,
            command: vec![program.as_ref().into()],
        }
    }

    /// Arguments for the program.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.extend(owned(args));
        self
    }

    /// Arguments for `oshrun`.
    pub fn options(mut self, options: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.backend = self.backend.options(options);
        self
    }

    pub fn mca(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.backend = self.backend.mca(name, value);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.backend = self.backend.env(name, value);
        self
    }

    /// The command, to give it input, files or another deadline, or to spawn it.
    pub fn process(self) -> Process {
        let Backend {
            options,
            environment,
            job_wrapper,
            pe_wrapper,
            deadline,
            ..
        } = self.backend;
        let oshrun = vec![
            built("oshrun").into(),
            "-n".into(),
            self.pes.to_string().into(),
        ];
        let words = [job_wrapper, oshrun, options, pe_wrapper, self.command].concat();
        let process = Process::new(&words[0]).args(&words[1..]);
        let process = deadline.into_iter().fold(process, Process::deadline);
        environment
            .into_iter()
            .fold(process, |process, (name, value)| process.env(name, value))
    }

    /// Runs a program built on `tests/programs/support/test.h`, and asserts that every PE passed.
    #[track_caller]
    pub fn assert_passes(self) -> Outcome {
        let pes = self.pes;
        let outcome = self.run().assert_success();
        for pe in 0..pes {
            let line = format!("PE {pe} passed");
            let count = outcome
                .stdout
                .lines()
                .filter(|&found| found == line)
                .count();
            assert_eq!(count, 1, "expected `{line}` once\n{outcome}");
        }
        outcome
    }

    /// Runs the job to its end. Panics at the deadline.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.process().run()
    }
}
