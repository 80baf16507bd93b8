//! Compiles and loads `kernel.cpp`, and hands its memory accesses to the checker.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::{fs, ptr};

use libloading::Library;
use loom::sync::atomic::AtomicU64;

use crate::checker;

#[repr(C)]
struct Checker {
    load: extern "C" fn(usize, bool) -> u64,
    store: extern "C" fn(usize, u64),
    add: extern "C" fn(usize, u64) -> u64,
    compare_swap: extern "C" fn(usize, u64, u64) -> u64,
    fence: extern "C" fn(),
    pause: extern "C" fn(),
    touch: extern "C" fn(*const u8, bool),
}

const CHECKER: Checker = Checker {
    load,
    store,
    add,
    compare_swap,
    fence,
    pause,
    touch,
};

extern "C" fn load(word: usize, acquires: bool) -> u64 {
    checker::load(word, if acquires { Acquire } else { Relaxed }).unwrap()
}

extern "C" fn store(word: usize, value: u64) {
    checker::update(word, |twin| (value, twin.store(value, Relaxed))).unwrap();
}

extern "C" fn add(word: usize, value: u64) -> u64 {
    let add = |twin: &AtomicU64| {
        let old = twin.fetch_add(value, Relaxed);
        (old + value, old)
    };
    checker::update(word, add).unwrap()
}

extern "C" fn compare_swap(word: usize, expected: u64, value: u64) -> u64 {
    let swap = |twin: &AtomicU64| match twin.compare_exchange(expected, value, Relaxed, Relaxed) {
        Ok(old) => (value, old),
        Err(old) => (old, old),
    };
    checker::update(word, swap).unwrap()
}

/// No stronger than any fence of the headers'.
extern "C" fn fence() {
    loom::sync::atomic::fence(AcqRel);
}

extern "C" fn pause() {
    checker::pause();
}

extern "C" fn touch(bytes: *const u8, writes: bool) {
    match writes {
        _ if !checker::is_payload(bytes) => {}
        true => checker::write(bytes, 0),
        false => _ = checker::read(bytes),
    }
}

/// It takes the queue's address, an offset at the target, and one more word.
type Call = unsafe extern "C" fn(usize, u64, u64) -> u64;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Kernel {
    put: Call,
    put_from: Call,
    get: Call,
    get_together: Call,
    fence: Call,
    quiet: Call,
}

impl Kernel {
    /// `header` is a version of `queue.h`.
    pub fn compile(header: &str) -> Self {
        let (scratch, root) = (tempfile::tempdir().unwrap(), env!("CARGO_MANIFEST_DIR"));
        fs::write(scratch.path().join("version_of_queue.h"), header).unwrap();
        let library = scratch.path().join("kernel.so");
        let status = Command::new("c++")
            .current_dir(root)
            .args(["-shared", "-fPIC", "-fvisibility=hidden"])
            .args(["-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas"])
            .args([
                "-I../programs/support",
                "-I../../runtime/include/oxshmem/gpu",
            ])
            .args([Path::new("-I"), scratch.path(), Path::new("-o"), &library])
            .arg("src/queue/kernel.cpp")
            .status();
        assert!(status.expect("a C++ compiler").success());
        // SAFETY: that is the function's type, and the library is never closed.
        unsafe {
            let library = Box::leak(Box::new(Library::new(library).unwrap()));
            let attach = library.get::<extern "C" fn(Checker) -> Self>("attach");
            attach.unwrap()(CHECKER)
        }
    }

    /// The queue at `queue` outlives the thread.
    pub fn thread(self, queue: usize) -> Thread {
        Thread(self, queue)
    }
}

/// One thread of a kernel. Its transfers are of one byte.
#[derive(Clone, Copy)]
pub struct Thread(Kernel, usize);

impl Thread {
    fn call(self, call: Call, offset: usize, word: u64) -> u64 {
        // SAFETY: the queue is alive, and so is any buffer, which is done with on return.
        unsafe { call(self.1, offset as u64, word) }
    }

    pub fn put(self, offset: usize, byte: u8) {
        self.call(self.0.put, offset, byte.into());
    }

    /// A blocking put that gives the proxy the buffer's address.
    pub fn put_from(self, offset: usize, buffer: &u8) {
        let address = ptr::from_ref(buffer).expose_provenance();
        self.call(self.0.put_from, offset, address as u64);
    }

    pub fn get(self, offset: usize) -> u8 {
        self.call(self.0.get, offset, 0) as u8
    }

    /// The first byte of a get that takes two tickets.
    pub fn get_together(self, offset: usize) -> u8 {
        self.call(self.0.get_together, offset, 0) as u8
    }

    pub fn fence(self) {
        self.call(self.0.fence, 0, 0);
    }

    pub fn quiet(self) {
        self.call(self.0.quiet, 0, 0);
    }
}
