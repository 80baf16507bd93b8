//! One PE's part of a trace: the file that it records into, and that `oshtrace` reads.
//!
//! It holds a [`Summary`], a [`Traffic`] for each PE, and a ring of [`Span`]s. Times are nanoseconds
//! of the host's monotonic clock. Another layout takes another [`MAGIC`], and this one is still read.

use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};

pub const MAGIC: [u8; 8] = *b"oxtrace1";
pub const MAX_SITES: usize = 4096;
/// What the name of every part starts with.
pub const PREFIX: &str = "pe-";

/// Where the parts of the trace `file` are.
pub fn directory(file: &Path) -> PathBuf {
    file.with_added_extension("parts")
}

/// The timeline and the report that the trace `file` stands for.
pub fn products(file: &Path) -> [PathBuf; 2] {
    let is = |wanted| {
        file.extension()
            .is_some_and(|it| it.eq_ignore_ascii_case(wanted))
    };
    if is("json") {
        [file.into(), file.with_extension("html")]
    } else if is("html") {
        [file.with_extension("json"), file.into()]
    } else {
        [file.into(), file.with_added_extension("html")]
    }
}

/// The offset of the ring.
pub fn spans_offset(n_pes: u32) -> usize {
    size_of::<Summary>() + n_pes as usize * size_of::<Traffic>()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Put,
    Get,
    Atomic,
    Ordering,
    Test,
    Wait,
    Lock,
    Barrier,
    Collective,
    Management,
}

impl Activity {
    pub const ALL: [Self; 10] = [
        Self::Put,
        Self::Get,
        Self::Atomic,
        Self::Ordering,
        Self::Test,
        Self::Wait,
        Self::Lock,
        Self::Barrier,
        Self::Collective,
        Self::Management,
    ];
    /// Those whose sizes are counted.
    pub const SIZED: [Self; 3] = [Self::Put, Self::Get, Self::Collective];
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    pub magic: [u8; 8],
    /// When PE 0 began, by its wall clock. It tells this job's parts from an earlier one's.
    pub job: u64,
    pub pe: u32,
    pub n_pes: u32,
    pub host: Text,
    pub began: u64,
    pub began_by_wall_clock: u64,
    /// When it left the barrier of the last finalization, or 0.
    pub finished: u64,
    /// How many spans the ring holds, and how many were ever put in it.
    pub capacity: u64,
    pub spans: u64,
    /// The calls in the spans that were overwritten.
    pub dropped_calls: u64,
    pub sites: u32,
    pub text_len: u32,
}

/// It counts every call, dropped or not.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    pub header: Header,
    /// For each of [`Activity::SIZED`], calls by the exponent of their size, rounded up.
    pub sizes: [[u64; 64]; 3],
    /// The first, one for each activity, take the calls whose site finds no room.
    pub sites: [Site; MAX_SITES],
    pub text: [u8; 64 << 10],
}

/// A piece of [`Summary::text`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Text {
    pub start: u32,
    pub len: u32,
}

/// The calls of one routine from one place.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Site {
    pub routine: Text,
    /// The file of the executable or library, and the return address as that file has it.
    pub object: Text,
    pub address: u64,
    /// A position in [`Activity::ALL`].
    pub activity: u32,
    /// The earlier site that has the next return address and no routine, or 0.
    pub caller: u32,
    pub calls: u64,
    pub bytes: u64,
    pub time: u64,
    pub longest: u64,
}

/// The puts, gets and atomics on one PE's memory.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Traffic {
    pub calls: u64,
    pub bytes: u64,
}

/// One call, or a burst of quick ones from one site.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    pub start: u64,
    /// 0 until the call returns.
    pub end: u64,
    pub bytes: u64,
    pub calls: u32,
    /// Negative unless the calls have one target.
    pub peer: i32,
    pub site: u32,
    pub thread: u32,
}
