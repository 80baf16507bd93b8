//! `--conform`: the kit in this process, and then a job, for what shows only between processes.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{self, Path};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use oxshmem_framework::conformance::Plugin;
use oxshmem_framework::{Description, Launch};
use tempfile::TempDir;

const JOB_SECONDS: &str = "120";

pub fn run(file: &Path, launch: &Launch) -> Result<()> {
    let (plugin, settings) = (Plugin::open(file)?, launch.settings()?);
    // Its neighbours in its own directory are none of the job's business.
    let alone = TempDir::new().context("cannot make a temporary directory")?;
    symlink(path::absolute(file)?, alone.path().join("plugin.so"))?;
    let (mut failed, mut checked) = (Vec::new(), 0);
    for component in plugin.components() {
        let Some(report) = plugin.check(component, &settings)? else {
            println!(
                "conformance of {component}: the kit has no checks for a {}",
                component.interface
            );
            continue;
        };
        println!("{report}");
        if report.skipped().is_some() {
            continue;
        }
        checked += 1;
        let has_passed = match choice(component, plugin.components()) {
            Some(choice) => job(alone.path(), &choice, launch)?,
            None => true,
        };
        failed.extend((!has_passed || !report.failed().is_empty()).then(|| component.to_string()));
    }
    ensure!(
        failed.is_empty(),
        "{} did not conform",
        failed.join(" and ")
    );
    ensure!(
        checked > 0,
        "no component of {} could be checked here",
        file.display()
    );
    Ok(())
}

/// The settings that make a job use it. A job on host memory has no use for a device's.
fn choice(component: &Description, all: &[Description]) -> Option<Vec<(String, String)>> {
    let Description {
        framework, name, ..
    } = *component;
    let first = |framework: &str| (format!("{framework}_{name}_priority"), "1000".to_owned());
    let named = |framework: &str, others: &str| (framework.to_owned(), format!("{name}{others}"));
    let has_spml = all
        .iter()
        .any(|it| (it.interface, it.name) == ("spml", name));
    let spml = [named("spml", ",shm"), first("spml")];
    match component.interface {
        "spml" => Some(spml.into()),
        "atomic" => Some(
            spml.into_iter()
                .filter(|_| has_spml)
                .chain([named("atomic", "")])
                .collect(),
        ),
        "scoll" => Some(vec![named("scoll", ",basic"), first("scoll")]),
        "ctx" | "memkind" => Some(vec![named(framework, "")]),
        _ => None,
    }
}

fn job(directory: &Path, choice: &[(String, String)], launch: &Launch) -> Result<bool> {
    let own = env::current_exe()?;
    let (oshrun, mut path) = (own.with_file_name("oshrun"), OsString::from(directory));
    path.push(":SYSTEM_DEFAULT");
    let mut job = Command::new(&oshrun);
    job.args(["-n", "3", "--host", "localhost", "--timeout", JOB_SECONDS]);
    job.args(["--mca", "mca_base_component_path"]).arg(path);
    for (name, value) in choice.iter().chain(&launch.mca) {
        job.args(["--mca", name, value]);
    }
    for file in &launch.tune {
        job.arg("--tune").arg(file);
    }
    let outcome = job
        .arg(own)
        .arg("--conforming-pe")
        .stdin(Stdio::null())
        .output();
    let outcome = outcome.with_context(|| format!("cannot run {}", oshrun.display()))?;
    match outcome.status.success() {
        true => println!("  passed  a job of 3 processes"),
        false => println!(
            "  FAILED  a job of 3 processes: {}",
            String::from_utf8_lossy(&outcome.stderr).trim()
        ),
    }
    Ok(outcome.status.success())
}
