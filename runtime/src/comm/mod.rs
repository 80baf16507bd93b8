//! Communicators: collectives and tagged messages on ordinary buffers, of the host or a device.
//!
//! Data passes in pieces through a space of fixed size, so each member needs memory in proportion to
//! the members, and never to the data. Members compare their calls first, so a mistake is an error on
//! all of them. It knows nothing of handles.

mod algorithms;
mod background;
mod call;
mod device;
mod intent;
mod layout;
mod messages;
mod rounds;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, Mutex, OnceLock};

use oxshmem_framework::AmoKind;

use self::background::Background;
pub(crate) use self::call::Call;
pub use self::call::Operation;
use self::device::Staging;
use self::layout::{Layout, Word};
use self::messages::Messages;
pub use self::messages::Request;
use crate::base::{Cause, Error, Pes, Result, Unused, bail, lock};
use crate::coll::Group;
use crate::job::exit::hosted;
use crate::memory::{Arena, Kind, Symmetric, amo};
use crate::rma::Context;
use crate::team::{self, TeamHandle};
use crate::wait::interruptible;

/// Bits of a member's [`Word::State`]. After the second it touches no other member's memory.
const FAILED: u64 = 1;
const CLOSED: u64 = 2;

pub(crate) struct Communicator {
    /// Its own.
    pub team: TeamHandle,
    members: Pes,
    rank: u32,
    context: Arc<Context>,
    arena: u64,
    layout: Layout,
    /// A collective holds it.
    turn: Mutex<Turn>,
    messages: Mutex<Messages>,
    background: Background,
    /// Why it takes no more calls.
    end: OnceLock<Error>,
    is_closed: AtomicBool,
}

#[derive(Default)]
struct Turn {
    rounds: u64,
    staging: Staging,
}

impl Communicator {
    /// Collective over `group`, which is that of `team`.
    pub fn open(team: TeamHandle, group: &Group, context: Arc<Context>) -> Result<Self> {
        let (memory, size) = (group.memory(), group.size());
        let [chunk] = group.least([memory.job.params.comm_chunk.get()])?;
        let layout = Layout::new(size, chunk as usize, team::is_far(group));
        let segment = memory.new_segment(&Kind::HOST, layout.len());
        Ok(Self {
            arena: team::create_space(group, segment.map(Into::into))?,
            team,
            members: group.members().clone(),
            rank: group.rank(),
            context,
            layout,
            turn: Mutex::default(),
            messages: Mutex::new(Messages::new(size)),
            background: Background::default(),
            end: OnceLock::new(),
            is_closed: AtomicBool::new(false),
        })
    }

    pub fn size(&self) -> u32 {
        self.members.size()
    }

    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// From the next one on, so that not all members turn to the same one first.
    fn others(&self) -> impl Iterator<Item = u32> + Clone + use<> {
        let (rank, size) = (self.rank, self.size());
        (1..size).map(move |step| (rank + step) % size)
    }

    fn check_rank(&self, rank: u32) -> Result<u32> {
        if rank >= self.size() {
            bail!(
                Argument,
                "rank {} is out of range: the group has ranks 0 to {}",
                rank as i32,
                self.size() - 1
            );
        }
        Ok(rank)
    }

    fn whole(&self, arena: u64) -> Symmetric<'_> {
        let arena = self.context.memory.arena(arena);
        arena
            .and_then(|it| Symmetric::within(it, 0, it.len()))
            .expect("its spaces outlive it")
    }

    fn memory(&self) -> layout::Memory<'_> {
        self.layout.of(self.whole(self.arena))
    }

    fn check(&self) -> Result<()> {
        match self.end.get() {
            Some(why) => bail!(State, "the group cannot be used any more: {why}"),
            None => Ok(()),
        }
    }

    /// Runs a part of a call that cannot be taken up again once it has failed.
    fn fatally<T>(self: &Arc<Self>, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let this = self.clone();
        let check = move || {
            this.check()?;
            let memory = this.memory();
            let failed = this
                .others()
                .find(|&it| memory.load(it, Word::State) & FAILED != 0);
            failed.map_or(Ok(()), |rank| Err(gone(rank, FAILED)))
        };
        interruptible(check, body).inspect_err(|error| self.fail(error))
    }

    /// Ends the calls of all members, this one's other threads included.
    pub fn fail(&self, error: &Error) {
        if self.end.set(error.clone()).is_ok() {
            // They have their own time-outs.
            let _ = self.announce(FAILED);
        }
    }

    pub fn has_failed(&self) -> bool {
        self.end.get().is_some_and(|it| it.cause() != Cause::State)
    }

    fn announce(&self, state: u64) -> Result<()> {
        if let Some(why) = hosted::failure() {
            bail!("{why}");
        }
        let word = self.memory().word(self.rank, Word::State);
        self.others().try_for_each(|it| {
            self.context
                .post(word, amo(AmoKind::Or, state), self.members.at(it))
        })
    }

    /// Ends this member's calls, and tells nobody.
    pub fn stop(&self) {
        self.end
            .get_or_init(|| Error::new(Cause::State, "it has been destroyed"));
        self.background.stop();
        // Whoever had it has left, and the next finds that it has ended.
        drop(lock(&self.turn));
        self.drop_buffers();
    }

    /// The same, and tells the other members, but does not wait for them.
    pub fn close(&self, unused: Unused) -> Result<()> {
        if self.is_closed.swap(true, AcqRel) {
            return Ok(());
        }
        self.stop();
        lock(&self.turn).staging.leave(&self.context.memory, unused);
        self.context.quiet()?;
        self.announce(CLOSED)?;
        self.context.quiet()
    }

    /// Whether every member has closed it, so that none touches this one's memory or team again.
    pub fn is_deserted(&self) -> bool {
        let has_closed = |rank| self.memory().load(rank, Word::State) & CLOSED != 0;
        self.is_closed.load(Acquire) && self.others().all(has_closed)
    }

    /// Gives back the memory of one that is deserted.
    pub fn free(self, unused: Unused) {
        let _: Vec<Arc<Arena>> = self.context.memory.remove_spaces(Some(self.arena), unused);
    }
}

fn gone(rank: u32, state: u64) -> Error {
    Error::failed(match state & FAILED {
        0 => format!("rank {rank} has left the group"),
        _ => format!("rank {rank} has given up the group, after an error or a time-out of its own"),
    })
}
