//! Opening the vendors' libraries, calling them, and reading their answers.

use std::ffi::{OsStr, c_char, c_int};
use std::marker::PhantomData;
use std::sync::OnceLock;

pub use libloading::os::unix::Library;
use oxshmem_framework::{Error, Result, sanitizer};

/// Like a plugin, the library is never closed.
pub fn open(what: &str, name: impl AsRef<OsStr>, flags: c_int) -> Result<&'static Library> {
    // SAFETY: a driver's constructors may run at any time.
    let library = unsafe { Library::open(Some(name.as_ref()), libc::RTLD_LAZY | flags) };
    let library = library.map_err(|error| cannot_load(what, &error))?;
    Ok(sanitizer::keep(library))
}

pub fn open_cuda() -> Result<&'static Library> {
    static CUDA: OnceLock<Result<&Library>> = OnceLock::new();
    (CUDA.get_or_init(|| open("the CUDA driver", "libcuda.so.1", 0))).clone()
}

/// Opens the release of a ROCm library that the program uses, or else the default or the newest.
pub fn open_rocm(stem: &str) -> Result<&'static Library> {
    let open = |major, flags| open("HIP", format!("lib{stem}.so{major}"), flags);
    let newest = |flags| {
        let mut majors = [".7", ".6", ".5"].into_iter();
        majors.find_map(|major| open(major, flags).ok())
    };
    let default = || open("", 0).or_else(|error| newest(0).ok_or(error));
    newest(libc::RTLD_NOLOAD).map_or_else(default, Ok)
}

/// Why a library could not be opened, in the dynamic linker's words.
fn cannot_load(what: &str, error: &dyn std::error::Error) -> Error {
    let cause = error.source().unwrap_or(error);
    Error::declined(format_args!("cannot load {what}: {cause}"))
}

/// Calls a function that is declared in an `extern` block, in the library that an expression opens.
///
/// Only the declaration's type is used, so nothing is linked. The caller chooses the result's type,
/// since a later release can return a status that the declared enumeration lacks.
#[macro_export]
macro_rules! call_in {
    (@any $argument:expr) => { _ };
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        static FOUND: $crate::Found = $crate::Found::new();
        let declared = const {
            $crate::type_of::<unsafe extern "C" fn($(call_in!(@any $argument)),*) -> _>($function)
        };
        let found = $crate::find(declared, &FOUND, || $library, stringify!($function));
        found.map(|function| function($($argument),*))
    }};
}

pub type Found = OnceLock<Result<unsafe extern "C" fn()>>;

pub const fn type_of<F: Copy>(_function: F) -> PhantomData<F> {
    PhantomData
}

/// The type of a C function.
pub trait Signature {
    type Returning<T>;
}

macro_rules! signatures {
    () => {};
    ($result:ident $($parameter:ident)*) => {
        impl<$result, $($parameter),*> Signature for unsafe extern "C" fn($($parameter),*) -> $result {
            type Returning<T> = unsafe extern "C" fn($($parameter),*) -> T;
        }
        signatures!($($parameter)*);
    };
}

signatures!(A B C D E F G H I J K L);

/// # Safety
/// `F` is the function's type.
pub unsafe fn function<F: Copy>(library: &'static Library, name: &str) -> Result<F> {
    // SAFETY: the caller's promise.
    Ok(*unsafe { library.get::<F>(name) }.map_err(|error| cannot_load(name, &error))?)
}

/// # Safety
/// The function has the parameters of `F`, and a result of the shape of `T`.
#[inline]
pub unsafe fn find<F: Signature, T>(
    _declared: PhantomData<F>,
    found: &Found,
    library: impl FnOnce() -> Result<&'static Library>,
    name: &str,
) -> Result<F::Returning<T>> {
    // SAFETY: the caller's promise.
    unsafe {
        let found = found.get_or_init(|| function(library()?, name));
        Ok(std::mem::transmute_copy(&found.clone()?))
    }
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
