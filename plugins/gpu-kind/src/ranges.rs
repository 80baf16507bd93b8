//! Sets of address ranges that do not overlap.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::lock;

/// The end of each range, by its start.
pub struct Ranges(Mutex<BTreeMap<usize, usize>>);

impl Ranges {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn add(&self, start: usize, len: usize) {
        lock(&self.0).insert(start, start + len);
    }

    pub fn remove(&self, start: usize) {
        lock(&self.0).remove(&start);
    }

    /// How many bytes from `address` on lie in the same range, if it is in one.
    pub fn rest_from(&self, address: usize) -> Option<usize> {
        let ranges = lock(&self.0);
        let (_, &end) = ranges.range(..=address).next_back()?;
        (address < end).then(|| end - address)
    }
}
