//! `oshinfo`: what is installed, how it is set, and what a job would use.

mod cli;
mod conform;
mod exercise;
mod health;
#[path = "../../launchers.rs"]
mod launchers;
mod print;
mod report;
mod survey;
mod trial;

use std::io::{self, BufWriter, Write};
use std::path::{self, Path};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use oxshmem_framework::{Launch, Registry, Source, environment, prefix_of};

use crate::cli::Options;
use crate::report::{Report, parameters_of};
use crate::trial::Trial;

fn main() -> ExitCode {
    // SAFETY: no other thread runs yet. With the default action, `oshinfo | head` ends in silence.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    match run(&oxshmem_manual::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("oshinfo: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    if options.conforming_pe {
        oxshmem::run(exercise::run);
        return Ok(());
    }
    // Under oshrun, start from what the job's PEs were given.
    let mut launch = Launch::from_env();
    let own_prefix = prefix_of(&std::env::current_exe()?);
    let prefix = launch.prefix.get_or_insert(own_prefix).clone();
    let mca = options.mca.chunks_exact(2);
    launch
        .mca
        .extend(mca.map(|pair| (pair[0].clone(), pair[1].clone())));
    launch
        .tune
        .extend(options.tune.iter().chain(&options.check).cloned());

    if let Some(plugin) = &options.conform {
        return conform::run(plugin, &launch);
    }
    let registry = oxshmem::mca::registry(&launch).or_else(|error| {
        // These are how a broken file is found and mended.
        if options.check.is_none()
            && (options.needs_trial() || options.path.is_empty() && !options.template)
        {
            return Err(error);
        }
        launch.skips_standard_files = true;
        let registry = oxshmem::mca::registry(&launch)?;
        eprintln!("oshinfo: warning: going on without the site's and the user's files: {error}");
        Ok(registry)
    })?;
    environment::apply(registry.settings());
    let trial = match options.needs_trial() && options.check.is_none() {
        true => Trial::run(&registry, options.nodes),
        false => Trial::default(),
    };
    for warning in registry.warnings().iter().chain(&trial.record.warnings) {
        eprintln!("oshinfo: warning: {warning}");
    }

    if options.health {
        return survey::run(&health::check(
            &trial,
            registry.settings(),
            options.nodes.get(),
        ));
    }
    let out = &mut BufWriter::new(io::stdout().lock());
    let report = Report::new(options, &prefix, &registry, &trial)?;
    if let Some(file) = &options.check {
        check(out, &path::absolute(file)?, &registry)?;
    } else if options.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
    } else if options.parsable {
        print::parsable(out, &report, options)?;
    } else if options.template {
        print::template(out, &report)?;
    } else {
        print::pretty(out, &report, options)?;
    }
    out.flush()?;
    Ok(trial.failure.map_or(Ok(()), Err)?)
}

/// Discovery has read `file` as a tune file, and refused its syntax or values if they are bad.
fn check(out: &mut impl Write, file: &Path, registry: &Registry) -> Result<()> {
    let is_here = |source: &&Source| source.file() == Some(file);
    let unknown = registry.unknown_settings().iter().filter(is_here).count();
    ensure!(
        unknown == 0,
        "{}: settings with unknown names: {unknown}",
        file.display()
    );
    for (name, it) in registry
        .settings()
        .variables()
        .iter()
        .filter(|it| is_here(&&it.1.source))
    {
        writeln!(
            out,
            "{}",
            print::assignment(&format!("env_{name}"), &it.value)
        )?;
    }
    for group in registry.groups() {
        for parameter in parameters_of(group, registry)? {
            if is_here(&&parameter.origin) {
                writeln!(
                    out,
                    "{}",
                    print::assignment(&parameter.name, &parameter.value)
                )?;
            }
        }
    }
    Ok(())
}
