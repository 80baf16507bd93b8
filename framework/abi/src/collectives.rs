//! The plain data of collectives. Lists of constants may grow, so decline what you do not know.

use abi_stable::StableAbi;

use crate::{RawStream, Strided};

macro_rules! constants {
    ($($(#[$doc:meta])* $type:ident { $($(#[$each:meta])* $name:ident = $value:literal,)* })*) => {$(
        $(#[$doc])*
        #[repr(transparent)]
        #[derive(Clone, Copy, PartialEq, Eq, StableAbi)]
        pub struct $type(pub u8);

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.0 {
                    $($value => f.write_str(stringify!($name)),)*
                    later => write!(f, "{}({later})", stringify!($type)),
                }
            }
        }

        #[allow(missing_docs, reason = "some names say it all")]
        impl $type {
            $($(#[$each])* pub const $name: Self = Self($value);)*
        }
    )*};
}

pub(crate) use constants;

constants! {
    /// What a collective does. Operands have the same lengths on all members, except as said.
    Operation {
        /// The root's `source` goes to every `dest`. Others' `source` is not to be read.
        BROADCAST = 0,
        /// Each `source` goes to its block of every `dest`. It may be that block itself. Blocks are
        /// equal, or the table has their bounds: 0, and then where each ends.
        GATHER = 1,
        /// The same, where each member knows only its own length, and only it may read its `source`.
        /// `dest` is the room that there is.
        COLLECT = 2,
        /// Each member sends each the blocks of `shape`. Those for successive ranks follow on.
        ALLTOALL = 3,
        /// The table has five lists by rank: the offsets and the lengths of what this member sends, the
        /// same of what it receives, and the offsets in the others' `dest` of what it sends. Every
        /// member has entered the call.
        ALLTOALLV = 4,
        /// Every `dest` gets the same bits: the combination of all sources. `dest` may be `source`.
        REDUCE = 5,
        /// Each `dest` gets one block of that, with blocks as for a gather. It may be that block of
        /// `source`, and only its owner may touch it.
        REDUCE_SCATTER = 6,
        /// The sum of the sources up to this member's. `dest` may be `source`.
        INCLUSIVE_SCAN = 7,
        /// The same without its own. The first member gets zero bytes.
        EXCLUSIVE_SCAN = 8,
    }

    /// The type of a reduction's elements.
    Element {
        OTHER = 0,
        I8 = 1,
        I16 = 2,
        I32 = 3,
        I64 = 4,
        U8 = 5,
        U16 = 6,
        U32 = 7,
        U64 = 8,
        F16 = 9,
        BF16 = 10,
        F32 = 11,
        F64 = 12,
        /// C's, on this machine.
        LONG_DOUBLE = 13,
        COMPLEX_F32 = 14,
        COMPLEX_F64 = 15,
    }

    /// How a reduction combines them. Integers wrap around.
    Operator {
        /// Only the reduction's own function can do it. It is commutative and associative.
        OTHER = 0,
        AND = 1,
        OR = 2,
        XOR = 3,
        MAX = 4,
        MIN = 5,
        SUM = 6,
        PROD = 7,
    }

    /// Where an operand is. It is the same on all members, for one that all may reach.
    Residence {
        /// Host memory that is not symmetric.
        PRIVATE = 0,
        /// Symmetric host memory, whose copies on this node are mapped.
        MAPPED = 1,
        /// Symmetric host memory, of which some may not be.
        UNMAPPED = 2,
        /// Symmetric memory, which on some member is a device's.
        DEVICE = 3,
    }
}

/// `out[i] = a[i] op b[i]` for `count` elements. `out` may be `a` or `b`.
pub type Combiner = unsafe extern "C" fn(out: *mut u8, a: *const u8, b: *const u8, count: usize);

/// A group, as one member sees it.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi, bytemuck::CheckedBitPattern)]
pub struct GroupFacts {
    /// This member's.
    pub rank: u32,
    /// The number of members.
    pub size: u32,
    /// The most that its ring buffer lends at once. It may be 0.
    pub buffer_len: usize,
    /// How often it pays to test a word before asking the group to wait for it.
    pub polls: u32,
    /// Every member has a place, with a flag and lines.
    pub is_on_node: bool,
    /// It is made for a few calls, after each of which its counters have to be zero again.
    pub is_transient: bool,
    /// It can have subgroups.
    pub can_be_divided: bool,
}

/// A member whose memory this PE may load from and store to.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Place {
    /// Its rank in the node, which names its copy of an operand.
    pub index: u32,
    /// Its package, NUMA domain and last-level cache. Equal numbers are one domain.
    pub domains: [u32; 3],
    /// In a group on a node, the address of its flag. Neighbours' flags lie side by side.
    pub flag: usize,
    /// Likewise that of its lines, which are aligned to 128.
    pub lines: usize,
    /// Likewise that of a 32-bit count of those who sleep until it changes a word of either.
    pub sleepers: usize,
}

#[doc(hidden)]
#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct RawOperand {
    pub address: *mut u8,
    pub len: usize,
    /// Null, or a count and then by place the distance to each copy, or [`Self::NOT_MAPPED`].
    pub copies: *const isize,
    pub residence: Residence,
    pub is_writable: u8,
}

impl RawOperand {
    pub const NOT_MAPPED: isize = isize::MIN;
}

#[doc(hidden)]
#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct RawReduction {
    pub combine: unsafe extern "C" fn(*mut u8, *const u8, *const u8, usize),
    /// Of an element: a power of two up to 16.
    pub size: u8,
    pub element: Element,
    pub operator: Operator,
}

#[doc(hidden)]
#[repr(C)]
#[derive(StableAbi)]
pub struct RawCall {
    pub dest: RawOperand,
    pub source: RawOperand,
    pub reduction: RawReduction,
    pub table: *const usize,
    pub table_len: usize,
    pub shape: *const Strided,
    pub stream: *const RawStream,
    pub root: u32,
    pub operation: Operation,
    pub skips_root: u8,
}
