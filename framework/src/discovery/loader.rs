//! Finding plugins, and opening one when it is needed.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fmt, fs, io};

use abi_stable::abi_stability::check_layout_compatibility;
use abi_stable::type_layout::TypeLayout;
use oxshmem_abi::{Entry, Object, Root};

use super::elf::{self, NO_MANIFEST};
use super::launch::is_build_tree;
use super::manifest::check_version;
use crate::bridge::{Cross, Output, Owner, check_table, items};
use crate::component::TABLES;
use crate::error::ensure;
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
    entries: OnceLock<Result<&'static [Entry]>>,
}

/// A component's code, and what its manifest says of it.
pub(crate) type Opened = (&'static Entry, &'static Description);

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
                entries: OnceLock::new(),
            });
        }
        Ok(())
    }
}

impl Library {
    /// Opens the plugin, once and for good. The lack of a library that it needs is a decline.
    pub fn open(&self, component: &Description) -> Result<Opened> {
        let entries = self.entries.get_or_init(|| open(&self.file)).clone()?;
        let wanted = [component.interface, component.name].map(str::as_bytes);
        let entry = entries.iter().find(|entry| names(entry) == wanted);
        let listed = self.components.iter().find(|it| *it == component);
        entry
            .zip(listed)
            .ok_or_else(|| Error::failed("its manifest lists it, but its code does not"))
    }
}

/// Asks the component of `entry`, whose interface is `F`, whether it can run.
pub(crate) fn query<F: Framework + ?Sized>(
    entry: &Entry,
    owner: Owner,
    params: &[(&str, &str)],
    host: Arc<dyn Host>,
) -> Result<Arc<F>> {
    assert_eq!(names(entry)[0], F::INTERFACE.as_bytes());
    let query = entry.query.expect("`open` has checked it");
    let words = params.iter().flat_map(|pair| [pair.0, pair.1]);
    let words: Vec<_> = words.map(Cross::into_abi).collect();
    // SAFETY: the words outlive the call, and the object is of the entry's interface.
    unsafe {
        let reply = query(words.as_ptr(), words.len(), host.into_abi());
        <()>::from_reply(reply.error, None)?;
        let (this, table) = (reply.value.this, reply.value.table.cast());
        F::proxy(Object { this, table }, owner)
    }
}

/// Its interface and its component.
fn names(entry: &Entry) -> [&[u8]; 2] {
    // SAFETY: a plugin's names are constants, and it is never closed.
    [entry.interface, entry.component].map(|name| unsafe { items(name.address, name.len) })
}

/// It is never closed: its threads, exit handlers and thread-locals may outlive its components.
fn open(file: &Path) -> Result<&'static [Entry]> {
    let file = CString::new(file.as_os_str().as_bytes()).map_err(Error::failed)?;
    // SAFETY: its manifest states our ABI, so its constructors may run and the symbol is a root.
    // The version comes first in the root of any ABI.
    let entries = unsafe {
        let library = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY);
        if library.is_null() {
            return Err(explain(&CStr::from_ptr(libc::dlerror()).to_string_lossy()));
        }
        let root = libc::dlsym(library, c"oxshmem_plugin".as_ptr()).cast::<Root>();
        ensure!(
            !root.is_null(),
            "it does not export the symbol oxshmem_plugin"
        );
        check_version(&(*root).abi_version.to_string()).map_err(Error::failed)?;
        items((*root).entries, (*root).count)
    };
    let advise = |error| Error::failed(format_args!("{error}; rebuild or remove it"));
    entries.iter().try_for_each(check).map_err(advise)?;
    Ok(entries)
}

/// An interface of a later release passes, since nothing here will use it.
fn check(entry: &Entry) -> Result<()> {
    let [interface, component] = names(entry);
    let Some(&(name, ours)) = TABLES.iter().find(|it| it.0.as_bytes() == interface) else {
        return Ok(());
    };
    let has_query = component.is_empty() || entry.query.is_some();
    ensure!(has_query, "its {name} component has a null query");
    // SAFETY: the ABI says what these are if they are not null.
    unsafe {
        if let Some(theirs) = entry.layout.cast::<TypeLayout>().as_ref() {
            let is_same = check_layout_compatibility(ours, theirs).is_ok();
            ensure!(is_same, "its interfaces differ from this release's");
        }
        match entry.table.is_null() {
            true => Ok(()),
            false => check_table(entry.table, ours),
        }
    }
}

/// `dlerror` starts with the file at fault, in any language. Only a library that was not found is
/// named without a directory.
fn explain(error: &str) -> Error {
    match error.starts_with('/') {
        true => Error::failed(format_args!("it cannot be loaded: {error}")),
        false => Error::declined(format_args!("a library that it needs is missing: {error}")),
    }
}
