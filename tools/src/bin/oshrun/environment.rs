//! The variables that the command line adds to the PEs' environment.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};
use oxshmem_framework::Launch;

use crate::cli::{Options, Part};
use crate::say;

pub type Variables = Vec<(OsString, OsString)>;

/// What the PEs are told of parameters.
pub fn launch(options: &Options) -> Result<Launch> {
    let oshrun = env::current_exe().context("cannot find this program's own path")?;
    let (pairs, _) = options.mca.as_chunks::<2>();
    Ok(Launch {
        mca: pairs.iter().cloned().map(Into::into).collect(),
        tune: options.tune.clone(),
        ..Launch::for_launcher(&oshrun)
    })
}

/// Those of every program.
pub fn of_job(options: &Options, launch: &Launch) -> Result<Variables> {
    Ok([launch.to_env(), pairs_of("-genv", &options.genv)?].concat())
}

fn pairs_of(option: &str, words: &[OsString]) -> Result<Variables> {
    let (pairs, _) = words.as_chunks::<2>();
    ensure!(
        pairs.iter().all(|[name, _]| !name.is_empty()),
        "{option} names no variable; write {option} VAR VALUE"
    );
    Ok(pairs.iter().cloned().map(Into::into).collect())
}

pub fn of_part(part: &Part) -> Result<Variables> {
    let mut variables = pairs_of("-env", &part.env)?;
    for export in &part.export {
        let mut parts = export
            .as_bytes()
            .splitn(2, |byte| *byte == b'=')
            .map(OsStr::from_bytes);
        let name = parts.next().unwrap_or_default();
        ensure!(
            !name.is_empty(),
            "-x {} names no variable; write -x VAR or -x VAR=VALUE",
            export.display()
        );
        match parts
            .next()
            .map(OsString::from)
            .or_else(|| env::var_os(name))
        {
            Some(value) => variables.push((name.to_owned(), value)),
            None => say(&format!(
                "oshrun: warning: -x {}: the variable is not set",
                name.display()
            )),
        }
    }
    Ok(variables)
}
