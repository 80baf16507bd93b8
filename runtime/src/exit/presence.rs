//! How a waiting PE finds out that the one it needs is finalizing, or has gone.
//!
//! Finalization has a barrier of its own. In a team's, it would pass for the collective that the
//! other PEs are in.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};
use std::{fs, process};

use oxshmem_bootstrap::Notices;
use oxshmem_framework::Result;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::collectives::Group;
use crate::context::CtxHandle;
use crate::failure::{Op, bail};
use crate::memory::control::Layout;
use crate::team::Members;
use crate::transfer::Completion;
use crate::wait::{self, Bell, Waiter};
use crate::world::{ThreadLevel, World};

/// Between two looks at a PE of another node, or for a PE's process. It doubles from the first to the second.
const INTERVALS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];
/// In a PE's progress, which otherwise counts the barriers of finalization that it has entered.
const HAS_EXITED: u32 = 1 << 31;

/// What a PE shows to its node.
#[repr(C)]
pub(super) struct Record {
    progress: AtomicU32,
    pub bell: AtomicU32,
    /// Only the first PE's is used.
    pub verdict: AtomicU64,
    /// The process's number and its namespace, under a launcher that may let a death pass.
    process: AtomicI32,
    namespace: AtomicU64,
}

/// Lets the node's other PEs find out if this one dies.
pub(super) fn show_process(world: &World) {
    let own = record(world, world.node.index);
    let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |file| file.ino());
    own.process.store(process::id() as i32, Relaxed);
    own.namespace.store(namespace, Release);
}

fn has_died(world: &World, pe: u32) -> bool {
    let namespace = record(world, world.node.index).namespace.load(Relaxed);
    let other = world.node.index_of(pe).map(|index| record(world, index));
    let other = other.filter(|it| namespace != 0 && it.namespace.load(Acquire) == namespace);
    let process = other.and_then(|other| Pid::from_raw(other.process.load(Relaxed)));
    process.is_some_and(|process| test_kill_process(process) == Err(Errno::SRCH))
}

pub(super) fn record(world: &World, node_index: usize) -> &Record {
    // SAFETY: the line is zeroed, aligned and large enough, and lives as long as the world.
    unsafe { &*world.boards.spare_line(node_index).cast() }
}

fn own_progress(world: &World) -> &AtomicU32 {
    &record(world, world.node.index).progress
}

/// The copy of this PE's progress that other nodes read.
fn far_progress(world: &World) -> *mut u8 {
    world.segments.own(Layout::finalization().1)
}

fn spans_nodes(world: &World) -> bool {
    world.node.pes.len() < world.n_pes as usize
}

/// Nothing of this PE's is on its way afterwards, so whoever still waits for it waits in vain.
fn show(op: Op, progress: u32) {
    let (world, own) = (op.world, own_progress(op.world));
    own.store(progress, Release);
    wait::ring(own, world.boards.own_sleepers());
    if spans_nodes(world) {
        // SAFETY: the word is in the control segment, and only this PE writes it.
        unsafe { AtomicU32::from_ptr(far_progress(world).cast()) }.store(progress, Release);
    }
}

fn complete(op: Op) -> Result<()> {
    op.quiet()?;
    op.on(CtxHandle::collective())?.quiet()
}

/// Completes this PE's operations, and returns once every PE has done so in its last finalization.
pub(crate) fn await_finalization(op: Op) -> Result<()> {
    let world = op.world;
    complete(op)?;
    let count = own_progress(world).load(Relaxed) + 1;
    show(op, count);
    for (index, &pe) in world.node.pes.iter().enumerate() {
        let (word, sleepers) = (&record(world, index).progress, world.boards.sleepers(index));
        let mut waiter = Waiter::new(op, Some(pe));
        loop {
            let last_seen = word.load(Acquire);
            if last_seen & !HAS_EXITED >= count {
                break;
            }
            waiter.pause(Some(Bell {
                word,
                last_seen,
                sleepers,
            }))?;
        }
    }
    if spans_nodes(world) {
        let sync = world.segments.own(Layout::finalization().0).cast();
        Group::active_set(op, &Members::first(world.n_pes), world.pe, sync).sync()?;
    }
    Ok(())
}

/// Shows that this PE is exiting without having finalized.
pub(super) fn leave(op: Op) -> Result<()> {
    // A device's driver may be gone by now.
    if !crate::kinds::has_devices() {
        complete(op)?;
    }
    show(op, own_progress(op.world).load(Relaxed) | HAS_EXITED);
    Ok(())
}

/// The part of one wait that looks for a PE that will never act.
#[derive(Default)]
pub(crate) struct Lookout {
    /// The PE and what it did. The wait's condition gets one more test.
    found: Option<(u32, &'static str)>,
    last_far_look: Option<(Instant, Duration)>,
}

impl Lookout {
    /// Called between sleeps. With no `awaited`, any other PE could end the wait.
    pub fn check(&mut self, op: Op, awaited: Option<u32>, notices: &Notices) -> Result<()> {
        const EXITED: &str = "exited without calling shmem_finalize";
        if let Some((pe, what)) = self.found {
            bail!("waiting for PE {pe}, which {what}");
        }
        let (world, looks_far) = (op.world, self.is_far_look_due());
        let progress = |pe| match world.node.index_of(pe) {
            _ if notices.departed.contains(&pe) => Ok(HAS_EXITED),
            Some(index) => Ok(record(world, index).progress.load(Acquire)),
            None if looks_far => read_far_progress(op, pe),
            None => Ok(0),
        };
        if let Some(pe) = awaited {
            self.found = match progress(pe)? {
                HAS_EXITED.. => Some((pe, EXITED)),
                count if count > own_progress(world).load(Relaxed) => {
                    Some((pe, "has called shmem_finalize"))
                }
                _ if looks_far && has_died(world, pe) => Some((pe, "has died")),
                _ => None,
            };
        } else if world.thread_level < ThreadLevel::Multiple {
            let may_be_alone = world.launcher.link.is_foreign()
                || notices.departed.len() as u32 + 1 == world.n_pes;
            let others = (1..world.n_pes).map(|step| (world.pe + step) % world.n_pes);
            for pe in others.clone() {
                if !may_be_alone || progress(pe)? < HAS_EXITED {
                    return Ok(());
                }
            }
            let first = notices.departed.first().copied().or(others.min());
            self.found = first.map(|pe| (pe, EXITED));
        }
        Ok(())
    }

    fn is_far_look_due(&mut self) -> bool {
        let now = Instant::now();
        let (last, interval) = self.last_far_look.get_or_insert((now, INTERVALS[0]));
        let is_due = now - *last >= *interval;
        if is_due {
            (*last, *interval) = (now, INTERVALS[1].min(*interval * 2));
        }
        is_due
    }
}

fn read_far_progress(op: Op, pe: u32) -> Result<u32> {
    let (mut bytes, issuer) = ([0; 4], op.on(CtxHandle::collective())?);
    let source = far_progress(op.world);
    // SAFETY: the destination has room for the word.
    unsafe { issuer.get(bytes.as_mut_ptr(), source, 4, pe, Completion::OnReturn) }?;
    Ok(u32::from_ne_bytes(bytes))
}
