//! Finds out from `/proc` whether this process can do anything more by itself.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Mutex;

use crate::base::lock;
use crate::job::exit;

pub(super) type Tid = i32;

/// As `/proc` numbers it, which may belong to another PID namespace than this process.
pub(super) fn own() -> Tid {
    fn find() -> Tid {
        let link = fs::read_link("/proc/thread-self").ok();
        let listed = link.and_then(|link| link.file_name()?.to_str()?.parse().ok());
        listed.unwrap_or_else(|| rustix::thread::gettid().as_raw_pid())
    }
    thread_local!(static OWN: Tid = find());
    OWN.with(|&tid| tid)
}

/// The number that the process itself knows a thread by.
fn inner_number(tid: Tid) -> Option<Tid> {
    let status = read(tid, "status")?;
    let numbers = status.lines().find(|line| line.starts_with("NSpid:"))?;
    numbers.split_whitespace().next_back()?.parse().ok()
}

fn all() -> Option<BTreeSet<Tid>> {
    let tasks = fs::read_dir("/proc/self/task").ok()?;
    tasks
        .map(|task| task.ok()?.file_name().to_str()?.parse().ok())
        .filter(|&tid| {
            tid.is_none() || tid.and_then(inner_number).or(tid) != exit::watcher_thread()
        })
        .collect()
}

fn read(tid: Tid, file: &str) -> Option<String> {
    fs::read_to_string(format!("/proc/self/task/{tid}/{file}")).ok()
}

/// Tells the program's threads from those of the launcher's library, the components and this one.
pub(crate) struct Threads {
    before_start_up: BTreeSet<Tid>,
    ours: Mutex<BTreeSet<Tid>>,
}

impl Threads {
    pub fn before_start_up() -> Self {
        Self {
            before_start_up: all().unwrap_or_default(),
            ours: Mutex::default(),
        }
    }

    /// The threads that start-up made are ours. If the program had several, one of those may have
    /// made a thread meanwhile, which would have its name.
    pub fn after_start_up(&self) {
        let old = &self.before_start_up;
        let names: Vec<_> = old.iter().map(|&tid| read(tid, "comm")).collect();
        let is_ours = |&&tid: &&Tid| old.len() == 1 || !names.contains(&read(tid, "comm"));
        lock(&self.ours).extend(all().unwrap_or_default().difference(old).filter(is_ours));
    }

    pub fn adopt_this_one(&self) {
        lock(&self.ours).insert(own());
    }

    /// `None` if something may be running. Otherwise each thread of the program that is not waiting
    /// in the library is parked, and two equal answers mean that none has run between them.
    pub fn parked(&self, is_waiting: impl Fn(Tid) -> bool) -> Option<Vec<(Tid, String)>> {
        let (all, ours) = (all()?, lock(&self.ours));
        let others = all
            .iter()
            .filter(|&&tid| !ours.contains(&tid) && !is_waiting(tid));
        let parked = others.map(|&tid| {
            let status = read(tid, "status").filter(|_| is_parked(tid, &all) == Some(true))?;
            let switches = status.lines().filter(|line| line.contains("ctxt_switches"));
            Some((tid, switches.collect()))
        });
        parked
            .collect::<Option<_>>()
            .filter(|_| has_gpu_open() == Some(false))
    }
}

/// Whether only another thread of this process can wake it: it is in a futex wait with no timeout,
/// which is private or else a `pthread_join`.
fn is_parked(tid: Tid, all: &BTreeSet<Tid>) -> Option<bool> {
    let call = read(tid, "syscall")?;
    let mut words = call.split_whitespace();
    let number: libc::c_long = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let [_, operation, value, timeout] = [argument()?, argument()?, argument()?, argument()?];
    let operation = operation as i32;
    let waits = matches!(
        operation & libc::FUTEX_CMD_MASK,
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET
    );
    let is_joined = |&tid: &Tid| inner_number(tid).unwrap_or(tid) == value as Tid;
    let is_ours = operation & libc::FUTEX_PRIVATE_FLAG != 0 || all.iter().any(is_joined);
    Some(number == libc::SYS_futex && waits && timeout == 0 && is_ours)
}

/// Then a kernel may be running, and no driver can be asked about all of a process's kernels.
fn has_gpu_open() -> Option<bool> {
    let descriptors = fs::read_dir("/proc/self/fd").ok()?.flatten();
    let mut files = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
    Some(files.any(|file| {
        let devices = ["/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg"];
        devices
            .iter()
            .any(|device| file.to_string_lossy().starts_with(device))
    }))
}
