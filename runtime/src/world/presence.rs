//! How a waiting PE finds out that the one it needs is finalizing, or has gone.
//!
//! Finalization has a barrier of its own. In a team's, it would pass for the collective that the
//! other PEs are in.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use std::{fs, process};

use oxshmem_bootstrap::Notices;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, test_kill_process};

use crate::base::{Pes, Result, bail};
use crate::coll::{Common, Group};
use crate::job::exit::{self, Attachment};
use crate::job::{Job, PeRecord, ThreadLevel};
use crate::memory::control::{FINAL_PROGRESS, FINAL_SYNC};
use crate::memory::fast;
use crate::rma::{Context, CtxHandle};
use crate::wait::{self, Futex, Stall, StallHook};

/// Between two looks at a PE of another node, or for a PE's process. It doubles from the first to the second.
const INTERVALS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];
/// In a PE's progress, which otherwise counts the barriers of finalization that it has entered.
const HAS_EXITED: u32 = 1 << 31;

pub(crate) struct Presence(Arc<Common>);

impl Presence {
    /// From now on the node's other PEs can find out if this one dies, and it hears of the job's end.
    pub(super) fn show(collectives: &Arc<Common>) -> Result<Arc<Self>> {
        let presence = Arc::new(Self(collectives.clone()));
        let (job, waits, leaving) = (presence.job(), &presence.context().waits, presence.clone());
        // A joined job's hub may leave before the others.
        if job.launcher.link.is_foreign() || job.launcher.link.joined_after().is_some() {
            let namespace = fs::metadata("/proc/thread-self/ns/pid").map_or(0, |file| file.ino());
            presence.own().process.store(process::id() as i32, Relaxed);
            presence.own().namespace.store(namespace, Release);
        }
        waits.add_hook(&presence);
        let attachment = Attachment {
            n_pes: job.n_pes,
            node: job.node.clone(),
            records: waits.records.clone(),
            transport: job.components.transport().spml.clone(),
            leave: Box::new(move || leaving.leave_unfinalized()),
        };
        exit::attach(job.launcher.link, attachment).map(|()| presence.clone())
    }

    fn context(&self) -> &Context {
        &self.0.context
    }

    fn job(&self) -> &Job {
        &self.context().memory.job
    }

    fn record(&self, pe: u32) -> Option<&PeRecord> {
        Some(&self.context().waits.records[self.job().node.rank_of(pe)?])
    }

    fn own(&self) -> &PeRecord {
        &self.context().waits.records[self.job().node.rank]
    }

    fn has_died(&self, pe: u32) -> bool {
        let namespace = self.own().namespace.load(Relaxed);
        let other = self
            .record(pe)
            .filter(|it| namespace != 0 && it.namespace.load(Acquire) == namespace);
        let process = other.and_then(|other| Pid::from_raw(other.process.load(Relaxed)));
        // It can be read once the process has ended, even if its parent has not yet waited for it.
        process.is_some_and(|process| match pidfd_open(process, PidfdFlags::empty()) {
            Ok(file) => {
                poll(
                    &mut [PollFd::new(&file, PollFlags::IN)],
                    Some(&Timespec::default()),
                ) == Ok(1)
            }
            Err(_) => test_kill_process(process) == Err(Errno::SRCH),
        })
    }

    /// Nothing of this PE's is on its way afterwards, so whoever still waits for it waits in vain.
    fn set_progress(&self, progress: u32) {
        self.own().progress.store(progress, Release);
        wait::wake(&self.own().progress, &self.own().sleepers);
        if self.job().spans_nodes() {
            let far = self.context().memory.field(FINAL_PROGRESS).own();
            far.view::<AtomicU32>().store(progress, Release);
        }
    }

    pub(super) fn complete(&self) -> Result<()> {
        CtxHandle::DEFAULT.context()?.quiet()?;
        self.context().quiet()
    }

    /// Completes this PE's operations, and returns once every PE has done so in its last finalization.
    pub fn await_finalization(&self) -> Result<()> {
        let (job, waits) = (self.job(), &self.context().waits);
        self.complete()?;
        let count = self.own().progress.load(Relaxed) + 1;
        self.set_progress(count);
        for (record, &pe) in waits.records.iter().zip(&*job.node.pes) {
            let mut waiter = waits.waiter(Some(pe));
            while let seen = record.progress.load(Acquire)
                && seen & !HAS_EXITED < count
            {
                waiter.pause(Some(Futex::new(&record.progress, seen, &record.sleepers)))?;
            }
        }
        if job.spans_nodes() {
            let sync = self.context().memory.field(FINAL_SYNC).address();
            Group::on_sync_array(&self.0, Pes::first(job.n_pes), job.pe, sync)?.sync()?;
        }
        Ok(())
    }

    fn leave_unfinalized(&self) -> Result<()> {
        // A device's driver may be gone by now.
        if !fast::has_devices() {
            self.complete()?;
        }
        self.set_progress(self.own().progress.load(Relaxed) | HAS_EXITED);
        Ok(())
    }

    /// A PE that will never act, and what it did. With no `awaited`, any other PE could end the wait.
    fn find_absent(
        &self,
        awaited: Option<u32>,
        notices: &Notices,
        looks_far: bool,
    ) -> Result<Option<(u32, &'static str)>> {
        const EXITED: &str = "exited without calling shmem_finalize";
        let (context, job) = (self.context(), self.job());
        let progress = |pe| match self.record(pe) {
            _ if notices.departed.contains(&pe) => Ok(HAS_EXITED),
            Some(record) => Ok(record.progress.load(Acquire)),
            None if looks_far => {
                let (mut bytes, word) = ([0; 4], context.memory.field(FINAL_PROGRESS));
                context
                    .get((&mut bytes[..]).into(), word, pe)
                    .map(|()| u32::from_ne_bytes(bytes))
            }
            None => Ok(0),
        };
        if let Some(pe) = awaited {
            return Ok(match progress(pe)? {
                HAS_EXITED.. => Some((pe, EXITED)),
                count if count > self.own().progress.load(Relaxed) => {
                    Some((pe, "has called shmem_finalize"))
                }
                _ => (looks_far && self.has_died(pe)).then_some((pe, "has died")),
            });
        }
        let may_be_alone = job.thread_level < ThreadLevel::Multiple
            && (job.launcher.link.is_foreign() || notices.departed.len() as u32 + 1 == job.n_pes);
        let others = (1..job.n_pes).map(|step| (job.pe + step) % job.n_pes);
        for pe in others.clone() {
            if !may_be_alone || progress(pe)? < HAS_EXITED {
                return Ok(None);
            }
        }
        Ok(notices
            .departed
            .first()
            .copied()
            .or(others.min())
            .zip(Some(EXITED)))
    }
}

impl StallHook for Presence {
    fn begin(self: Arc<Self>, awaited: Option<u32>) -> Option<Stall> {
        let (mut absent, mut last_far_look, mut interval) = (None, Instant::now(), INTERVALS[0]);
        Some(Box::new(move |notices| {
            // The wait's condition has had one more test.
            if let Some((pe, what)) = absent {
                bail!("waiting for PE {pe}, which {what}");
            }
            let looks_far = last_far_look.elapsed() >= interval;
            if looks_far {
                (last_far_look, interval) = (Instant::now(), INTERVALS[1].min(interval * 2));
            }
            absent = self.find_absent(awaited, notices, looks_far)?;
            Ok(())
        }))
    }
}
