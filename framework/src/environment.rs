//! Changes the environment by copies, since `setenv` could free the array under another thread's
//! `getenv`.

use std::ffi::{CStr, CString, c_char};
use std::{env, ptr};

use oxshmem_params::{Layer, Settings};

use crate::sanitizer::keep;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// Sets the variables that `settings` has, except where the environment is the stronger source.
pub fn apply(settings: &Settings) {
    let wanted = settings
        .variables()
        .into_iter()
        .filter(|(name, it)| match env::var_os(name) {
            Some(own) => it.source.layer() >= Layer::Environment && own != *it.value,
            None => true,
        });
    let entries = wanted.filter_map(|(name, it)| CString::new(format!("{name}={}", it.value)).ok());
    let entries = Vec::from_iter(entries.map(|it| keep(it).as_c_str()));
    if !entries.is_empty() {
        replace(&entries);
    }
}

/// Shows `load` an environment that has `defaults` too, except for what the user has set. It is for
/// a library whose constructors read them.
pub fn with_defaults<T>(mut defaults: Vec<&'static CStr>, load: impl FnOnce() -> T) -> T {
    defaults.retain(|it| env::var_os(&*String::from_utf8_lossy(name_in(it))).is_none());
    let original = replace(&defaults);
    let loaded = load();
    // SAFETY: it was the environment, and has not been freed.
    unsafe { environ = original };
    loaded
}

fn name_in(entry: &CStr) -> &[u8] {
    entry
        .to_bytes()
        .split(|&byte| byte == b'=')
        .next()
        .unwrap_or_default()
}

/// Returns the environment as it was.
fn replace(entries: &[&'static CStr]) -> *const *const c_char {
    // SAFETY: the environment is a null-terminated array of strings, if there is one, and the copy
    // is never freed. A program may not change its environment while another thread reads it.
    unsafe {
        let original = environ;
        let old = (0..).map_while(|index| original.as_ref().map(|_| *original.add(index)));
        let is_kept = |&old: &_| {
            entries
                .iter()
                .all(|new| name_in(new) != name_in(CStr::from_ptr(old)))
        };
        let mut all = Vec::from_iter(old.take_while(|it| !it.is_null()).filter(is_kept));
        all.extend(entries.iter().map(|it| it.as_ptr()).chain([ptr::null()]));
        environ = keep(all).as_ptr();
        original
    }
}
