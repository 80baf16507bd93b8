//! A host for PEs that all live in this process.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::{Finding, Kit};
use crate::error::ensure;
use crate::{Error, ErrorKind, Framework, Host, Job, Result, Spml};

pub const PES: u32 = 3;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the hosts of one job share.
pub struct Launcher {
    /// By PE.
    nodes: Vec<u32>,
    threads: bool,
    published: Mutex<BTreeMap<String, Vec<u8>>>,
    is_started: AtomicBool,
    pub timeout: Duration,
    finding: Arc<Mutex<Option<Finding>>>,
}

impl Launcher {
    /// PEs below `first_node` share a node, and each of the rest has its own.
    pub fn new<F: ?Sized>(kit: &Kit<F>, first_node: u32, threads: bool) -> Arc<Self> {
        let nodes = (0..PES).map(|pe| (pe + 1).saturating_sub(first_node));
        Self::on_nodes(kit, nodes.collect(), threads)
    }

    pub fn on_nodes<F: ?Sized>(kit: &Kit<F>, nodes: Vec<u32>, threads: bool) -> Arc<Self> {
        Arc::new(Self {
            nodes,
            threads,
            published: Mutex::default(),
            is_started: AtomicBool::new(false),
            timeout: kit.timeout,
            finding: kit.finding.clone(),
        })
    }

    pub fn query<F: Framework + ?Sized>(
        self: &Arc<Self>,
        kit: &Kit<F>,
        pe: u32,
        transport: Option<Arc<dyn Spml>>,
    ) -> Result<Arc<F>> {
        let host = Arc::new(PeHost {
            launcher: self.clone(),
            framework: F::NAME,
            pe,
            transport,
        });
        kit.query(host).map_err(|error| match error.kind() {
            ErrorKind::Declined => self.skip(error),
            _ => error,
        })
    }

    pub fn end_start_up(&self) {
        self.is_started.store(true, SeqCst);
    }

    /// A started instance on each of the first `N` PEs, of a component that runs over no other.
    pub fn start<F: Framework + ?Sized, const N: usize>(
        self: &Arc<Self>,
        kit: &Kit<F>,
        start: fn(&F) -> Result<()>,
    ) -> Result<[Arc<F>; N]> {
        let all = (0..N as u32).map(|pe| self.query(kit, pe, None));
        let all = all.collect::<Result<Vec<_>>>()?;
        all.iter().try_for_each(|component| start(component))?;
        self.end_start_up();
        Ok(std::array::from_fn(|pe| all[pe].clone()))
    }

    /// The error that ends a check which does not apply.
    pub fn skip(&self, reason: impl ToString) -> Error {
        lock(&self.finding).get_or_insert(Finding::Skipped(reason.to_string()));
        Error::declined(reason.to_string())
    }

    /// Skips the check unless the component claims `ability`.
    pub fn needs(&self, is_claimed: bool, ability: &str) -> Result<()> {
        let reason = || self.skip(format_args!("it does not claim {ability}"));
        is_claimed.then_some(()).ok_or_else(reason)
    }

    /// Skips the check if `result` says that an ability is unsupported.
    pub fn optional<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match error.kind() {
            ErrorKind::Unsupported => self.skip(error),
            _ => error,
        })
    }

    /// Polls until `has_happened`, or the time is up.
    pub fn wait(&self, what: &str, mut has_happened: impl FnMut() -> Result<bool>) -> Result<()> {
        let (start, limit) = (Instant::now(), self.timeout);
        loop {
            let is_late = start.elapsed() > limit;
            if has_happened()? {
                return Ok(());
            }
            ensure!(!is_late, "{what} did not arrive in {limit:?}");
            thread::sleep(Duration::from_micros(10));
        }
    }

    pub fn node_of(&self, pe: u32) -> u32 {
        self.nodes[pe as usize]
    }

    pub fn n_pes(&self) -> u32 {
        self.nodes.len() as u32
    }
}

/// What `pe` answers to a request.
pub fn answer(pe: u32, message: &[u8]) -> Vec<u8> {
    message.iter().rev().map(|byte| !byte ^ pe as u8).collect()
}

struct PeHost {
    launcher: Arc<Launcher>,
    framework: &'static str,
    pe: u32,
    transport: Option<Arc<dyn Spml>>,
}

impl Host for PeHost {
    fn job(&self) -> Result<Job> {
        let (node, n_pes) = (self.node_pes()?, self.launcher.n_pes());
        Ok(Job {
            pe: self.pe,
            n_pes,
            node_pes: node.len() as u32,
            node_rank: self.pe - node[0],
            threads: self.launcher.threads,
            oversubscribed: thread::available_parallelism()?.get() < n_pes as usize,
        })
    }

    fn log(&self, level: u32, text: &str) -> Result<()> {
        if level == 0 {
            eprintln!("PE {}: {}: {text}", self.pe, self.framework);
        }
        Ok(())
    }

    fn publish(&self, key: &str, value: &[u8]) -> Result<()> {
        let is_late = self.launcher.is_started.load(SeqCst);
        ensure!(!is_late, "{key:?} is published after start-up");
        let is_plain = key.bytes().all(|byte| byte.is_ascii_lowercase());
        ensure!(is_plain, "the key {key:?} is not of lower-case letters");
        ensure!(value.len() <= 64 << 10, "{key:?} is larger than 64 KiB");
        let place = format!("{}.{}.{key}", self.framework, self.pe);
        lock(&self.launcher.published).insert(place, value.to_vec());
        Ok(())
    }

    fn lookup(&self, pe: u32, key: &str) -> Result<Vec<u8>> {
        let is_started = self.launcher.is_started.load(SeqCst);
        ensure!(is_started, "{key:?} is looked up during start-up");
        let place = format!("{}.{pe}.{key}", self.framework);
        let value = lock(&self.launcher.published).get(&place).cloned();
        value.ok_or_else(|| Error::failed(format_args!("PE {pe} did not publish {key:?}")))
    }

    fn host_name(&self, pe: u32) -> Result<String> {
        Ok(format!("node{}", self.launcher.node_of(pe)))
    }

    fn node_pes(&self) -> Result<Vec<u32>> {
        let node_of = |pe| self.launcher.node_of(pe);
        Ok(Vec::from_iter(
            (0..self.launcher.n_pes()).filter(|&pe| node_of(pe) == node_of(self.pe)),
        ))
    }

    fn is_named(&self) -> Result<bool> {
        Ok(true)
    }

    fn interfaces(&self) -> Result<Vec<String>> {
        Ok(vec!["lo".into()])
    }

    fn transport(&self) -> Result<Option<Arc<dyn Spml>>> {
        Ok(self.transport.clone())
    }

    fn serve(&self, message: &[u8]) -> Result<Vec<u8>> {
        Ok(answer(self.pe, message))
    }

    fn end_job(&self, message: &str) -> Result<()> {
        let ending = format!("PE {} ended the job: {message}", self.pe);
        *lock(&self.launcher.finding) = Some(Finding::Failed(ending));
        Err(Error::failed(message))
    }
}
