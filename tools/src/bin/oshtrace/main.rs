//! `oshtrace`: makes a job's timeline and report from the parts that its PEs recorded.

mod parts;
#[path = "../../ranges.rs"]
mod ranges;
mod report;
mod symbols;
mod thinning;
mod timeline;
mod totals;

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use oxshmem::trace::part;

use crate::parts::Parts;
use crate::symbols::Symbols;
use crate::timeline::Timeline;
use crate::totals::Totals;

/// Makes the timeline and the report of a traced job that did not make them itself
#[derive(Parser)]
#[command(name = "oshtrace", version)]
struct Options {
    /// The value that shmem_trace had
    file: PathBuf,
    /// Remove FILE.parts even if some PEs did not finalize
    #[arg(long)]
    clean: bool,
}

fn main() -> ExitCode {
    match merge(&oxshmem_manual::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("oshtrace: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn merge(options: &Options) -> Result<()> {
    let parts = Parts::find(&part::directory(&options.file))?;
    let paths = part::products(&options.file);
    let [timeline_name, report_name] = paths.each_ref().map(|path| path.display());
    let cannot_write = || format!("cannot write {timeline_name}");

    let file = File::create(&paths[0]).with_context(cannot_write)?;
    let mut timeline = Timeline::begin(BufWriter::with_capacity(1 << 16, file))?;
    let (mut totals, mut symbols) = (Totals::new(parts.n_pes), Symbols::default());
    // One at a time, so that memory does not grow with the job.
    for part in parts.read(&mut symbols) {
        let part = part?;
        timeline.add(&part).with_context(cannot_write)?;
        totals.add(&part);
    }
    timeline.end(&totals).with_context(cannot_write)?;
    let title = paths[0].file_name().unwrap_or_default().to_string_lossy();
    fs::write(&paths[1], report::page(&title, &totals)?)
        .with_context(|| format!("cannot write {report_name}"))?;

    if options.clean || totals.is_complete() {
        parts.remove();
    }
    let caveats = totals.caveats().into_iter().map(|it| format!("; {it}"));
    let caveats = String::from_iter(caveats);
    eprintln!("oshtrace: wrote {timeline_name} and {report_name}{caveats}");
    Ok(())
}
