//! The checked symmetric buffer: bytes that are known to lie in one arena.

use oxshmem_framework::{Operand, Residence};

use super::arena::{Access, Arena, Neighbour};
use super::local::Local;
use super::segment::Segment;
use super::statics::Statics;

#[derive(Clone, Copy, PartialEq)]
enum Rights {
    Writable,
    /// Read-only data that holds addresses, and so has to be read from its owner.
    Relocated,
    /// Read-only data that is the same on every PE.
    Constant,
}

#[derive(Clone, Copy)]
pub(crate) struct Symmetric<'a> {
    arena: &'a Arena,
    /// Constants may lie before the variables, and then it has wrapped.
    offset: usize,
    len: usize,
    rights: Rights,
}

impl<'a> Symmetric<'a> {
    /// `None` unless the bytes are within the arena. It is not the variables'.
    #[inline(always)]
    pub fn within(arena: &'a Arena, offset: usize, len: usize) -> Option<Self> {
        let (whole, rights) = (arena.len(), Rights::Writable);
        (offset < whole && len <= whole - offset).then_some(Self {
            arena,
            offset,
            len,
            rights,
        })
    }

    /// The same for bytes of the run of variables that most calls look at.
    #[inline(always)]
    pub(super) fn in_main_run(
        arena: &'a Arena,
        statics: &Statics,
        address: usize,
        len: usize,
    ) -> Option<Self> {
        let (offset, rights) = (address.wrapping_sub(arena.base()), Rights::Writable);
        holds(&statics.main_run, address, len).then_some(Self {
            arena,
            offset,
            len,
            rights,
        })
    }

    /// The same for any of the executable's data.
    pub(super) fn variable(
        arena: &'a Arena,
        statics: &Statics,
        address: usize,
        len: usize,
    ) -> Option<Self> {
        let holds = |range| holds(range, address, len);
        let rights = if statics.writable.iter().any(holds) {
            Rights::Writable
        } else if statics.relocated.iter().any(|part| holds(&part.bytes)) {
            Rights::Relocated
        } else {
            statics
                .constants
                .iter()
                .any(holds)
                .then_some(Rights::Constant)?
        };
        let offset = address.wrapping_sub(arena.base());
        Some(Self {
            arena,
            offset,
            len,
            rights,
        })
    }

    #[inline(always)]
    pub fn arena(self) -> &'a Arena {
        self.arena
    }

    #[inline(always)]
    pub fn offset(self) -> usize {
        self.offset
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.arena.base().wrapping_add(self.offset)
    }

    #[inline(always)]
    pub fn is_writable(self) -> bool {
        self.rights == Rights::Writable
    }

    /// Whether this PE's copy stands for that of any PE with the same executable.
    #[inline(always)]
    pub fn is_constant(self) -> bool {
        self.rights == Rights::Constant
    }

    /// Panics unless it is within these bytes.
    #[inline(always)]
    pub fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset, "not a part");
        Self {
            offset: self.offset.wrapping_add(offset),
            len,
            ..self
        }
    }

    /// The bytes from `offset` on.
    #[inline(always)]
    pub fn from(self, offset: usize) -> Self {
        self.part(offset, self.len.wrapping_sub(offset))
    }

    /// The copy in `segment`. It lasts, since an arena goes only when no operation is outstanding.
    #[inline(always)]
    fn copy_in(self, segment: &'a Segment) -> Local<'a> {
        let address = segment.address().wrapping_add(self.offset);
        // SAFETY: it is checked to lie in what every member's segment has of the arena.
        let local = unsafe { Local::new(address, self.len, segment.kind().gpu()).lasting() };
        local.writable_if(self.is_writable())
    }

    /// This PE's copy, for an operation that may complete later.
    #[inline(always)]
    pub fn own_lasting(self) -> Local<'a> {
        self.copy_in(&self.arena.segment)
    }

    /// This PE's copy.
    #[inline(always)]
    pub fn own(self) -> Local<'a> {
        self.own_lasting().blocking()
    }

    /// As a collective's component gets it.
    #[inline(always)]
    pub fn operand(self) -> Operand<'a> {
        let residence = match self.arena {
            arena if arena.is_plain() => Residence::MAPPED,
            arena if arena.is_on_host => Residence::UNMAPPED,
            _ => Residence::DEVICE,
        };
        let (bytes, copies) = (
            (
                std::ptr::with_exposed_provenance_mut(self.address()),
                self.len,
            ),
            self.arena.distances(self.is_constant()),
        );
        // SAFETY: it is checked to lie in what every member's segment has of the arena, which is
        // borrowed with its mappings.
        unsafe { Operand::new(bytes, copies, residence, self.is_writable()) }
    }

    /// A neighbour's copy if it is mapped, granted or not.
    #[inline(always)]
    pub fn mapped(self, neighbour: &'a Neighbour) -> Option<Local<'a>> {
        match self.rights {
            Rights::Constant => (!neighbour.is_foreign).then(|| self.own_lasting()),
            _ => Some(self.copy_in(neighbour.mapping.as_ref()?)),
        }
    }

    /// The copy of `pe`, if the runtime may touch it in this way.
    #[inline(always)]
    pub fn granted(self, access: Access, pe: u32) -> Option<Local<'a>> {
        self.mapped(
            self.arena
                .neighbour(pe)
                .filter(|it| it.grants[access as usize])?,
        )
    }
}

#[inline(always)]
fn holds(range: &std::ops::Range<usize>, address: usize, len: usize) -> bool {
    range.contains(&address) && len <= range.end - address
}
