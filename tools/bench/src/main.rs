//! Benchmarks OpenSHMEM libraries beside each other and the hardware floor.

mod contender;
mod job;
mod measure;
mod peers;
mod perftest;
mod plot;
mod process;
mod report;
mod rows;
mod settings;
mod socket;
mod stats;
mod table;
mod tune;

use std::io::{self, Write};
use std::path::{self, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use contender::{Contender, Role};
use measure::ROUNDS_PER_LAUNCH;
use report::Report;
use rows::{MOST_PES, Row, Transport};
use settings::Settings;

/// Benchmarks oxshmem beside other OpenSHMEM libraries and the hardware floor
#[derive(Parser)]
#[command(version)]
struct Options {
    /// Run only the rows whose names start with one of these
    rows: Vec<String>,
    /// Print the rows' names and stop
    #[arg(long)]
    list: bool,
    /// A TOML file that describes other libraries
    #[arg(long, value_name = "FILE")]
    peers: Option<PathBuf>,
    /// How many turns each contender gets at each row
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// The length of a turn
    #[arg(long, default_value_t = 4, value_name = "MS", value_parser = value_parser!(u64).range(1..=1000))]
    slice: u64,
    /// The silence after which a job counts as hung
    #[arg(long, default_value_t = 10, value_name = "SECONDS", value_parser = value_parser!(u16).range(1..))]
    timeout: u16,
    /// Run only the collective rows, with this many PEs
    #[arg(long, value_name = "N", conflicts_with = "device", value_parser = value_parser!(u16).range(2..=i64::from(MOST_PES)))]
    pes: Option<u16>,
    /// Read all of a collective's result after each call, not only a word of each block
    #[arg(long, conflicts_with = "device")]
    read_results: bool,
    /// How the PEs reach each other
    #[arg(long, default_value = "shm")]
    transport: Transport,
    /// Run the rows for device memory of this class, such as cuda, in place of the others
    #[arg(long, value_name = "CLASS")]
    device: Option<String>,
    /// Also run each row through the safe Rust API
    #[arg(long, conflicts_with = "device")]
    rust: bool,
    /// Set a parameter in oxshmem's jobs
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"])]
    mca: Vec<String>,
    /// A directory of plugins for the rows job.plugins and oshinfo
    #[arg(long, value_name = "DIR")]
    plugins: Option<PathBuf>,
    /// Also write the results as JSON; `-` prints them in place of the table
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also draw the ratios, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Measure the collectives' switch points in place of the rows, and write them for `oshrun --tune`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["rows", "list", "peers", "device", "rust", "plugins", "json", "plot"])]
    tune: Option<PathBuf>,
    /// Where oshcc, oshrun and oshinfo are [default: beside oshbench]
    #[arg(long, value_name = "DIR")]
    bin_dir: Option<PathBuf>,
    /// Where compiled kernels are kept [default: ~/.cache/oshbench]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

impl Options {
    fn rows(&self) -> Result<Vec<Row>> {
        let mut rows = match (&self.device, self.pes) {
            (Some(class), _) => rows::on_device(class),
            (_, Some(pes)) => rows::collectives(self.transport, pes.into()),
            _ => rows::all(self.transport),
        };
        for start in &self.rows {
            let known = rows.iter().any(|row| row.name.starts_with(start));
            ensure!(known, "no row starts with `{start}`: see --list");
        }
        rows.retain(|row| {
            self.rows.is_empty() || self.rows.iter().any(|start| row.name.starts_with(start))
        });
        Ok(rows)
    }

    fn settings(&self) -> Result<Settings> {
        let in_home = || Some(env::home_dir()?.join(".cache/oshbench"));
        let cache = self
            .cache_dir
            .clone()
            .or_else(in_home)
            .context("no home directory: give --cache-dir")?;
        fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
        if let Some(plugins) = &self.plugins {
            ensure!(
                plugins.is_dir(),
                "--plugins {} is not a directory",
                plugins.display()
            );
        }
        let pes = self.pes.map_or(2, usize::from);
        Ok(Settings {
            rounds: self.rounds,
            // Tuning counts the rounds that a value wins, so they must share no luck.
            rounds_per_launch: if self.tune.is_some() {
                1
            } else {
                ROUNDS_PER_LAUNCH
            },
            slice: Duration::from_millis(self.slice),
            timeout: Duration::from_secs(self.timeout.into()),
            pes,
            reads_results: self.read_results,
            cpus: keep_cpus(pes)?,
            bin_dir: path::absolute(
                self.bin_dir
                    .clone()
                    .unwrap_or(env::current_exe()?.with_file_name("")),
            )?,
            cache: path::absolute(cache)?,
            plugins: self.plugins.clone(),
        })
    }

    /// Ours first, then the peers, then each floor that some row needs.
    fn contenders(&self, rows: &[Row], settings: &Settings) -> Result<Vec<Contender>> {
        let ours = Contender::ours(&settings.bin_dir, self.transport, &self.mca);
        let mut all = vec![ours.on_class(self.device.as_deref())];
        all.extend(self.rust.then(|| Contender::in_rust(&all[0])));
        if let Some(file) = &self.peers {
            let peers = fs::read_to_string(file)
                .map_err(Into::into)
                .and_then(|text| peers::parse(&text));
            let peers =
                peers.with_context(|| format!("cannot use the peers file {}", file.display()))?;
            all.extend(
                peers
                    .into_iter()
                    .map(|peer| Contender::peer(peer, self.transport)),
            );
        }
        for &floor in rows.iter().flat_map(|row| row.floors) {
            if all.iter().all(|known| known.role != Role::Floor(floor)) {
                all.push(Contender::floor(floor, &all[0]));
            }
        }
        Ok(all)
    }
}

/// Confines this process, and so its jobs, to the first CPUs it may use: one for each PE at most.
fn keep_cpus(pes: usize) -> Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    let usable = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let cpus = Vec::from_iter(usable.take(pes));
    let mut kept = CpuSet::new();
    cpus.iter().for_each(|&cpu| kept.set(cpu));
    sched_setaffinity(None, &kept)?;
    Ok(cpus)
}

fn main() -> Result<()> {
    let options: Options = oxshmem_manual::parse();
    if let Some(file) = &options.tune {
        return tune::tune(file, options.transport, &options.mca, &options.settings()?);
    }
    let (rows, mut out) = (options.rows()?, io::stdout());
    if options.list {
        return Ok(rows
            .iter()
            .try_for_each(|row| writeln!(out, "{}", row.name))?);
    }
    let settings = options.settings()?;
    let contenders = options.contenders(&rows, &settings)?;
    let cells = measure::measure(&rows, &contenders, &settings);
    let report = Report::new(&rows, &contenders, &cells, options.transport, &settings);
    let json = serde_json::to_string_pretty(&report)? + "\n";
    if options.json == Some("-".into()) {
        write!(out, "{json}")?;
    } else {
        write!(out, "{report}")?;
        if let Some(file) = &options.json {
            fs::write(file, json).with_context(|| format!("cannot write {}", file.display()))?;
        }
    }
    if let Some(file) = &options.plot {
        svg::save(file, &plot::draw(&report))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    ensure!(
        !report.is_broken(),
        "oxshmem or a floor did not complete every row"
    );
    Ok(())
}
