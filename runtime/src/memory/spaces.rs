//! One member's part in making and ending a space, which is an arena of the program's.

use std::sync::Arc;

use super::arena::{Arena, FIRST_SPACE};
use super::fast;
use super::growth::{CHUNK_ALIGN, Growth};
use super::kind::Kind;
use super::local::Lent;
use super::map::Memory;
use super::segment::Segment;
use super::sharing::{Extras, Meeting, share};
use crate::base::{Cause, Error, Pes, Result, Unused, bail, params};
use crate::job::headroom;

/// Enough for any C type.
const LEAST_ALIGN: usize = 16;

/// What a member brings to a new space.
#[derive(Clone)]
pub(crate) struct Contribution {
    pub segment: Segment,
    pub growth: Option<Growth>,
}

impl From<Segment> for Contribution {
    fn from(segment: Segment) -> Self {
        Self {
            segment,
            growth: None,
        }
    }
}

/// What the members of a new space have agreed on.
pub(crate) struct Terms {
    /// Random.
    pub name: u64,
    pub members: Pes,
    /// Of the smallest segment.
    pub len: usize,
    pub align: usize,
    pub granularity: usize,
    pub is_on_host: bool,
    pub is_far: bool,
    pub needs_flush: bool,
}

impl Memory {
    /// Memory for a space. A `len` of 0 is the default size.
    pub fn new_segment(&self, kind: &Kind, len: usize) -> Result<Segment> {
        let len = if len == 0 {
            params::device_size()?
        } else {
            len
        };
        let kind = self.kinds.current(kind)?;
        if kind.gpu().is_none() {
            let room =
                headroom::headroom(&Default::default(), self.kinds.may_be_pinned(&kind, true)?);
            if len > room {
                bail!("cannot allocate {len} bytes of {kind}: {room} are free");
            }
        }
        Segment::shareable(&kind, len, CHUNK_ALIGN)
    }

    /// Addresses for a space that grows up to `limit`, or as far as the kind allows for 0.
    pub fn growing_segment(&self, kind: &Kind, limit: usize, is_far: bool) -> Result<Contribution> {
        let kind = self.kinds.current(kind)?;
        let limit = (limit > 0).then_some((
            limit.min(1 << 62).next_multiple_of(CHUNK_ALIGN),
            "the limit that it was created with",
        ));
        let is_pinned = self.kinds.may_be_pinned(&kind, is_far)?;
        let growth = Growth::new(
            limit,
            kind.gpu().is_some(),
            self.job.node.pes.len(),
            is_pinned,
        );
        let reserved = Segment::reserve(&kind, growth.limit, CHUNK_ALIGN);
        let doing = format_args!(
            "cannot reserve {} bytes of {kind} for a space that grows",
            growth.limit
        );
        let segment = reserved.map_err(|error| error.context(doing))?;
        Ok(Contribution {
            segment,
            growth: Some(growth),
        })
    }

    /// A segment of the program's own memory.
    pub fn adopt_segment(&self, kind: &Kind, memory: Lent) -> Result<Segment> {
        let (kind, (address, len)) = (self.kinds.current(kind)?, memory.range());
        let refusal = format!("{len} bytes at {address:#x} cannot be a segment of {kind}");
        if len == 0 || address.checked_add(len).is_none() {
            bail!(Argument, "{refusal}: give the memory's size");
        }
        if !address.is_multiple_of(LEAST_ALIGN) {
            bail!(Argument, "{refusal}: align them to {LEAST_ALIGN} bytes");
        }
        if let (None, Some(gpu)) = (kind.gpu(), self.kinds.device_of(address)?) {
            bail!(Argument, "{refusal}: they are on {}", gpu.description);
        }
        Segment::adopt(&kind, memory)
            .map_err(|error| Error::new(Cause::Argument, error).context(refusal))
    }

    /// The space that some of `segment` is in.
    pub fn space_of(&self, segment: &Segment) -> Option<&Arena> {
        let end = |segment: &Segment| segment.address() + segment.len();
        self.spaces
            .find(|it| it.base() < end(segment) && segment.address() < end(&it.segment))
    }

    pub fn check_unclaimed(&self, segment: &Segment) -> Result<()> {
        let address = segment.address();
        if self.space_of(segment).is_some() {
            bail!(State, "the segment at {address:#x} is in a space already");
        }
        if self.find(address, 1).is_some() {
            bail!(
                Argument,
                "the segment at {address:#x} is symmetric already, in the heap or the program's variables"
            );
        }
        Ok(())
    }

    /// A space that is still this member's alone. One that grows has its first chunk.
    pub fn draft_space(&self, own: Contribution, terms: &Terms) -> Result<Arena> {
        // It is even, is not that of a built-in arena, and leaves bits free for keys' tags.
        let id = terms.name >> 16 << 1 | FIRST_SPACE;
        let mut space = Arena::new(
            id,
            terms.members.clone(),
            own.segment,
            &self.heap.directory,
            &self.job,
        );
        (space.is_on_host, space.is_far, space.align) =
            (terms.is_on_host, terms.is_far, terms.align);
        space.needs_flush = terms.needs_flush;
        // A network's atomics are neither a device's nor, on one node, as quick as the CPU's.
        space.has_own_atomics = !terms.is_on_host || !terms.is_far;
        if let Some(mut growth) = own.growth {
            growth.granularity = terms.granularity;
            growth.limit = terms.len / terms.granularity * terms.granularity;
            space.growth = Some(growth);
            space.commit(0..terms.granularity)?;
        }
        Ok(space)
    }

    /// Collective over `meeting`.
    pub fn share_space(&self, space: &mut Arena, meeting: &Meeting<'_>) -> Result<()> {
        share(&self.kinds, meeting, &mut [space], &mut Extras::default())
    }

    /// Collective over `meeting`. `chunk` is the largest piece in which data is staged.
    pub fn stage_space(
        &self,
        space: &mut Arena,
        meeting: &Meeting<'_>,
        chunk: usize,
    ) -> Result<()> {
        space.stage(&self.kinds, meeting, chunk)
    }

    pub fn add_space(&self, space: Arena, region: super::regions::Region) -> u64 {
        let id = space.id;
        self.add(&space, region);
        self.spaces.add(Arc::new(space));
        id
    }

    /// Takes one space, or all, out of the map, and [leaves](Arena::leave) them.
    pub fn remove_spaces(&self, id: Option<u64>, unused: Unused) -> Vec<Arc<Arena>> {
        let mut spaces = self
            .spaces
            .take(|space| id.is_none_or(|id| id == space.id), unused);
        for space in &mut spaces {
            fast::remove_space(space);
            Arc::get_mut(space)
                .expect("only the map holds a space")
                .leave();
        }
        spaces
    }
}
