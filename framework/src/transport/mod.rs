//! What every network transport needs besides its own library.

mod signals;

pub use signals::{spawn_without_signals, without_signals};
