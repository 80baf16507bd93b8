//! Tells a sanitizer in the program what it cannot see in code that was built without it.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::{mem, ptr};

unsafe extern "C" {
    fn dlsym(scope: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn dlerror() -> *mut c_char;
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

/// A function of the program, which is of type `F` if it is there.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the null scope is the whole program, and the caller knows the type.
    unsafe {
        let address = dlsym(ptr::null_mut(), name.as_ptr());
        dlerror();
        (!address.is_null()).then(|| mem::transmute_copy(&address))
    }
}

/// Runs another library's code, whose leaks are neither ours nor the program's to mend.
#[inline]
pub fn excusing_leaks<T>(work: impl FnOnce() -> T) -> T {
    static SWITCHES: LazyLock<Option<[extern "C" fn(); 2]>> =
        // SAFETY: both take and return nothing.
        LazyLock::new(|| unsafe {
            Some([function(c"__lsan_disable")?, function(c"__lsan_enable")?])
        });
    let switches = *SWITCHES;
    switches.inspect(|[disable, _]| disable());
    let result = work();
    switches.inspect(|[_, enable]| enable());
    result
}

/// The C library's own `pthread_create`, if LeakSanitizer is in the program. A thread that it knew of
/// would draw a warning in every forked child, where the thread is gone.
pub fn unwatched_pthread_create() -> Option<*mut c_void> {
    const NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);
    // SAFETY: the first is only looked for, and the second is only looked up.
    unsafe {
        function::<*mut c_void>(c"__lsan_disable")?;
        Some(dlsym(NEXT, c"pthread_create".as_ptr())).filter(|it| !it.is_null())
    }
}

/// Keeps `value` until the process ends, where LeakSanitizer does not take it for lost.
pub fn keep<T>(value: T) -> &'static T {
    static KEPT: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let value = &*Box::leak(Box::new(value));
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    kept.push(ptr::from_ref(value).expose_provenance());
    value
}

/// It sees our calls of `malloc` and `memcpy`, but not the atomics and locks that order them.
pub struct ThreadSanitizer {
    begin_ignoring: extern "C" fn(),
    end_ignoring: extern "C" fn(),
    release: extern "C" fn(&Self),
    acquire: extern "C" fn(&Self),
}

thread_local!(static IGNORING: Cell<u32> = const { Cell::new(0) });

impl ThreadSanitizer {
    /// `None` unless the program was built with it.
    pub fn get() -> Option<&'static Self> {
        static FOUND: OnceLock<Option<ThreadSanitizer>> = OnceLock::new();
        FOUND.get_or_init(Self::find).as_ref()
    }

    fn find() -> Option<Self> {
        /// It ends a process whose last thread is ignored, and a PE may exit from within a call.
        extern "C" fn at_exit() {
            while let (Some(sanitizer), 1..) = (ThreadSanitizer::get(), IGNORING.get()) {
                sanitizer.heed();
            }
        }
        // SAFETY: these are the types of its interface, in which any address may stand for a lock.
        let found = unsafe {
            Self {
                begin_ignoring: function(c"__tsan_ignore_thread_begin")?,
                end_ignoring: function(c"__tsan_ignore_thread_end")?,
                release: function(c"__tsan_release")?,
                acquire: function(c"__tsan_acquire")?,
            }
        };
        atexit(at_exit);
        Some(found)
    }

    /// Has it pass over this thread's accesses, until as many calls of [`heed`](Self::heed).
    pub fn ignore(&self) {
        IGNORING.set(IGNORING.get() + 1);
        (self.begin_ignoring)();
    }

    /// Ends one [`ignore`](Self::ignore).
    pub fn heed(&self) {
        if let Some(depth) = IGNORING.get().checked_sub(1) {
            IGNORING.set(depth);
            (self.end_ignoring)();
        }
    }

    /// What this thread has done comes before what any does after a later `acquire`.
    pub fn release(&self) {
        (self.release)(self);
    }

    /// See [`release`](Self::release).
    pub fn acquire(&self) {
        (self.acquire)(self);
    }
}

/// While it lives, ThreadSanitizer passes over this thread's accesses.
#[must_use]
pub struct Ignored(PhantomData<*const ()>);

impl Ignored {
    /// The library's own threads begin with this.
    pub fn begin() -> Self {
        ThreadSanitizer::get().inspect(|it| it.ignore());
        Self(PhantomData)
    }
}

impl Drop for Ignored {
    fn drop(&mut self) {
        ThreadSanitizer::get().inspect(|it| it.heed());
    }
}
