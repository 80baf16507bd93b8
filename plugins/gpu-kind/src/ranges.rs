//! Address ranges that do not overlap, each with a value.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::lock;

/// The end and the value of each range, by its start.
pub struct Ranges<T = ()>(Mutex<BTreeMap<usize, (usize, T)>>);

impl<T: Copy> Ranges<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn add(&self, start: usize, len: usize, value: T) {
        lock(&self.0).insert(start, (start + len, value));
    }

    pub fn remove(&self, start: usize) {
        lock(&self.0).remove(&start);
    }

    /// If `address` is in a range: how many bytes are left of that, and its value.
    pub fn find(&self, address: usize) -> Option<(usize, T)> {
        let ranges = lock(&self.0);
        let (_, &(end, value)) = ranges.range(..=address).next_back()?;
        (address < end).then(|| (end - address, value))
    }

    pub fn rest(&self, address: usize) -> Option<usize> {
        Some(self.find(address)?.0)
    }
}
