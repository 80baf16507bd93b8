//! Runs a model, and keeps the memory that its PEs share.
//!
//! The protocols lay their atomics over mapped bytes, where loom's cannot live. So a shared word
//! has a twin in loom, found by its address.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::process::Command;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::{env, ptr};

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;
use loom::thread::{self, Thread, ThreadId};

#[derive(Default)]
struct Memory {
    atomics: BTreeMap<usize, Rc<AtomicU64>>,
    payloads: BTreeMap<usize, Rc<UnsafeCell<u8>>>,
    /// The last value stored in each atomic, which a load need not see.
    newest: BTreeMap<usize, u64>,
    /// Each PE's last load: where, and what it saw.
    loads: std::collections::HashMap<ThreadId, (usize, u64)>,
    sleepers: Vec<(usize, Thread)>,
}

// loom runs all of a model's threads on one of the system's.
thread_local!(static MEMORY: RefCell<Memory> = RefCell::default());

/// Explores every execution of `pes` PEs in which they are preempted at most `preemptions` times.
/// `LOOM_MAX_PREEMPTIONS` overrides that. `prepare` shares memory, and returns what each PE runs.
pub fn explore<F: Fn(usize) + 'static>(
    pes: usize,
    preemptions: usize,
    prepare: impl Fn(usize) -> F + Send + Sync + 'static,
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        let run = Rc::new(prepare(pes));
        let start = |pe| {
            let run = Rc::clone(&run);
            thread::spawn(move || run(pe))
        };
        let others = Vec::from_iter((1..pes).map(start));
        run(0);
        others.into_iter().for_each(|pe| pe.join().unwrap());
        MEMORY.take();
    });
}

/// Asserts that `model` finds a data race, a deadlock or a wrong outcome. It runs in a process of its own, since
/// loom may abort while it unwinds from one.
pub fn assert_fails(name: &str, model: fn()) {
    const INSIDE: &str = "OXSHMEM_MODEL_MUST_FAIL";
    if env::var_os(INSIDE).is_some() {
        return model();
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([name, "--nocapture"]).env(INSIDE, "1");
    let said = child.env("RUST_BACKTRACE", "0").output().unwrap().stderr;
    let said = String::from_utf8_lossy(&said);
    let findings = ["Causality violation", "deadlock", "wrong payload"];
    assert!(
        findings.iter().any(|finding| said.contains(finding)),
        "the model did not notice {name}:\n{said}"
    );
}

/// Makes an atomic that is zero visible to the checker.
pub fn share_atomic<T>(word: &T) {
    let address = ptr::from_ref(word).addr();
    let twin = Rc::new(AtomicU64::new(0));
    MEMORY.with_borrow_mut(|memory| {
        memory.newest.insert(address, 0);
        memory.atomics.insert(address, twin);
    });
}

/// The same for plain memory, of which the first byte stands for all.
pub fn share_payload(start: *const u8) {
    let twin = Rc::new(UnsafeCell::new(0));
    MEMORY.with_borrow_mut(|memory| memory.payloads.insert(start.addr(), twin));
}

pub fn is_payload(start: *const u8) -> bool {
    MEMORY.with_borrow(|memory| memory.payloads.contains_key(&start.addr()))
}

fn payload(start: *const u8) -> Rc<UnsafeCell<u8>> {
    MEMORY.with_borrow(|memory| Rc::clone(&memory.payloads[&start.addr()]))
}

pub fn write(start: *const u8, value: u8) {
    // SAFETY: loom fails the model unless this access is exclusive.
    payload(start).with_mut(|byte| unsafe { *byte = value });
}

pub fn read(start: *const u8) -> u8 {
    // SAFETY: loom fails the model if a write races with this.
    payload(start).with(|byte| unsafe { *byte })
}

fn atomic(address: usize) -> Option<Rc<AtomicU64>> {
    MEMORY.with_borrow(|memory| memory.atomics.get(&address).cloned())
}

/// `None` if the atomic is not shared.
pub fn load(address: usize, order: Ordering) -> Option<u64> {
    let seen = atomic(address)?.load(order);
    let pe = thread::current().id();
    MEMORY.with_borrow_mut(|memory| memory.loads.insert(pe, (address, seen)));
    Some(seen)
}

/// Changes a shared atomic. `change` gives the value that it left there, and its own result.
pub fn update<T>(address: usize, change: impl FnOnce(&AtomicU64) -> (u64, T)) -> Option<T> {
    let (newest, result) = change(&*atomic(address)?);
    let woken: Vec<_> = MEMORY.with_borrow_mut(|memory| {
        memory.newest.insert(address, newest);
        let sleepers = memory.sleepers.extract_if(.., |each| each.0 == address);
        sleepers.collect()
    });
    woken.iter().for_each(|(_, sleeper)| sleeper.unpark());
    Some(result)
}

/// Stands for polling: blocks until this PE's last load could see something else. A wait that
/// nobody ends is thus a deadlock, which loom reports.
pub fn pause() {
    let pe = thread::current();
    let is_current = MEMORY.with_borrow_mut(|memory| {
        let (address, seen) = memory.loads[&pe.id()];
        let is_current = memory.newest[&address] == seen;
        memory.sleepers.extend(is_current.then_some((address, pe)));
        is_current
    });
    if is_current {
        thread::park();
    } else {
        thread::yield_now();
    }
}
