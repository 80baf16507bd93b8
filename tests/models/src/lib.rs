//! Checks the runtime's own protocol files with loom, under the C++ memory model.
//!
//! `build.rs` supplies the files. A PE is a thread here, and `runtime` stands in for the modules
//! that the files import.

#![cfg(test)]

/// A module that holds one version of a protocol's source, and its `models!`.
macro_rules! version {
    ($name:ident) => {
        #[allow(dead_code, unused_imports, reason = "a model uses part of the file")]
        #[allow(clippy::needless_ifs, reason = "a weakening removes a wait")]
        mod $name {
            include!(concat!(
                env!("OUT_DIR"),
                "/",
                protocol!(),
                "-",
                stringify!($name),
                ".rs"
            ));
            models!();
        }
    };
}

/// A test for each model, on the real source.
macro_rules! holds {
    ($($model:ident),+) => {
        version!(real);
        $(#[test]
        fn $model() {
            real::$model();
        })+
    };
}

/// A test for each weakened source, that its model notices.
macro_rules! weakenings {
    ($($name:ident fails $model:ident,)+) => {$(
        version!($name);
        #[test]
        fn $name() {
            crate::checker::assert_fails(stringify!($name), $name::$model);
        }
    )+};
}

mod atomic;
mod checker;
mod flags;
mod lock;
mod ordering;
mod queue;
mod runtime;

use runtime::{base, job, wait};
