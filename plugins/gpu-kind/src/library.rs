//! Opening the vendors' libraries, and reading their answers.

use std::ffi::{c_char, c_int};

use libloading::os::unix::{Library, RTLD_LAZY};
use oxshmem_framework::{Error, Result, sanitizer};

/// Like a plugin, the library is never closed.
fn open(what: &str, name: &str, flags: c_int) -> Result<&'static Library> {
    // SAFETY: a driver's constructors may run at any time.
    let library = unsafe { Library::open(Some(name), RTLD_LAZY | flags) };
    let library = library.map_err(|error| cannot_load(what, &error))?;
    Ok(sanitizer::keep(library))
}

pub fn open_cuda() -> Result<&'static Library> {
    open("the CUDA driver", "libcuda.so.1", 0)
}

/// Opens the release of a ROCm library that the program uses, or else the default or the newest.
pub fn open_rocm(stem: &str) -> Result<&'static Library> {
    let open = |major, flags| open("HIP", &format!("lib{stem}.so{major}"), flags);
    let newest = |flags| {
        let mut majors = [".7", ".6", ".5"].into_iter();
        majors.find_map(|major| open(major, flags).ok())
    };
    let default = || open("", 0).or_else(|error| newest(0).ok_or(error));
    newest(libc::RTLD_NOLOAD).map_or_else(default, Ok)
}

/// Why a library could not be opened, in the dynamic linker's words.
pub fn cannot_load(what: &str, error: &dyn std::error::Error) -> Error {
    let cause = error.source().unwrap_or(error);
    Error::declined(format_args!("cannot load {what}: {cause}"))
}

/// The value that a call stores through the pointer that it is given.
pub fn answer<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

/// The text that a C function left in `buffer`.
pub fn text_in(buffer: &[c_char]) -> String {
    let bytes = buffer.iter().map(|byte| byte.to_ne_bytes()[0]);
    String::from_utf8_lossy(&Vec::from_iter(bytes.take_while(|&byte| byte != 0))).into_owned()
}
