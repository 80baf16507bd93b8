//! What a launcher tells its PEs about parameters, and where the installation is.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};

use oxshmem_params::{Naming, Settings, Sources, params};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode, percent_encode};

use crate::Result;

pub(crate) const PREFIX_VARIABLE: &str = "OXSHMEM_PREFIX";
/// Under the library's directory.
const PLUGIN_DIR: &str = "oxshmem";
include!("library_dirs.rs");

params! {
    /// What `oshrun` does where its options are silent.
    pub struct LauncherParams {
        /// The default of oshrun's --bind-to. It is not used if --map-by is given.
        bind_to: String = "", level = 2;
        /// The default of oshrun's --map-by. It is not used if --bind-to is given.
        map_by: String = "", level = 2;
        /// The mpirun, Hydra or srun to which oshrun hands a job on other hosts, as
        /// OXSHMEM_LAUNCHER names it. If empty, the first that suits the job.
        launcher: PathBuf = "", level = 2;
    }
}

/// Holds `mca:NAME:VALUE` and `tune:FILE` items, separated by commas. The parts are
/// percent-encoded, so that they pass through any launcher and remote shell.
const OPTIONS_VARIABLE: &str = "OXSHMEM_LAUNCH_OPTIONS";

/// Where oxshmem keeps its parameters.
#[rustfmt::skip]
pub const NAMING: Naming = Naming {
    env_prefix: "OXSHMEM_MCA_",
    system_dir: "etc/oxshmem",
    user_dir: ".oxshmem",
    file_stem: "mca-params",
    base: "mca_base",
    foreign_owner: "Open MPI",
    foreign_groups: &[
        "accelerator", "allocator", "bml", "btl", "coll", "ess", "fbtl", "fcoll", "fs", "grpcomm",
        "hook", "hwloc", "if", "io", "iof", "memheap", "memory", "mpi", "mpool", "mtl", "odls",
        "ompi", "oob", "op", "opal", "orte", "osc", "oshmem", "part", "patcher", "plm", "pmix",
        "pml", "prte", "ras", "rcache", "rmaps", "rml", "routed", "rtc", "scoll", "sharedfp",
        "smsc", "sshmem", "topo",
    ],
};

/// A list that asks for one of these, which is not installed, was written for Open MPI. What else it
/// names means something else there.
pub(crate) const FOREIGN_COMPONENTS: &[(&str, &str)] =
    &[("scoll", "fca"), ("scoll", "mpi"), ("scoll", "ucc")];

/// The options of a launcher that bear on parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// Each `--mca NAME VALUE`, in order.
    pub mca: Vec<(String, String)>,
    /// Each `--tune FILE`, in order.
    pub tune: Vec<PathBuf>,
    /// The installation. Without it there are no system files and no default plugins.
    pub prefix: Option<PathBuf>,
    /// Leaves out the site's and the user's files, for a tool that has found one broken.
    pub skips_standard_files: bool,
}

impl Launch {
    /// What the launcher of this process exported.
    pub fn from_env() -> Self {
        Self {
            prefix: directory_in(PREFIX_VARIABLE),
            ..Self::decode(&env::var_os(OPTIONS_VARIABLE).unwrap_or_default())
        }
    }

    /// What the launcher in `file` starts from: the prefix that the user named, or else its own.
    ///
    /// One from `cargo install` has none, and must not hide that of the program's library.
    pub fn for_launcher(file: &Path) -> Self {
        let own = || Some(prefix_of(file)).filter(|it| is_installation(it));
        Self {
            prefix: directory_in(PREFIX_VARIABLE).or_else(own),
            ..Self::default()
        }
    }

    /// The variables from which [`from_env`](Self::from_env) makes this again, in any directory.
    pub fn to_env(&self) -> Vec<(OsString, OsString)> {
        // Set even when empty, so that an outer launcher's options do not leak into this job.
        let options = (OPTIONS_VARIABLE.into(), self.encode().into());
        let prefix = self.prefix.iter();
        let prefix = prefix.map(|prefix| (PREFIX_VARIABLE.into(), absolute(prefix).into()));
        prefix.chain([options]).collect()
    }

    /// Reads these options, this process's environment and the parameter files.
    pub fn settings(&self) -> Result<Settings> {
        let sources = Sources {
            prefix: self.prefix.clone().filter(|_| !self.skips_standard_files),
            // Not `home_dir`, which without `HOME` would have every PE ask the directory service.
            home: directory_in("HOME").filter(|_| !self.skips_standard_files),
            host: rustix::system::uname().nodename().to_string_lossy().into(),
            tune: self.tune.iter().map(|file| absolute(file)).collect(),
            env: env::vars_os().collect(),
            command_line: self.mca.clone(),
        };
        Ok(Settings::load(&NAMING, &sources)?)
    }

    /// The directories that `SYSTEM_DEFAULT` stands for in `mca_base_component_path`.
    pub(crate) fn plugin_directories(&self) -> impl Iterator<Item = PathBuf> {
        let installed = self
            .prefix
            .iter()
            .map(|prefix| library_directory(prefix).join(PLUGIN_DIR));
        installed.chain(self.prefix.clone().filter(|prefix| is_build_tree(prefix)))
    }

    fn encode(&self) -> String {
        let part = |bytes: &[u8]| percent_encode(bytes, NON_ALPHANUMERIC).to_string();
        let mca = self.mca.iter().map(|(name, value)| {
            format!("mca:{}:{}", part(name.as_bytes()), part(value.as_bytes()))
        });
        let tune = self.tune.iter().map(|file| absolute(file));
        let tune = tune.map(|file| format!("tune:{}", part(file.as_os_str().as_bytes())));
        mca.chain(tune).collect::<Vec<_>>().join(",")
    }

    fn decode(options: &OsStr) -> Self {
        let text = |part| percent_decode(part).decode_utf8_lossy().into_owned();
        let mut launch = Self::default();
        for item in options.as_bytes().split(|&byte| byte == b',') {
            match *item.split(|&byte| byte == b':').collect::<Vec<_>>() {
                [b"mca", name, value] => launch.mca.push((text(name), text(value))),
                [b"tune", file] => {
                    let file = OsString::from_vec(percent_decode(file).collect());
                    launch.tune.push(file.into());
                }
                // A later launcher may say more.
                _ => {}
            }
        }
        launch
    }
}

/// An empty variable must not stand for the working directory.
fn directory_in(variable: &str) -> Option<PathBuf> {
    let value = env::var_os(variable).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}

fn absolute(path: &Path) -> PathBuf {
    path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// The prefix of an installed `bin/` or `lib/` file, or the directory of a build tree's file.
pub fn prefix_of(file: &Path) -> PathBuf {
    let file = file.canonicalize().unwrap_or_else(|_| absolute(file));
    let directory = file.parent().unwrap_or(&file);
    let prefix = match directory.file_name().and_then(OsStr::to_str) {
        Some("bin" | "lib" | "lib64") => directory.parent(),
        _ if LIBRARY_DIRS.iter().any(|it| directory.ends_with(it)) => directory.ancestors().nth(2),
        Some("deps" | "examples") => directory.parent().filter(|up| is_build_tree(up)),
        _ => None,
    };
    prefix.unwrap_or(directory).to_owned()
}

/// Where `prefix` has the library, beside the plugins' directory.
pub fn library_directory(prefix: &Path) -> PathBuf {
    let mut all = LIBRARY_DIRS.iter().map(|it| prefix.join(it));
    all.find(|it| it.join(PLUGIN_DIR).is_dir())
        .unwrap_or_else(|| prefix.join(LIBRARY_DIRS[0]))
}

/// The prefix of the first `oshinfo` on `PATH` that has one. Other libraries have an `oshrun` too.
pub fn installation_on_path() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let tools = env::split_paths(&path)
        .filter(|it| it.is_absolute())
        .map(|it| it.join("oshinfo"));
    tools
        .filter(|it| it.exists())
        .map(|it| prefix_of(&it))
        .find(|it| is_installation(it))
}

fn is_installation(prefix: &Path) -> bool {
    library_directory(prefix).join(PLUGIN_DIR).is_dir()
        || prefix.join(NAMING.system_dir).is_dir()
        || is_build_tree(prefix)
}

/// Whether Cargo puts its products in `directory`.
pub(crate) fn is_build_tree(directory: &Path) -> bool {
    directory.join(".cargo-lock").exists()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_option_survives_the_environment() {
        let launch = Launch {
            mca: vec![
                ("a:b".into(), "^x,y %41 '$(z)'\né".into()),
                ("c".into(), String::new()),
            ],
            tune: vec![OsStr::from_bytes(b"/a:b,\xff").into()],
            ..Launch::default()
        };
        assert_eq!(Launch::decode(launch.encode().as_ref()), launch);
    }
}
