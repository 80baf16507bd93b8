//! What the frames of a stack are called, and whose they are.

use std::ffi::CStr;
use std::fmt::{self, Display};
use std::path::Path;
use std::{mem, ptr};

use backtrace::Symbol;

use super::process::library_code;

/// Whether a frame, inlined or not, is of our headers, of this crate or of Rust's own libraries.
pub fn is_library_frame(function: &str, file: Option<&Path>) -> bool {
    const CRATES: [&str; 5] = ["oxshmem::", "core::", "std::", "alloc::", "backtrace::"];
    const FOLDERS: [&str; 2] = ["/rustc", concat!(env!("CARGO_MANIFEST_DIR"), "/src")];
    const HEADERS: [&str; 3] = ["include/oxshmem", "oxshmem/gpu", "oxshmem_nv"];
    let is_our_file = |file: &Path| {
        FOLDERS.iter().any(|folder| file.starts_with(folder))
            || HEADERS
                .iter()
                .any(|it| file.with_file_name("").ends_with(it))
    };
    let function = function.trim_start_matches('<');
    CRATES.iter().any(|name| function.starts_with(name)) || file.is_some_and(is_our_file)
}

pub fn name_of(symbol: &Symbol) -> String {
    symbol
        .name()
        .map_or(String::new(), |name| format!("{name:#}"))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Program,
    Library,
    /// The C library, and with a Rust program any shared one.
    System,
}

pub struct Frame {
    pub function: String,
    /// `file:line`, or else `object+offset`.
    pub location: String,
    pub owner: Owner,
}

impl Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.function.as_str() {
            "" => f.write_str(&self.location),
            function => write!(f, "{function} ({})", self.location),
        }
    }
}

/// The functions at these return addresses, inlined ones too, as far as `main`.
pub fn resolve(addresses: &[usize]) -> Vec<Frame> {
    let mut frames = Vec::new();
    let executable = library_code()
        .is_empty()
        .then(|| object_at((resolve as *const ()).addr()).1);
    for &address in addresses {
        let (object, start) = object_at(address);
        let frame = |function: String, file: Option<&Path>, line: Option<u32>| Frame {
            owner: match () {
                () if library_code().contains(&address) || is_library_frame(&function, file) => {
                    Owner::Library
                }
                () if object.starts_with("libc.so") || executable.is_some_and(|it| it != start) => {
                    Owner::System
                }
                () => Owner::Program,
            },
            location: match file.zip(line) {
                Some((file, line)) => format!("{}:{line}", file.display()),
                None => format!("{object}+{:#x}", (address - start).saturating_sub(1)),
            },
            function,
        };
        let before = frames.len();
        backtrace::resolve(ptr::without_provenance_mut(address), |symbol| {
            frames.push(frame(name_of(symbol), symbol.filename(), symbol.lineno()));
        });
        if frames.len() == before {
            frames.push(frame(String::new(), None, None));
        }
        if frames.last().is_some_and(|it| it.function == "main") {
            break;
        }
    }
    frames
}

/// The routine that the program is in. What lies within that is not the program's.
pub fn entry(frames: &[Frame]) -> Option<usize> {
    // Only the Rust API calls back into the program.
    let is_rust = library_code().is_empty();
    let end = frames
        .iter()
        .position(|it| is_rust && it.owner == Owner::Program);
    let is_routine = |it: &Frame| it.owner == Owner::Library && it.function.contains("shmem");
    frames[..end.unwrap_or(frames.len())]
        .iter()
        .rposition(is_routine)
}

/// The name of the file that holds this code, and where it is loaded.
fn object_at(address: usize) -> (String, usize) {
    // SAFETY: `dladdr` does not follow the address, and gives a loaded object's name or nothing.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        if libc::dladdr(ptr::without_provenance(address), &raw mut info) == 0
            || info.dli_fname.is_null()
        {
            return ("?".into(), 0);
        }
        let path = CStr::from_ptr(info.dli_fname).to_string_lossy();
        (
            path.rsplit('/').next().unwrap_or_default().into(),
            info.dli_fbase.addr(),
        )
    }
}
