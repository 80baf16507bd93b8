//! The thread that moves a communicator's messages while the program does something else.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use oxshmem_framework::transport::without_signals;

use super::Communicator;
use crate::base::{Error, Result, lock};

const NAPS: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(1)];
/// It naps so often with nothing to do before it has to be woken, which would slow each short message.
const IDLE_NAPS: u32 = 100;

#[derive(Default)]
pub(super) struct Background {
    thread: Mutex<Option<JoinHandle<()>>>,
    is_parked: AtomicBool,
    /// The program's threads that are moving the messages themselves.
    waiters: AtomicU32,
}

pub(super) struct Relief<'a>(&'a Background);

impl Drop for Relief<'_> {
    fn drop(&mut self) {
        self.0.waiters.fetch_sub(1, SeqCst);
    }
}

impl Background {
    pub fn relieve(&self) -> Relief<'_> {
        self.waiters.fetch_add(1, SeqCst);
        Relief(self)
    }

    /// The communicator has ended.
    pub fn stop(&self) {
        if let Some(thread) = lock(&self.thread).take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl Communicator {
    /// Has the requests so far complete without a further call. The job has to allow threads.
    pub fn go_on_in_background(self: &Arc<Self>) -> Result<()> {
        let mut thread = lock(&self.background.thread);
        if self.end.get().is_some() || lock(&self.messages).is_idle() {
            return Ok(());
        }
        match &*thread {
            Some(thread) if self.background.is_parked.swap(false, SeqCst) => {
                thread.thread().unpark()
            }
            Some(_) => {}
            None => {
                let (this, builder) = (
                    self.clone(),
                    thread::Builder::new().name("oxshmem-comm".into()),
                );
                let spawned = without_signals(|| builder.spawn(move || this.serve()));
                let failed = |cause| Error::failed(format_args!("cannot start a thread: {cause}"));
                *thread = Some(
                    spawned
                        .map_err(failed)
                        .inspect_err(|error| self.fail(error))?,
                );
            }
        }
        Ok(())
    }

    fn serve(&self) {
        let (mut nap, mut idle_naps) = (NAPS[1], 0);
        while self.end.get().is_none() {
            if self.background.waiters.load(SeqCst) == 0 {
                let mut messages = lock(&self.messages);
                idle_naps = if messages.is_idle() { idle_naps + 1 } else { 0 };
                if idle_naps > IDLE_NAPS {
                    self.background.is_parked.store(true, SeqCst);
                    drop(messages);
                    thread::park();
                    idle_naps = 0;
                    continue;
                }
                match messages.progress(self) {
                    Ok(true) => {
                        nap = NAPS[0];
                        continue;
                    }
                    Ok(false) => {}
                    Err(error) => return self.fail(&error),
                }
            }
            thread::park_timeout(nap);
            nap = NAPS[1].min(nap * 2);
        }
    }
}
