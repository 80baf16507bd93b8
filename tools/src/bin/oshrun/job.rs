//! The state of a job on this node: what its PEs have asked for, and when and how it ends.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use libc::{SIGKILL, SIGPIPE, SIGTERM, SIGURG, c_int};
use oxshmem_bootstrap::wire::{self, Entry, Reply, Request};
use rustix::event::PollFd;

use crate::link::{self, Link};
use crate::pe::{Leave, Pe, Phase};
use crate::reorderings::Reorderings;
use crate::spawn::Process;
use crate::{Verdict, activities, pe, say, signals};

/// The status of a job that ran out of time, as with timeout(1).
const TIMED_OUT: i32 = 124;
/// How long PEs have to say what they are waiting for.
const ANSWER_TIME: Duration = Duration::from_millis(100);
/// The longest that they have to say where they are, for which they read their debug information.
const PLACE_TIME: Duration = Duration::from_secs(2);

/// When a PE that is on its way out is killed. The library's own deadlines come first.
const LAST_KILL: Duration = Duration::from_secs(4);

/// The times from the cause of a job's end to SIGTERM, on which PEs flush their streams, and to
/// SIGKILL.
#[derive(Clone, Copy)]
struct Pace(Duration, Duration);

impl Pace {
    const AT_ONCE: Self = Self::milliseconds(0, 100);
    /// PEs that fail for a common reason, or handle a signal, get to say so first.
    const AFTER_LAST_WORDS: Self = Self::milliseconds(50, 150);
    const ORDERLY: Self = Self::milliseconds(100, 2000);

    const fn milliseconds(terminate: u64, kill: u64) -> Self {
        Self(
            Duration::from_millis(terminate),
            Duration::from_millis(kill),
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    TimeIsUp,
    UsePlaces,
    TimeOut,
    Terminate,
    Kill,
    LastKill,
}

#[derive(Default)]
pub struct Job {
    pes: Vec<Pe>,
    /// Put since the last fence.
    entries: Vec<(u32, String, Vec<u8>)>,
    warnings: BTreeSet<String>,
    pub traces: BTreeSet<OsString>,
    timeout: Duration,
    is_time_up: bool,
    reorderings: Reorderings,
    agenda: BTreeSet<(Instant, Step)>,
    /// The first cause of the job's end. Whatever follows is taken for its consequence.
    verdict: Option<Verdict>,
    /// The verdict is a PE's abort, and `oshrun` has killed nobody yet.
    aborting: bool,
    /// The verdict is a global exit, so the user expects all to end well.
    is_orderly: bool,
    /// What was cut short.
    losses: Vec<String>,
    /// The first status other than 0 of a PE that had finalized.
    late_status: i32,
}

impl Job {
    pub fn new(timeout: Option<Duration>) -> Self {
        let mut job = Self::default();
        if let Some(timeout) = timeout {
            job.timeout = timeout;
            job.schedule(timeout, Step::TimeIsUp);
        }
        job
    }

    pub fn add(&mut self, process: Process, link: OwnedFd) {
        self.pes.push(Pe::new(process, Link::new(link)));
    }

    pub fn is_running(&self) -> bool {
        self.pes.iter().any(Pe::is_running)
    }

    pub fn rank_of(&self, process: i32) -> Option<usize> {
        self.pes
            .iter()
            .position(|pe| pe.id == process && pe.is_running())
    }

    /// The open links, by rank.
    pub fn links(&self) -> impl Iterator<Item = (usize, PollFd<'_>)> {
        (self.pes.iter().enumerate()).filter_map(|(rank, pe)| Some((rank, pe.link.watch()?)))
    }

    /// When `keep_time` next has work to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.agenda.first().map(|(time, _)| *time)
    }

    /// When whatever is left of a job that has failed is killed.
    pub fn kill_time(&self) -> Option<Instant> {
        // A PE that is flushing may have outlived its wrapper.
        let is_any_leaving = self.pes.iter().any(|pe| pe.leave == Leave::BeforeLastKill);
        let last = if is_any_leaving {
            Step::LastKill
        } else {
            Step::Kill
        };
        let kill = self.agenda.iter().find(|(_, step)| *step == last);
        let has_failed = self.verdict.is_some() && !self.is_orderly;
        has_failed.then(|| kill.map_or_else(Instant::now, |(time, _)| *time))
    }

    /// Notes something that the job's end has cut short.
    pub fn report(&mut self, loss: String) {
        self.losses.push(loss);
    }

    /// Kills what the PEs left behind.
    pub fn into_verdict(self) -> Verdict {
        let verdict = self.verdict.unwrap_or(Verdict::silent(self.late_status));
        let hint = self.reorderings.describe().filter(|_| verdict.status != 0);
        if self.losses.is_empty() && hint.is_none() {
            return verdict;
        }
        let lines = Vec::from_iter(verdict.message.into_iter().chain(self.losses).chain(hint));
        Verdict {
            status: if verdict.status == 0 {
                1
            } else {
                verdict.status
            },
            message: Some(lines.join("\n")),
        }
    }

    /// Exchanges all that can be exchanged with one PE.
    pub fn serve(&mut self, rank: usize) {
        self.pes[rank].link.flush();
        let mut packet = Vec::new();
        while self.pes[rank].link.receive(&mut packet) {
            if let Some(request) = wire::decode(&packet) {
                self.answer(rank, request);
            }
        }
    }

    fn answer(&mut self, rank: usize, request: Request) {
        let size = self.pes.len() as u32;
        let pe = &mut self.pes[rank];
        match request {
            Request::Hello { version } if version != wire::VERSION => {
                self.fail(1, wire::mismatch(version, wire::VERSION), Pace::AT_ONCE);
            }
            Request::Hello { .. } if pe.phase == Phase::Active => {
                let message =
                    format!("PE {rank} started a second program before the first finalized");
                self.fail(1, message, Pace::AT_ONCE);
            }
            Request::Hello { version } => {
                pe.phase = Phase::Starting;
                let rank = rank as u32;
                pe.link.send(&link::packet(&Reply::Welcome {
                    version,
                    rank,
                    size,
                }));
            }
            // Until a PE has said hello, its packets are junk.
            _ if pe.phase == Phase::Unconnected => {}
            Request::Put { key, value } => {
                self.entries
                    .push((rank as u32, key.to_owned(), value.to_vec()));
            }
            Request::Fence => {
                pe.in_fence = true;
                self.settle_fence();
            }
            Request::Active(true) => pe.phase = Phase::Active,
            Request::Active(false) => pe.phase = Phase::Finalized,
            Request::Warn(text) => {
                if self.warnings.insert(text.to_owned()) {
                    say(&format!("oxshmem: warning: {text}"));
                }
            }
            Request::Abort { status, message } => {
                pe.leave = Leave::BeforeLastKill;
                if self.verdict.is_none() {
                    self.aborting = true;
                    // The library knows the cause.
                    self.reorderings.dismiss();
                }
                let message = Some(format!("oxshmem: {message}"));
                self.end(Verdict { status, message }, Pace::AT_ONCE);
            }
            Request::GlobalExit(status) if self.verdict.is_none() => {
                pe.leave = Leave::Whenever;
                self.is_orderly = true;
                self.tell_all(&Reply::Exit(status));
                self.end(Verdict::silent(status), Pace::ORDERLY);
            }
            Request::GlobalExit(_) if self.is_orderly => pe.leave = Leave::Whenever,
            Request::GlobalExit(_) | Request::Leaving => {
                pe.leave = pe.leave.max(Leave::BeforeLastKill);
            }
            Request::Report(loss) => self.report(format!("oxshmem: {loss}")),
            Request::Waiting(what) => pe.waits_in = Some(what.to_owned()),
            Request::Place { routine, place } => {
                (pe.routine, pe.place) = (routine.map(Into::into), Some(place.into()));
                self.check_places();
            }
            Request::Crash(frames) => pe.backtrace = frames.into(),
            Request::Reordering(text) => self.reorderings.note(rank, text),
            Request::Trace(file) => drop(self.traces.insert(OsStr::from_bytes(file).into())),
        }
    }

    /// Completes the fence if all are in it, and ends the job if one never can be.
    fn settle_fence(&mut self) {
        if self.pes.iter().all(|pe| pe.in_fence && pe.is_running()) {
            let entries = std::mem::take(&mut self.entries);
            let entries = entries.iter().map(|(rank, key, value)| Entry {
                rank: *rank,
                key,
                value,
            });
            let packets = link::fence_packets(entries);
            for pe in &mut self.pes {
                pe.in_fence = false;
                packets.iter().for_each(|packet| pe.link.send(packet));
            }
        } else if self.pes.iter().any(|pe| pe.in_fence && pe.is_running())
            && let Some(rank) = self.pes.iter().position(|pe| !pe.is_running())
        {
            let pe = &self.pes[rank];
            let status = pe.exit.and_then(|exit| exit.code()).unwrap_or(0);
            let message = format!(
                "PE {rank} exited with status {status} {}, while other PEs were waiting for it",
                pe.phase.moment()
            );
            self.fail(status.max(1), message, Pace::AT_ONCE);
        }
    }

    pub fn exited(&mut self, rank: usize, exit: ExitStatus) {
        // Its last words decide what the exit means.
        self.serve(rank);
        if self.verdict.is_none() && self.pes[rank].leave != Leave::Now {
            // It may have heard of a global exit from the caller before `oshrun` has.
            (0..self.pes.len()).for_each(|other| self.serve(other));
        }
        self.pes[rank].exit = Some(exit);
        match (exit.code(), self.pes[rank].phase) {
            (None, _) => self.killed(rank, exit),
            (Some(0), Phase::Active) => self.tell_all(&Reply::Departed(rank as u32)),
            (Some(0), _) => {}
            (Some(status), Phase::Finalized) if self.late_status == 0 => self.late_status = status,
            (Some(_), Phase::Finalized) => {}
            (Some(status), phase) => {
                let (moment, frames) = (phase.moment(), &self.pes[rank].backtrace);
                let message = format!("PE {rank} exited with status {status} {moment}{frames}");
                self.fail(status, message, Pace::AFTER_LAST_WORDS);
            }
        }
        self.settle_fence();
    }

    fn killed(&mut self, rank: usize, exit: ExitStatus) {
        let signal = exit.signal().unwrap_or(0);
        // A peer can notice a PE's death, and abort, before the kernel has told `oshrun` of it.
        if signal == SIGKILL && std::mem::take(&mut self.aborting) {
            self.verdict = None;
        }
        if signal == SIGPIPE {
            // The usual end of `oshrun ... | head`, on which shells are silent too.
            return self.end(Verdict::silent(128 + signal), Pace::AT_ONCE);
        }
        let core = if exit.core_dumped() {
            " and dumped core"
        } else {
            ""
        };
        let message = format!(
            "PE {rank} was killed by {}{core}{}",
            signals::describe(signal),
            self.pes[rank].backtrace
        );
        self.fail(128 + signal, message, Pace::AT_ONCE);
    }

    /// Ends the job on a signal to `oshrun`.
    pub fn interrupt(&mut self, signal: c_int) {
        self.signal(signal);
        let message = format!("the job was ended by {}", signals::describe(signal));
        // One SIGTERM is enough.
        self.withdraw_grace(if signal == SIGTERM {
            Leave::BeforeKill
        } else {
            Leave::Now
        });
        self.fail(128 + signal, message, Pace::AFTER_LAST_WORDS);
    }

    pub fn signal(&self, signal: c_int) {
        self.pes.iter().for_each(|pe| pe.signal(signal));
    }

    /// The answers are shown, or go into the report of a timeout.
    pub fn ask_where(&mut self) {
        if !self.agenda.iter().any(|(_, step)| *step == Step::UsePlaces) {
            self.pes
                .iter_mut()
                .for_each(|pe| (pe.routine, pe.place) = (None, None));
            self.signal(SIGURG);
            self.schedule(PLACE_TIME, Step::UsePlaces);
            self.check_places();
        }
    }

    fn check_places(&mut self) {
        let is_awaited =
            |pe: &Pe| pe.is_running() && pe.phase == Phase::Active && pe.place.is_none();
        let deadline = self
            .agenda
            .iter()
            .find(|(_, step)| *step == Step::UsePlaces)
            .copied();
        if let Some(deadline) = deadline.filter(|_| !self.pes.iter().any(is_awaited)) {
            self.agenda.remove(&deadline);
            self.schedule(Duration::ZERO, Step::UsePlaces);
        }
    }

    /// Takes the steps that are due.
    pub fn keep_time(&mut self) {
        while self.deadline().is_some_and(|time| time <= Instant::now()) {
            match self.agenda.pop_first() {
                Some((_, Step::TimeIsUp)) => {
                    self.is_time_up = true;
                    self.ask_where();
                }
                Some((_, Step::UsePlaces)) if self.is_time_up => {
                    // Only now, since it takes them out of their waits.
                    self.tell_all(&Reply::TimedOut);
                    self.schedule(ANSWER_TIME, Step::TimeOut);
                }
                Some((_, Step::UsePlaces)) => say(&format!(
                    "oshrun: the job is running{}",
                    activities::of(&self.pes)
                )),
                Some((_, Step::TimeOut)) => self.time_out(),
                Some((_, Step::Terminate)) => {
                    let lagging = self.pes.iter().filter(|pe| pe.leave == Leave::Now);
                    lagging.for_each(|pe| pe.signal(SIGTERM));
                }
                Some((_, Step::Kill)) => self.kill(Leave::BeforeKill),
                Some((_, Step::LastKill)) | None => self.kill(Leave::BeforeLastKill),
            }
        }
    }

    /// Kills the PEs that have no more leave than `most`.
    fn kill(&mut self, most: Leave) {
        self.aborting = false;
        let mut cut_short = Vec::new();
        for (rank, pe) in self.pes.iter_mut().enumerate() {
            // After a global exit, what a PE left behind has its time once all have ended.
            if pe.leave > most || self.is_orderly && !pe.is_running() || pe.is_killed() {
                continue;
            }
            if pe.is_running() && (self.is_orderly || pe.leave == Leave::BeforeLastKill) {
                cut_short.push(rank);
            }
            pe.kill();
        }
        if !cut_short.is_empty() {
            self.report(format!(
                "oshrun: {} did not end in time, so exit handlers or output were cut short",
                pe::names(&cut_short)
            ));
        }
    }

    fn time_out(&mut self) {
        let seconds = self.timeout.as_secs_f64();
        let message = format!(
            "the job timed out after {seconds} s{}",
            activities::of(&self.pes)
        );
        self.withdraw_grace(Leave::Now);
        self.fail(TIMED_OUT, message, Pace::AT_ONCE);
    }

    /// A signal or a timeout overrules a global exit, whose handlers may never return.
    fn withdraw_grace(&mut self, leave: Leave) {
        self.pes.iter_mut().for_each(|pe| pe.leave = leave);
        self.is_orderly = false;
        self.verdict.take_if(|verdict| verdict.message.is_none());
    }

    fn fail(&mut self, status: i32, message: String, pace: Pace) {
        self.end(Verdict::failure(status, message), pace);
    }

    fn end(&mut self, verdict: Verdict, Pace(terminate, kill): Pace) {
        if self.verdict.is_none() {
            self.verdict = Some(verdict);
            self.schedule(terminate, Step::Terminate);
            self.schedule(kill, Step::Kill);
            self.schedule(LAST_KILL, Step::LastKill);
        }
    }

    fn schedule(&mut self, delay: Duration, step: Step) {
        self.agenda.insert((Instant::now() + delay, step));
    }

    fn tell_all(&mut self, reply: &Reply) {
        let packet = link::packet(reply);
        self.pes.iter_mut().for_each(|pe| pe.link.send(&packet));
    }
}
