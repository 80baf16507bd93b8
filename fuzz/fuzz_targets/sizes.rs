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
    let _ = base::params::size_in("SHMEM_SYMMETRIC_SIZE", text);
});
