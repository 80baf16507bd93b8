//! The program's source files that have device code. Each has its own copy of the default context.

use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use crate::base::{Result, bail, lock};
use crate::job::exit::end_job;

/// Copies a handle to one file's device variable. It returns null, or the vendor's error.
pub type Setter = unsafe extern "C" fn(*const u8) -> *const c_char;

struct File {
    setter: Setter,
    version: u32,
    name: String,
}

struct Files {
    all: Vec<File>,
    default: Option<Vec<u8>>,
}

static FILES: Mutex<Files> = Mutex::new(Files {
    all: Vec::new(),
    default: None,
});

impl File {
    /// Every version of a handle starts with its version.
    fn check(&self, handle: &[u8]) -> Result<()> {
        let Self { name, version, .. } = self;
        if !handle.starts_with(&version.to_ne_bytes()) {
            bail!(
                Argument,
                "{name} has shmemg.h's structures of version {version}, and the context is of \
                 another: compile it again with this installation's headers"
            );
        }
        Ok(())
    }

    fn set(&self, handle: &[u8]) -> Result<()> {
        // SAFETY: a file is removed before its code goes, and its version gives the handle's size.
        let error = unsafe { (self.setter)(handle.as_ptr()) };
        if !error.is_null() {
            // SAFETY: the vendors' texts are static C strings.
            let (name, error) = (
                &self.name,
                unsafe { CStr::from_ptr(error) }.to_string_lossy(),
            );
            bail!(
                Failed,
                "cannot give the kernels of {name} their default context: {error}"
            );
        }
        Ok(())
    }
}

/// Called by a static constructor, which may be that of a library loaded late.
///
/// # Safety
/// `setter` reads a handle of `version`, and can be called until it is [removed](remove).
pub unsafe fn add(setter: Setter, version: u32, name: String) {
    let (mut files, file) = (
        lock(&FILES),
        File {
            setter,
            version,
            name,
        },
    );
    if let Some(handle) = &files.default
        && let Err(error) = file.check(handle).and_then(|()| file.set(handle))
    {
        end_job(error);
    }
    files.all.push(file);
}

pub fn remove(setter: Setter) {
    let mut files = lock(&FILES);
    files
        .all
        .retain(|file| !std::ptr::fn_addr_eq(file.setter, setter));
}

pub(super) fn set_default(handle: &[u8]) -> Result<()> {
    let mut files = lock(&FILES);
    files.all.iter().try_for_each(|file| file.check(handle))?;
    files.default = Some(handle.to_vec());
    files.all.iter().try_for_each(|file| file.set(handle))
}

/// If it is the default, has kernels find none instead of its freed tables.
pub(super) fn forget_default(handle: &[u8]) {
    let mut files = lock(&FILES);
    if files.default.take_if(|default| default == handle).is_some() {
        for file in files.all.iter().filter(|file| file.check(handle).is_ok()) {
            // The context goes whatever the vendor answers.
            let _ = file.set(&vec![0; handle.len()]);
        }
    }
}

/// For the process's exit: a setter would call a vendor's runtime that may have been destroyed.
pub(super) fn abandon_default() {
    lock(&FILES).default = None;
}

/// Ends the job: a stream-ordered call has no status.
pub fn launch_failed(cause: &str) -> ! {
    end_job(format_args!(
        "cannot launch the kernel of a shmemg_*_on_stream call: {cause}"
    ))
}
