//! libfabric, opened at run time.
//!
//! The bindings come from the headers of libfabric 1.17, under their BSD licence. Other releases keep
//! that ABI: a structure only grows, and a caller says which release's fields it knows.

mod generated;

pub use generated::*;

/// A call that the headers inline: `call!(endpoint, msg.inject(…))` is `fi_inject(endpoint, …)`.
///
/// It is unsafe. The object must be alive and its provider must have that table, all of whose entries
/// libfabric fills.
#[macro_export]
macro_rules! call {
    ($object:expr, $($table:ident).+ ($($argument:expr),* $(,)?)) => {
        $crate::call!(@split $object, [] $($table)+ ($($argument),*))
    };
    (@split $object:expr, [$($table:ident)*] $operation:ident ($($argument:expr),*)) => {
        (*(*$object)$(.$table)*).$operation.unwrap_unchecked()($object.cast(), $($argument),*)
    };
    (@split $object:expr, [$($table:ident)*] $next:ident $($rest:tt)+) => {
        $crate::call!(@split $object, [$($table)* $next] $($rest)+)
    };
}
