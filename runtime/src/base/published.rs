//! Values that threads use without holding a lock or a count.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

/// The promise that nobody is using what is about to be destroyed. The standard asks that of a C
/// program, and Rust's borrows give it.
#[derive(Clone, Copy)]
pub struct Unused(());

impl Unused {
    /// # Safety
    /// No thread uses the object that this is given to destroy, or anything that it owns.
    pub unsafe fn vouch() -> Self {
        Self(())
    }
}

/// One value, or none.
pub(crate) struct Published<T>(AtomicPtr<T>, PhantomData<Arc<T>>);

impl<T> Published<T> {
    pub const fn none() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: it is null or holds a count, which is given up only when it is unused.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// There is none yet.
    pub fn set(&self, value: Arc<T>) {
        self.0.store(Arc::into_raw(value).cast_mut(), Release);
    }

    pub fn take(&self, _: Unused) -> Option<Arc<T>> {
        let old = self.0.swap(ptr::null_mut(), AcqRel);
        // SAFETY: it is the count that `set` gave.
        (!old.is_null()).then(|| unsafe { Arc::from_raw(old) })
    }
}

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        if !self.0.get_mut().is_null() {
            self.take(Unused(()));
        }
    }
}

/// Values that are searched under a lock, and then used without it.
pub(crate) struct PublishedList<T> {
    has_any: AtomicBool,
    list: RwLock<Vec<Arc<T>>>,
}

impl<T> PublishedList<T> {
    pub fn new() -> Self {
        let (has_any, list) = Default::default();
        Self { has_any, list }
    }

    #[inline]
    pub fn find(&self, is_wanted: impl Fn(&T) -> bool) -> Option<&T> {
        let list = self.has_any.load(Acquire).then(|| self.list.read())?;
        let list = list.unwrap_or_else(PoisonError::into_inner);
        let found = list.iter().find(|each| is_wanted(each))?;
        // SAFETY: the list gives up its count only when the value is unused.
        Some(unsafe { &*Arc::as_ptr(found) })
    }

    pub fn add(&self, value: Arc<T>) {
        let mut list = self.list.write().unwrap_or_else(PoisonError::into_inner);
        list.push(value);
        self.has_any.store(true, Release);
    }

    pub fn take(&self, is_wanted: impl Fn(&T) -> bool, _: Unused) -> Vec<Arc<T>> {
        let mut list = self.list.write().unwrap_or_else(PoisonError::into_inner);
        let taken = list.extract_if(.., |each| is_wanted(each)).collect();
        self.has_any.store(!list.is_empty(), Release);
        taken
    }
}

/// A list that only grows.
pub(crate) struct Chain<T>(OnceLock<Box<(T, Chain<T>)>>);

impl<T> Chain<T> {
    pub fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(self.0.get(), |link| link.1.0.get()).map(|link| &link.0)
    }

    pub fn push(&self, value: T) {
        let (mut end, mut new) = (self, Box::new((value, Self::new())));
        while let Err(refused) = end.0.set(new) {
            (end, new) = (&end.0.wait().1, refused);
        }
    }
}
