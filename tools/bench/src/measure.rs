//! Runs the contenders in turns, round after round.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::contender::{Contender, Program, Role};
use crate::job::Job;
use crate::process::{Fault, Process};
use crate::rows::{Cost, Floor, LATE_FLAG, Mode, Probe, Row, Shape};
use crate::settings::Settings;
use crate::stats::Samples;
use crate::{perftest, socket};

/// Jobs are started afresh this often, so that no result hangs on one placement of pages.
pub const ROUNDS_PER_LAUNCH: u32 = 10;
/// Rows that start a whole job each time take part in one round out of this many.
const WHOLE_JOB_PERIOD: u32 = 3;
/// A contender that has hung this often in one shape of job is not asked again.
const MOST_HANGS: u32 = 3;

/// One contender's results on one row.
#[derive(Default)]
pub struct Cell {
    pub samples: Samples,
    pub fault: Option<Fault>,
    /// How many operations filled a slice last time.
    count: u64,
}

/// Gives a cell for each row and, within it, for each contender.
pub fn measure(rows: &[Row], contenders: &[Contender], settings: &Settings) -> Vec<Vec<Cell>> {
    let began = Instant::now();
    let mut cells: Vec<Vec<Cell>> = rows
        .iter()
        .map(|_| contenders.iter().map(|_| Cell::default()).collect())
        .collect();
    let mut programs: Vec<_> = contenders.iter().map(|_| Programs::new()).collect();
    let mut shapes = Vec::new();
    for shape in rows.iter().map(shape_of) {
        if !shapes.contains(&shape) {
            shapes.push(shape);
        }
    }
    for shape in shapes {
        let chosen: Vec<_> = (0..rows.len())
            .filter(|&row| shape_of(&rows[row]) == shape)
            .collect();
        let mut runners: Vec<_> = contenders
            .iter()
            .zip(&mut programs)
            .map(|(contender, programs)| Runner {
                contender,
                settings,
                programs,
                job: None,
                hangs: 0,
                given_up: None,
            })
            .collect();
        let rounds = match shape {
            Some(_) => settings.rounds,
            None => settings.rounds.div_ceil(WHOLE_JOB_PERIOD),
        };
        for round in 0..rounds {
            if round % 5 == 0 {
                let (seconds, first) = (began.elapsed().as_secs(), &rows[chosen[0]].name);
                eprintln!(
                    "[{seconds:3} s] round {} of {rounds}: {} row(s) from {first}",
                    round + 1,
                    chosen.len()
                );
            }
            for &row in &chosen {
                for turn in 0..runners.len() {
                    let who = (turn + round as usize) % runners.len();
                    runners[who].take_turn(&rows[row], round, &mut cells[row][who]);
                }
            }
            if (round + 1) % settings.rounds_per_launch == 0 || round + 1 == rounds {
                runners
                    .iter_mut()
                    .filter_map(|runner| runner.job.take())
                    .for_each(Job::close);
            }
        }
    }
    cells
}

fn shape_of(row: &Row) -> Option<Shape> {
    match row.probe {
        Probe::Kernel(shape, ..) => Some(shape),
        _ => None,
    }
}

type Programs = HashMap<&'static str, Result<PathBuf, Fault>>;

struct Runner<'a> {
    contender: &'a Contender,
    settings: &'a Settings,
    programs: &'a mut Programs,
    job: Option<Job>,
    hangs: u32,
    given_up: Option<Fault>,
}

impl Runner<'_> {
    fn take_turn(&mut self, row: &Row, round: u32, cell: &mut Cell) {
        if cell.fault.is_some() {
            return;
        }
        match self.sample(row, &mut cell.count) {
            Ok(value) => drop(cell.samples.insert(round, value)),
            Err(fault) => cell.fault = Some(fault),
        }
    }

    fn sample(&mut self, row: &Row, count: &mut u64) -> Result<f64, Fault> {
        let takes_part = match self.contender.role {
            Role::Ours => true,
            // A peer may be another build of oxshmem.
            Role::Peer if shape_of(row) == Some(Shape::Space) => true,
            Role::Peer | Role::Rust if row.probe.is_ours_alone() => false,
            Role::Peer | Role::Rust => !matches!(
                row.probe,
                Probe::Plugins | Probe::Info | Probe::Kernel(Shape::Staged, ..)
            ),
            Role::Mpi => row.probe.is_on_team(),
            Role::Bystander => false,
            Role::Floor(floor) => row.floors.contains(&floor),
        };
        if !takes_part {
            return Err(Fault::Absent);
        }
        if let Some(fault) = &self.given_up {
            return Err(fault.clone());
        }
        let value = self.probe(row.probe, count);
        if let Err(fault) = &value {
            // Its PEs may be anywhere in the kernel, and answers may be left unread.
            self.job = None;
            self.hangs += u32::from(matches!(fault, Fault::Hung));
            if self.hangs == MOST_HANGS {
                self.given_up = Some(Fault::Failed(format!("not tried after {MOST_HANGS} hangs")));
            }
        }
        value
    }

    fn probe(&mut self, probe: Probe, count: &mut u64) -> Result<f64, Fault> {
        let (settings, role) = (self.settings, self.contender.role);
        let mut command = match (probe, role) {
            (Probe::Kernel(_, _, bytes), Role::Floor(Floor::Perftest(test))) => {
                return fill_slice(settings.slice, count, |count| {
                    perftest::run(test, bytes, count, settings)
                });
            }
            (Probe::Kernel(_, _, bytes), Role::Floor(Floor::Socket(pattern))) => {
                return fill_slice(settings.slice, count, |count| {
                    socket::run(pattern, bytes, count, settings)
                });
            }
            (Probe::Kernel(shape, LATE_FLAG, bytes), _) => {
                let count = (settings.slice.as_millis() as u64).div_ceil(5);
                return Ok(self.job(shape)?.run(LATE_FLAG, bytes, count)? / count as f64);
            }
            (Probe::Kernel(shape, kernel, bytes), _) => {
                let job = self.job(shape)?;
                return fill_slice(settings.slice, count, |count| job.run(kernel, bytes, count));
            }
            (Probe::EmptyJob(shape), _) => self.empty_job(shape, &[])?,
            (Probe::Resident, _) => return self.resident(),
            (Probe::Growth(what, count, cost), Role::Ours) => {
                return self.growth(what, count, cost);
            }
            (Probe::Growth(what, count, cost), _) => return self.growth(what, count / 10, cost),
            (Probe::Plugins, _) => {
                let plugins = settings.plugins.as_ref().ok_or(Fault::Absent)?;
                let none = settings.cache.join("no-plugins");
                std::fs::create_dir_all(&none)?;
                let path = if role == Role::Ours { plugins } else { &none }.to_string_lossy();
                self.empty_job(Shape::Pair, &["--mca", "mca_base_component_path", &path])?
            }
            (Probe::Application(source, mode), _) => {
                let trace = settings.cache.join("trace.json").display().to_string();
                let options = match mode {
                    _ if role != Role::Ours => vec![],
                    Mode::Plain => vec![],
                    Mode::Check => vec!["--mca", "shmem_check", "1"],
                    Mode::Trace => vec!["--mca", "shmem_trace", &trace],
                };
                self.contender.launch(
                    Shape::Pair,
                    &settings.cpus,
                    &options,
                    &self.program(source)?,
                )
            }
            (Probe::Info, Role::Ours) => {
                let mut command = Command::new(settings.bin_dir.join("oshinfo"));
                command.arg("--all");
                if let Some(plugins) = &settings.plugins {
                    command
                        .args(["--mca", "mca_base_component_path"])
                        .arg(plugins);
                }
                command
            }
            (Probe::Info, _) => {
                let mut command = Command::new(self.program("empty.c")?.path);
                command.arg("1");
                command
            }
        };
        let (time, _) = Process::spawn(&mut command)?.finish(settings.timeout)?;
        Ok(time.as_nanos() as f64)
    }

    /// The bytes that the larger PE of a pair holds.
    fn resident(&mut self) -> Result<f64, Fault> {
        let mut command = self.empty_job(Shape::Pair, &[])?;
        let (_, output) = Process::spawn(command.arg("resident"))?.finish(self.settings.timeout)?;
        let kibibytes = |line: &str| {
            line.strip_prefix("Rss:")?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        };
        match output.lines().filter_map(kibibytes).collect::<Vec<f64>>()[..] {
            [first, second] => Ok(first.max(second) * 1024.0),
            _ => Err(Fault::Failed(format!(
                "expected the sizes of two PEs: {output}"
            ))),
        }
    }

    /// The cost of each of `count` objects.
    fn growth(&mut self, what: &str, count: usize, cost: Cost) -> Result<f64, Fault> {
        let shape = match what {
            "pes" if count == Shape::Throng.pes() => Shape::Throng,
            "pes" => Shape::Crowded,
            _ => Shape::Pair,
        };
        let mut command =
            self.contender
                .launch(shape, &self.settings.cpus, &[], &self.program("growth.c")?);
        command.args([what, &count.to_string()]);
        let (whole, output) = Process::spawn(&mut command)?.finish(self.settings.timeout)?;
        let numbers = output.split_whitespace().map(str::parse::<f64>);
        let total = match (&Vec::from_iter(numbers)[..], cost) {
            ([_, _], Cost::Time) if what == "pes" => whole.as_nanos() as f64,
            ([Ok(time), _], Cost::Time) => *time,
            ([_, Ok(bytes)], Cost::Memory) => *bytes,
            _ => return Err(Fault::Failed(format!("expected two numbers: {output}"))),
        };
        Ok(total / count as f64)
    }

    fn empty_job(&mut self, shape: Shape, options: &[&str]) -> Result<Command, Fault> {
        let mut command = self.contender.launch(
            shape,
            &self.settings.cpus,
            options,
            &self.program(shape.sources()[1])?,
        );
        command.args([shape.pes().to_string(), self.settings.alarm()]);
        Ok(command)
    }

    fn job(&mut self, shape: Shape) -> Result<&mut Job, Fault> {
        let job = match self.job.take() {
            Some(job) => job,
            None => Job::start(
                self.contender,
                &self.program(shape.sources()[0])?,
                shape,
                self.settings,
            )
            .inspect_err(|fault| self.given_up = Some(fault.clone()))?,
        };
        Ok(self.job.insert(job))
    }

    fn program(&mut self, source: &'static str) -> Result<Program, Fault> {
        let build = || match self.contender.role {
            Role::Rust => Ok(self.settings.bin_dir.join("oshbench-rust")),
            _ => self.contender.build(source, &self.settings.cache),
        };
        let path = self.programs.entry(source).or_insert_with(build).clone()?;
        Ok(Program { path, source })
    }
}

/// Nanoseconds per operation, from the first run that lasts at least half of `slice`.
///
/// The count moves by bounded steps: one lucky run must not make the next one last minutes, nor one
/// interruption leave the next with a handful of operations.
fn fill_slice(
    slice: Duration,
    count: &mut u64,
    mut run: impl FnMut(u64) -> Result<f64, Fault>,
) -> Result<f64, Fault> {
    let slice = slice.as_nanos() as f64;
    loop {
        let done = (*count).max(1);
        let time = run(done)?;
        *count = (done as f64 * (slice / time).clamp(0.5, 8.0)) as u64;
        if time >= slice / 2.0 {
            return Ok(time / done as f64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_settles_on_what_fills_the_slice() {
        for (cost, settled) in [(2.0, 2_000_000), (1e7, 0)] {
            let mut count = 0;
            let each = fill_slice(Duration::from_millis(4), &mut count, |count| {
                Ok(count as f64 * cost)
            });
            assert_eq!(each.unwrap(), cost);
            assert!(count.abs_diff(settled) <= 1, "{count}");
        }
    }
}
