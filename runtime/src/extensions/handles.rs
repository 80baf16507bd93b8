//! The objects that a C program holds. A handle is a number that is never used twice, so one that
//! is stale, made up or of another type is always noticed.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::{Arc, Mutex};

use super::c_string;
use crate::kinds::{Allocation, Kind, MirrorState, Owner, Result, Segment, refuse};
use crate::lock;
use crate::spaces::Space;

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

/// An object, and the kind that it was made from.
pub(super) struct OfKind<T> {
    pub object: Arc<T>,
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
                refuse!(
                    Argument,
                    "the {noun} is SHMEMX_{}_INVALID",
                    noun.to_uppercase()
                )
            }
            None if (1..self.owner).contains(&(number >> SERIAL_BITS)) => refuse!(
                Argument,
                "{noun} {number:#x} has another owner: an earlier initialization of the library"
            ),
            None => refuse!(
                Argument,
                "{noun} {number:#x} has been destroyed, or was never made"
            ),
        }
    }
}

impl<T> Table<OfKind<T>> {
    pub fn count_of(&self, kind: Handle) -> usize {
        self.entries
            .values()
            .filter(|entry| entry.kind == kind)
            .count()
    }
}

/// Fields are dropped in order: kinds go last.
pub(super) struct Handles {
    pub spaces: Table<OfKind<Space>>,
    pub mirrors: Table<OfKind<Mutex<MirrorState>>>,
    pub segments: Table<OfKind<Segment>>,
    pub kinds: Table<KindEntry>,
    pub owner: usize,
    issued: usize,
}

static HANDLES: Mutex<Option<Handles>> = Mutex::new(None);

impl Handles {
    /// Runs `work` under a lock, so it should not wait for a device or a PE.
    pub fn with<T>(work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        match &mut *lock(&HANDLES) {
            Some(handles) => work(handles),
            none => work(none.insert(Self::new(Owner::current()?.number as usize))),
        }
    }

    fn new(owner: usize) -> Self {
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

    pub fn add<T>(table: fn(&mut Self) -> &mut Table<T>, entry: T) -> Result<Handle> {
        Self::with(|handles| {
            handles.issued += 1;
            let handle = Handle(handles.owner << SERIAL_BITS | handles.issued);
            table(handles).entries.insert(handle, entry);
            Ok(handle)
        })
    }

    pub fn kind(handle: Handle) -> Result<Kind> {
        Self::with(|handles| Ok(handles.kinds.get(handle)?.kind.clone()))
    }
}

/// At finalization. What a space still needs lives on in that space.
pub(crate) fn destroy_all() {
    let handles = lock(&HANDLES).take();
    drop(handles);
}
