//! A value's usual spelling is a value, and the same one. `SHMEM_SYMMETRIC_SIZE` takes any text.

#![no_main]
#![allow(dead_code)]

#[path = "../../runtime/src/base"]
mod base {
    mod error;
    pub mod params;

    pub use self::error::{Cause, Error};
}

use oxshmem_params::Kind::{Bool, Choice, Duration, Integer, List, PathList, Size};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (integer, choice) = (Integer(i64::MIN, i64::MAX), Choice(&["auto", "on", "off"]));
    for kind in [Bool, integer, Size, Duration, choice, List, PathList] {
        if let Some(normal) = kind.normalize(text) {
            assert_eq!(kind.normalize(&normal), Some(normal));
        }
    }
    // SAFETY: no other thread reads the environment.
    unsafe { std::env::set_var("SHMEM_SYMMETRIC_SIZE", text.replace('\0', "")) };
    let _ = base::params::symmetric_size();
});
