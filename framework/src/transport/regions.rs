//! The symmetric memory that a transport has registered.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use crate::{Kept, SpanMut};

/// Each region's memory, and the library's handle `T` of it.
pub struct Regions<T>(RwLock<BTreeMap<u32, (Kept<SpanMut<'static>>, T)>>);

impl<T> Default for Regions<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T> Regions<T> {
    /// `memory` is used until the region is removed.
    pub fn insert(&self, region: u32, memory: Kept<SpanMut<'static>>, handle: T) {
        let mut regions = self.0.write().unwrap_or_else(PoisonError::into_inner);
        regions.insert(region, (memory, handle));
    }

    /// Gives back what was inserted under that number or, with `None`, under any.
    pub fn remove(&self, region: Option<u32>) -> Option<(Kept<SpanMut<'static>>, T)> {
        let mut regions = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let region = region.or(regions.keys().next().copied())?;
        regions.remove(&region)
    }

    /// Visits the `len` bytes at `address`, if one region holds them all.
    pub fn find<R>(
        &self,
        address: usize,
        len: usize,
        mut visit: impl FnMut(SpanMut, &T) -> R,
    ) -> Option<R> {
        let regions = self.0.read().unwrap_or_else(PoisonError::into_inner);
        regions.values().find_map(|(memory, handle)| {
            let start = address.checked_sub(memory.as_ptr().addr())?;
            let end = start.checked_add(len).filter(|&end| end <= memory.len())?;
            Some(visit(memory.part(start..end), handle))
        })
    }
}
