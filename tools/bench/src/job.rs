//! A running job of `kernels/kernels.c`, which sleeps until it is asked for a kernel.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::contender::{Contender, Program};
use crate::process::{Fault, Process};
use crate::rows::Shape;
use crate::settings::Settings;

pub struct Job {
    pes: Vec<BufReader<UnixStream>>,
    launcher: Process,
}

impl Job {
    pub fn start(
        contender: &Contender,
        program: &Program,
        shape: Shape,
        settings: &Settings,
    ) -> Result<Self, Fault> {
        let private = TempDir::new()?;
        let socket = private.path().join("socket");
        let listener = UnixListener::bind(&socket)?;
        listener.set_nonblocking(true)?;
        let mut command = contender.launch(shape, &settings.cpus, &[], program);
        let cpus = Vec::from_iter(settings.cpus.iter().map(usize::to_string));
        command
            .arg(shape.pes().to_string())
            .arg(socket)
            .arg(cpus.join(","));
        command.arg(if shape == Shape::Threaded {
            "multiple"
        } else {
            "single"
        });
        command.envs(settings.reads_results.then_some(("OSHBENCH_READ", "1")));
        let mut launcher = Process::spawn(command.arg(settings.alarm()))?;

        let (began, mut pes) = (Instant::now(), Vec::new());
        while pes.len() < shape.pes() {
            match listener.accept() {
                Ok((pe, _)) => {
                    pe.set_read_timeout(Some(settings.timeout))?;
                    pes.push(BufReader::new(pe));
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => {
                    return Err(Fault::Failed(format!(
                        "cannot hold a socket for each PE: {error}; see `ulimit -n`"
                    )));
                }
                _ if launcher.ends_within(Duration::from_millis(2)) => {
                    return Err(launcher.failure());
                }
                _ if began.elapsed() > settings.timeout => return Err(Fault::Hung),
                _ => {}
            }
        }
        Ok(Self { pes, launcher })
    }

    /// The nanoseconds that the slowest PE takes for `count` operations.
    pub fn run(&mut self, kernel: &str, bytes: u64, count: u64) -> Result<f64, Fault> {
        let request = format!("{kernel} {bytes} {count}\n");
        for pe in &mut self.pes {
            pe.get_mut()
                .write_all(request.as_bytes())
                .map_err(|_| self.launcher.failure())?;
        }
        let mut slowest = 0.0_f64;
        for pe in &mut self.pes {
            let mut answer = String::new();
            let read = pe.read_line(&mut answer);
            if read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                return Err(Fault::Hung);
            }
            slowest = slowest.max(match answer.trim() {
                "absent" => return Err(Fault::Absent),
                "wrong" => return Err(Fault::Wrong),
                time => time.parse().map_err(|_| self.launcher.failure())?,
            });
        }
        Ok(slowest)
    }

    /// Lets the job finalize, so that it removes its files. How it ends concerns no row.
    pub fn close(mut self) {
        self.pes.clear();
        self.launcher.ends_within(Duration::from_secs(3));
    }
}
