//! Memory of every kind, and the arenas that make it symmetric. It issues no operation on another
//! PE, and makes no collective call: what members must do together, a team does with it.

mod allocator;
mod arena;
mod blocks;
pub(crate) mod control;
mod dump;
pub(crate) mod fast;
pub(crate) mod fork;
mod gpu;
mod growth;
mod huge_pages;
pub mod inline;
mod kind;
mod kinds;
mod local;
mod map;
mod mirror;
#[cfg(test)]
mod model;
mod pages;
pub(crate) mod parcel;
mod pins;
mod placement;
mod queues;
mod regions;
mod requests;
mod rings;
mod segment;
mod service;
mod sharing;
mod spaces;
mod startup;
pub(crate) mod statics;
mod symmetric;
mod word;

pub(crate) use self::allocator::Request;
pub(crate) use self::arena::{Access, Arena, HEAP, STATICS};
pub(crate) use self::growth::{CHUNK_ALIGN, Growth};
pub use self::kind::Kind;
pub(crate) use self::kinds::query;
pub use self::local::{Dest, Lent, Source, UserBuffer};
pub(crate) use self::local::{Direction, Local, Placed};
pub(crate) use self::map::Memory;
pub use self::mirror::Which;
pub(crate) use self::mirror::{Content, MirrorState};
pub(crate) use self::queues::Queues;
pub use self::segment::Allocation;
pub(crate) use self::segment::Segment;
pub(crate) use self::sharing::Meeting;
pub(crate) use self::spaces::{Contribution, Terms};
pub(crate) use self::symmetric::Symmetric;
pub(crate) use self::word::{Word, amo, from_bits, to_bits};
