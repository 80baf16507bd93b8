//! Checks the runtime's own protocol files with loom, under the C++ memory model, and counts
//! the cache-line transfers of collectives.
//!
//! `build.rs` supplies the files. A PE is a thread here, and `node` stands in for the group that a
//! component is given.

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

/// The methods of an interface that a stand-in leaves out.
macro_rules! unused {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {$(
        fn $name(&self, $(_: $argument),*) -> Result<$result> {
            Err(Error::unsupported("no model needs this"))
        }
    )*};
}

#[macro_use]
mod members;

mod atomic;
mod broadcast;
mod checker;
mod copies;
mod flags;
mod lock;
mod node;
mod ordering;
mod queue;
mod transfers;
mod tree;

#[allow(dead_code, reason = "the sm component uses part of the file")]
mod components {
    include!(concat!(env!("OUT_DIR"), "/scratch.rs"));
}
use components::scratch;

/// What the runtime's files import.
mod base {
    pub type Result<T, E = ()> = std::result::Result<T, E>;
}
