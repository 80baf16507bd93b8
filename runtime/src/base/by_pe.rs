//! A value for each PE that has been contacted.

use std::sync::OnceLock;

/// Most PEs never are, so the places come into being a page at a time.
const PAGE_PES: usize = 64;

type Page<T> = Box<[OnceLock<Box<T>>; PAGE_PES]>;

pub(crate) struct ByPe<T>(Box<[OnceLock<Page<T>>]>);

impl<T> ByPe<T> {
    pub fn new(n_pes: u32) -> Self {
        let pages = (n_pes as usize).div_ceil(PAGE_PES);
        Self((0..pages).map(|_| OnceLock::new()).collect())
    }

    #[inline(always)]
    pub fn get(&self, pe: u32) -> Option<&T> {
        let page = self.0.get(pe as usize / PAGE_PES)?.get()?;
        page[pe as usize % PAGE_PES].get().map(|value| &**value)
    }

    /// Returns the first value that `pe` was given.
    pub fn set(&self, pe: u32, value: T) -> &T {
        let new_page = || Box::new([const { OnceLock::new() }; PAGE_PES]);
        let page = self.0[pe as usize / PAGE_PES].get_or_init(new_page);
        page[pe as usize % PAGE_PES].get_or_init(|| Box::new(value))
    }
}
