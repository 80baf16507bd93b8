//! Jobs that have no launcher. Their members meet at a *hub*, a thread of the process that made the
//! job's [`UniqueId`]. It keeps the published values, and sees a member's connection close when it dies.

mod hub;
mod id;
mod member;
mod messages;
mod private;

pub use self::id::{ID_BYTES, UniqueId};
pub(crate) use self::member::Member;
pub use self::member::Place;
