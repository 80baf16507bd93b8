//! A PE's workers. They outlast channels, so that making a context makes no connection.

use std::ops::Deref;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use super::{Base, Worker, lock};
use crate::Result;

/// Each channel has a worker of its own until the pool is full; then they share.
pub struct Pool<W>(Box<[OnceLock<Arc<W>>]>, Mutex<()>);

impl<W: Worker> Pool<W> {
    /// Room for `most`, or else one: a single thread would gain nothing, and have to poll them all.
    pub fn new(base: &Base, most: usize) -> Arc<Self> {
        let workers = (0..if base.job.threads { most } else { 1 }).map(|_| OnceLock::new());
        Arc::new(Self(workers.collect(), Mutex::default()))
    }

    /// Those made so far, in order.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<W>> {
        self.0.iter().map_while(OnceLock::get)
    }

    /// The worker for a new channel. `make` is given a new one's number.
    pub fn assign(&self, make: impl FnOnce(usize) -> Result<W>) -> Result<Assigned<W>> {
        let (_alone, count) = (lock(&self.1), self.iter().count());
        let load = |worker: &W| worker.driver().channels.load(Relaxed);
        let worker = match self.iter().min_by_key(|worker| load(worker)) {
            Some(worker) if load(worker) == 0 || count == self.0.len() => worker,
            _ => make(count).map(|new| self.0[count].get_or_init(|| Arc::new(new)))?,
        };
        let driver = worker.driver();
        driver.base.channels.fetch_add(1, SeqCst);
        driver.channels.fetch_add(1, Relaxed);
        if self.iter().count() > count {
            driver.base.wake();
        }
        Ok(Assigned(worker.clone()))
    }
}

/// A channel's worker. The channel counts as open while this lasts.
pub struct Assigned<W: Worker>(Arc<W>);

impl<W: Worker> Deref for Assigned<W> {
    type Target = W;

    fn deref(&self) -> &W {
        &self.0
    }
}

impl<W: Worker> Drop for Assigned<W> {
    fn drop(&mut self) {
        self.driver().channels.fetch_sub(1, Relaxed);
        self.driver().base.channels.fetch_sub(1, SeqCst);
    }
}
