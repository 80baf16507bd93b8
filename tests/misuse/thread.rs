//! Asks what a scoped thread's `spawn` does, with an error that lists no private fields.

pub trait Sendable {}

#[diagnostic::do_not_recommend]
impl<T: Send> Sendable for T {}

pub fn spawn(_: impl FnOnce() + Sendable) {}
