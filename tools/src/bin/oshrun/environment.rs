//! The variables that the command line adds to the PEs' environment.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};
use oxshmem_framework::Launch;

use crate::cli::Options;
use crate::say;

pub fn for_pes(options: &Options) -> Result<Vec<(OsString, OsString)>> {
    let oshrun = env::current_exe().context("cannot find this program's own path")?;
    let (pairs, _) = options.mca.as_chunks::<2>();
    let launch = Launch {
        mca: pairs.iter().cloned().map(Into::into).collect(),
        tune: options.tune.clone(),
        ..Launch::for_launcher(&oshrun)
    };
    let mut variables = launch.to_env();
    for export in &options.export {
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
