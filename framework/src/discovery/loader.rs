//! Finding plugins, and opening one when it is needed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fmt, fs, io};

use abi_stable::library::{AbiHeaderRef, LibraryError, RawLibrary};
use oxshmem_abi::{ModuleRef, RawQuery};

use super::elf::{self, NO_MANIFEST};
use super::launch::is_build_tree;
use crate::bridge::Cross;
use crate::{Description, Error, Framework, Host, Result};

/// A file, or one component in it, that is not used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// The file.
    pub file: PathBuf,
    /// What is wrong with it.
    pub reason: String,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "skipped {}: {}", self.file.display(), self.reason)
    }
}

/// A plugin whose manifest has been read.
pub(crate) struct Library {
    pub file: PathBuf,
    pub components: &'static [Description],
    module: OnceLock<Result<ModuleRef>>,
}

/// What the directories of a search path hold.
#[derive(Default)]
pub(crate) struct Scan {
    pub libraries: Vec<Library>,
    pub skipped: Vec<Skipped>,
    /// Devices and inodes: a file reached twice is not its own duplicate.
    seen: Vec<(u64, u64)>,
}

impl Scan {
    /// Reads the manifest of every `*.so` in `directory`, in the order of their names.
    pub fn add(&mut self, directory: &Path) -> io::Result<()> {
        // Absolute, because a kind is opened on first use, maybe after a `chdir`.
        let directory = std::path::absolute(directory)?;
        let mut files = Vec::new();
        for entry in fs::read_dir(&directory)? {
            let name = PathBuf::from(entry?.file_name());
            if name.extension() == Some(OsStr::new("so")) && name != Path::new("liboxshmem.so") {
                files.push(directory.join(name));
            }
        }
        files.sort();
        for file in files {
            match self.add_file(&file) {
                // Cargo puts every library of a workspace in one directory.
                Err(reason) if reason == NO_MANIFEST && is_build_tree(&directory) => {}
                Err(reason) => self.skipped.push(Skipped { file, reason }),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    pub fn add_file(&mut self, file: &Path) -> Result<(), String> {
        let status = fs::metadata(file).map_err(|error| format!("it cannot be read: {error}"))?;
        if !status.is_file() {
            return Err("it is not a file".into());
        }
        let identity = (status.dev(), status.ino());
        if !self.seen.contains(&identity) {
            self.seen.push(identity);
            self.libraries.push(Library {
                components: elf::read_manifest(file, status.len())?,
                file: file.to_owned(),
                module: OnceLock::new(),
            });
        }
        Ok(())
    }
}

impl Library {
    /// Opens the plugin, once and for good. The lack of a library that it needs is a decline.
    pub fn open(&self) -> Result<Opened> {
        let module = self
            .module
            .get_or_init(|| open(&self.file).map_err(explain));
        module.clone().map(Opened)
    }
}

/// A plugin whose layouts match ours.
pub(crate) struct Opened(ModuleRef);

impl Opened {
    pub fn query<F: Framework + ?Sized>(
        &self,
        name: &str,
        params: &[(&str, &str)],
        host: Arc<dyn Host>,
    ) -> Result<Arc<F>> {
        let words: Vec<&str> = params.iter().flat_map(|pair| [pair.0, pair.1]).collect();
        let query = RawQuery {
            component: name.into_abi(),
            params: words.into_abi(),
            host: host.into_abi(),
        };
        // SAFETY: the values were just converted, and the strings outlive the call.
        unsafe { F::loaded(self.0, query) }
    }
}

fn open(file: &Path) -> Result<ModuleRef, LibraryError> {
    // Never closed: its threads, exit handlers and thread-locals may outlive its components.
    static OPENED: Mutex<BTreeMap<PathBuf, RawLibrary>> = Mutex::new(BTreeMap::new());
    let library = RawLibrary::load_at(file)?;
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    let library = opened.entry(file.to_owned()).or_insert(library);
    // SAFETY: `plugin!` exports a `LibHeader` under this name. It starts with an `AbiHeader`, which
    // `upgrade` checks before it trusts the rest.
    let header = unsafe { *library.get::<AbiHeaderRef>(b"oxshmem_plugin\0")? };
    header.upgrade()?.init_root_module()
}

fn explain(error: LibraryError) -> Error {
    match error {
        // `dlerror` starts with the file at fault, in any language. Only a library that was not
        // found is named without a directory.
        LibraryError::OpenError { err, .. } if !err.to_string().starts_with('/') => {
            Error::declined(format_args!("a library that it needs is missing: {err}"))
        }
        LibraryError::OpenError { err, .. } => {
            Error::failed(format_args!("it cannot be loaded: {err}"))
        }
        LibraryError::GetSymbolError { .. } => {
            Error::failed("it does not export the symbol oxshmem_plugin")
        }
        _ => Error::failed("its interfaces differ from this release's; rebuild or remove it"),
    }
}
