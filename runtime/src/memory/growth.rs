//! How far, and in which steps, an arena grows.

use rustix::process::{Resource, getrlimit};

use super::segment::Segment;
use crate::base::{Error, Result};
use crate::job::headroom::{self, Neighbours};

/// Chunks end on a boundary that suits any page size in use.
pub(crate) const CHUNK_ALIGN: usize = 2 << 20;
/// The addresses that a device's growing segment gets, if the program names no limit.
const DEVICE_LIMIT: usize = 512 << 30;

#[derive(Clone, Copy)]
pub(crate) struct Growth {
    /// What the segment can hold.
    pub limit: usize,
    /// What the user would change to raise it.
    pub limited_by: &'static str,
    pub(super) is_users_heap_size: bool,
    /// Free memory says nothing: it is a device's, or the user asked for more than the node could
    /// give every PE, so that not all is meant to be touched.
    ignores_headroom: bool,
    /// A component may pin all that is committed.
    pub is_pinned: bool,
    pub first_chunk: usize,
    /// What the lengths of chunks are multiples of.
    pub granularity: usize,
}

impl Growth {
    /// `limit` is the user's, with where it was given.
    pub(super) fn new(
        limit: Option<(usize, &'static str)>,
        is_on_device: bool,
        node_pes: usize,
        is_pinned: bool,
    ) -> Self {
        // Every PE maps the segments of its whole node, and they are all of one size.
        let addresses = getrlimit(Resource::As).current;
        let addresses = addresses.map_or(usize::MAX, |all| all as usize / 2);
        let memory = headroom::total_memory();
        let share = memory.min(addresses) / node_pes / CHUNK_ALIGN * CHUNK_ALIGN;
        let (limit, limited_by) = limit.unwrap_or(match addresses < memory {
            _ if is_on_device => (DEVICE_LIMIT, "the default limit of a growing space"),
            true => (share, "the limit on virtual memory (ulimit -v)"),
            false => (share, "its share of the node's memory"),
        });
        let limit = limit.clamp(1, isize::MAX as usize);
        Self {
            limit: limit.next_multiple_of(rustix::param::page_size()),
            limited_by,
            is_users_heap_size: false,
            ignores_headroom: is_on_device || (limit > memory / node_pes && !is_pinned),
            is_pinned,
            first_chunk: CHUNK_ALIGN,
            granularity: CHUNK_ALIGN,
        }
    }

    /// For a failure to reserve or to map a segment.
    pub(super) fn blame_size(&self, error: Error) -> Error {
        match self.is_users_heap_size {
            true => error.context(format_args!(
                "each PE maps every heap of its node, and {} asks for {} bytes each \
                 (unset, the heap grows as needed)",
                self.limited_by, self.limit
            )),
            false => error,
        }
    }

    /// How long `segment` could be if this PE took its share of the memory that is free now.
    pub fn most(&self, segment: &Segment, neighbours: &Neighbours) -> Result<usize> {
        if self.ignores_headroom {
            return Ok(self.limit);
        }
        // Bytes that were granted and not yet touched must fit as well.
        let room = headroom::headroom(neighbours, self.is_pinned);
        let backed = segment.resident()?.saturating_add(room);
        Ok(self.limit.min(backed / self.granularity * self.granularity))
    }

    /// The lengths to try in turn, to get from `old` to `needed` or more, and `most` or less.
    pub fn steps(&self, old: usize, needed: usize, most: usize, is_on_host: bool) -> Vec<usize> {
        let doubled = needed.max(2 * old).max(self.first_chunk);
        let mut steps = match is_on_host {
            true if doubled <= most => vec![doubled],
            // A network pins what is registered, so do not take all that is left for one chunk.
            true => vec![needed.midpoint(most)],
            // A device backs a chunk at once, and has no way to tell what else the program needs.
            false => vec![needed.max(old + old / 4), needed],
        };
        for step in &mut steps {
            *step = step.next_multiple_of(self.granularity).min(most);
        }
        steps.dedup();
        steps
    }
}
