//! Settings that a library's constructors read from the environment.

use std::ffi::{CStr, c_char};
use std::{env, ptr};

/// Shows `load` an environment that has `settings` too, except for what the user has set.
///
/// It is a longer copy, since `setenv` could free the array under another thread's `getenv`.
pub fn with_settings<T>(mut settings: Vec<&'static CStr>, load: impl FnOnce() -> T) -> T {
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    let is_set = |setting: &CStr| {
        let setting = setting.to_string_lossy();
        setting.split('=').next().and_then(env::var_os).is_some()
    };
    settings.retain(|setting| !is_set(setting));
    // SAFETY: the environment is a null-terminated array, if there is one, and the copy is never
    // freed. A program may not change its environment while another thread reads it.
    unsafe {
        let original = environ;
        let entries = (0..).map_while(|index| original.as_ref().map(|_| *original.add(index)));
        let mut longer = Vec::from_iter(entries.take_while(|entry| !entry.is_null()));
        longer.extend(settings.iter().map(|setting| setting.as_ptr()));
        longer.push(ptr::null());
        environ = oxshmem_framework::sanitizer::keep(longer).as_ptr();
        let loaded = load();
        environ = original;
        loaded
    }
}
