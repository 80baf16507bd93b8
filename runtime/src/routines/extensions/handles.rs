//! The objects that a C program holds. A handle is a number that is never used twice, so one that
//! is stale, made up or of another type is always noticed.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::{Arc, Mutex};

use crate::base::{Result, bail};
use crate::memory::{Allocation, Kind, MirrorState, Segment};
use crate::team::TeamHandle;

const SERIAL_BITS: u32 = 40;

/// A constant, or the owner's number above a serial number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(usize);

impl Handle {
    pub const INVALID: Self = Self(0);
    pub const HOST: Self = Self(1);
}

pub(super) struct KindEntry {
    /// From `shmemx_kind_alloc`, by address.
    pub allocations: BTreeMap<usize, Allocation>,
    pub kind: Kind,
    pub class: CString,
    pub description: CString,
    pub data: usize,
}

impl From<Kind> for KindEntry {
    fn from(kind: Kind) -> Self {
        Self {
            allocations: BTreeMap::new(),
            class: c_string(kind.class()),
            description: c_string(kind.to_string()),
            kind,
            data: 0,
        }
    }
}

pub(super) fn c_string(text: impl AsRef<str>) -> CString {
    CString::new(text.as_ref().replace('\0', " ")).unwrap_or_default()
}

pub(super) struct SpaceEntry {
    pub arena: u64,
    pub team: TeamHandle,
    /// Unless it has one of its own.
    pub segment: Option<Handle>,
}

/// An object, and the kind that it was made from.
pub(super) struct OfKind<T> {
    pub object: T,
    pub kind: Handle,
}

pub(super) struct Table<T> {
    noun: &'static str,
    owner: usize,
    pub entries: BTreeMap<Handle, T>,
}

impl<T> Table<T> {
    fn new(noun: &'static str, owner: usize) -> Self {
        let entries = BTreeMap::new();
        Self {
            noun,
            owner,
            entries,
        }
    }

    pub fn get(&mut self, handle: Handle) -> Result<&mut T> {
        let (noun, Handle(number)) = (self.noun, handle);
        match self.entries.get_mut(&handle) {
            Some(entry) => Ok(entry),
            None if handle == Handle::INVALID => {
                bail!(
                    Argument,
                    "the {noun} is SHMEMX_{}_INVALID",
                    noun.to_uppercase()
                )
            }
            None if (1..self.owner).contains(&(number >> SERIAL_BITS)) => bail!(
                Argument,
                "{noun} {number:#x} has another owner: an earlier initialization of the library"
            ),
            None => bail!(
                Argument,
                "{noun} {number:#x} has been destroyed, or was never made"
            ),
        }
    }
}

impl<T> Table<OfKind<T>> {
    pub fn of(&self, kind: Handle) -> impl Iterator<Item = &T> {
        let entries = self.entries.values().filter(move |it| it.kind == kind);
        entries.map(|entry| &entry.object)
    }
}

/// Fields are dropped in order: kinds go last.
pub(crate) struct Handles {
    pub(super) spaces: Table<OfKind<SpaceEntry>>,
    pub(super) mirrors: Table<OfKind<Arc<Mutex<MirrorState>>>>,
    pub(super) segments: Table<OfKind<Segment>>,
    pub(super) kinds: Table<KindEntry>,
    /// The initialization, counted from 1.
    pub(super) owner: usize,
    issued: usize,
}

impl Handles {
    pub fn new(owner: usize) -> Self {
        let mut kinds = Table::new("kind", owner);
        kinds.entries.insert(Handle::HOST, Kind::HOST.into());
        Self {
            spaces: Table::new("space", owner),
            mirrors: Table::new("mirror", owner),
            segments: Table::new("segment", owner),
            kinds,
            owner,
            issued: 0,
        }
    }

    pub(super) fn add<T>(&mut self, table: fn(&mut Self) -> &mut Table<T>, entry: T) -> Handle {
        self.issued += 1;
        let handle = Handle(self.owner << SERIAL_BITS | self.issued);
        table(self).entries.insert(handle, entry);
        handle
    }
}
