//! A host for PEs that all live in this process.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Finding, Kit, ensure};
use crate::{Error, ErrorKind, Framework, Host, Job, Result, Spml};

pub const PES: u32 = 3;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Holds a finding that overrides the result of the check in progress.
#[derive(Clone, Default)]
pub struct Board(Arc<Mutex<Option<Finding>>>);

impl Board {
    pub fn take(&self) -> Option<Finding> {
        lock(&self.0).take()
    }

    pub fn skip(&self, reason: impl ToString) -> Error {
        lock(&self.0).get_or_insert(Finding::Skipped(reason.to_string()));
        Error::declined(reason.to_string())
    }
}

/// What the hosts of one job share.
pub struct Launcher {
    /// PEs below this share a node, and each of the rest has its own.
    pub first_node: u32,
    threads: bool,
    published: Mutex<BTreeMap<String, Vec<u8>>>,
    is_started: AtomicBool,
    board: Board,
}

impl Launcher {
    pub fn new<F: ?Sized>(kit: &Kit<F>, first_node: u32, threads: bool) -> Arc<Self> {
        Arc::new(Self {
            first_node,
            threads,
            published: Mutex::default(),
            is_started: AtomicBool::new(false),
            board: kit.board.clone(),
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
            ErrorKind::Declined => self.board.skip(error),
            _ => error,
        })
    }

    pub fn end_start_up(&self) {
        self.is_started.store(true, SeqCst);
    }

    pub fn node_of(&self, pe: u32) -> u32 {
        (pe + 1).saturating_sub(self.first_node)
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
        let first_node = self.launcher.first_node;
        Ok(Job {
            pe: self.pe,
            n_pes: PES,
            node_pes: if self.pe < first_node { first_node } else { 1 },
            node_rank: if self.pe < first_node { self.pe } else { 0 },
            threads: self.launcher.threads,
            oversubscribed: std::thread::available_parallelism()?.get() < PES as usize,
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
            (0..PES).filter(|&pe| node_of(pe) == node_of(self.pe)),
        ))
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
        *lock(&self.launcher.board.0) = Some(Finding::Failed(ending));
        Err(Error::failed(message))
    }
}
