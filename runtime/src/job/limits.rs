//! Raises the soft limits that a job would otherwise meet long before the hard ones.

use std::sync::Once;

use rustix::process::{Resource, getrlimit, setrlimit};

/// A transport over TCP has a socket in each direction for each of its workers.
const DESCRIPTORS_PER_PEER: u64 = 64;

/// The program keeps the room that it had. Descriptors do not go straight to the hard limit, which
/// may be a billion: children inherit it, and some close every number below it.
pub(crate) fn raise_soft_limits(n_pes: u32) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        raise(Resource::Nofile, DESCRIPTORS_PER_PEER * u64::from(n_pes));
        // An adapter pins the whole heap.
        raise(Resource::Memlock, u64::MAX);
    });
}

fn raise(resource: Resource, by: u64) {
    let mut limit = getrlimit(resource);
    if limit.current != limit.maximum {
        let wanted = limit.current.and_then(|soft| soft.checked_add(by));
        limit.current = wanted.into_iter().chain(limit.maximum).min();
        // If this is refused, whatever meets the limit names it.
        let _ = setrlimit(resource, limit);
    }
}
