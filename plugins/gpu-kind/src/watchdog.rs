//! Tells the user when an operation does not get through a device.
//!
//! No driver promises that a stream passes the program's kernels, and one of those may be waiting
//! for the very operation. A long kernel looks the same, so the job goes on.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use oxshmem_framework::transport::spawn_without_signals;
use oxshmem_framework::{Host, Result};

const SECONDS: u32 = 10;

/// Counts the beginnings and ends of one queue's driver calls, so it is odd during one.
#[derive(Default)]
pub struct Calls(AtomicU64);

impl Calls {
    /// One thread at a time calls it.
    pub fn during<T>(&self, call: impl FnOnce() -> T) -> T {
        let before = self.0.load(Relaxed);
        self.0.store(before + 1, Relaxed);
        let outcome = call();
        self.0.store(before + 2, Relaxed);
        outcome
    }
}

/// One device's. Its thread ends after one warning, or when this is dropped.
pub struct Watchdog(Option<(Sender<Weak<Calls>>, JoinHandle<()>)>);

impl Watchdog {
    pub fn start(host: Arc<dyn Host>, ordinal: u32, more_queues: Option<&str>) -> Result<Self> {
        let mut warning = format!(
            "an operation has waited {SECONDS} s for GPU {ordinal} of PE {}, and the job will hang if \
             a kernel there is waiting for it. Leave room on the GPU for one more kernel",
            host.job()?.pe
        );
        if let Some(remedy) = more_queues {
            warning += &format!(", and a hardware queue that no waiting kernel holds up: {remedy}");
        }
        let (sender, queues) = mpsc::channel();
        let thread = spawn_without_signals("oxshmem-gpu", None, move || {
            if finds_a_stall(&queues) {
                let _ = host.log(0, &warning);
            }
        })?;
        Ok(Self(Some((sender, thread))))
    }

    /// The count for a new queue.
    pub fn watch(&self) -> Arc<Calls> {
        let calls = Arc::default();
        if let Some((sender, _)) = &self.0 {
            // After the warning nobody listens.
            let _ = sender.send(Arc::downgrade(&calls));
        }
        calls
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

/// It counts its own wake-ups, so that the time for which a process was stopped is no stall.
fn finds_a_stall(queues: &Receiver<Weak<Calls>>) -> bool {
    let mut watched: Vec<(Weak<Calls>, u64, u32)> = Vec::new();
    loop {
        match queues.recv_timeout(Duration::from_secs(1)) {
            Ok(calls) => watched.push((calls, 0, 0)),
            Err(RecvTimeoutError::Disconnected) => return false,
            Err(RecvTimeoutError::Timeout) => {
                watched.retain(|(calls, ..)| calls.strong_count() > 0);
                for (calls, seen, seconds) in &mut watched {
                    let count = calls.upgrade().map_or(0, |calls| calls.0.load(Relaxed));
                    let is_same_call = std::mem::replace(seen, count) == count && count % 2 == 1;
                    *seconds = if is_same_call { *seconds + 1 } else { 0 };
                    if *seconds == SECONDS {
                        return true;
                    }
                }
            }
        }
    }
}
