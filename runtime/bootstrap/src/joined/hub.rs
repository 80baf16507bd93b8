//! The thread at which a job's members meet.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{io, mem, process};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::id::own_network;
use super::member::keep_alive;
use super::messages::{Hello, Inbox, Reply, Request, framed, send};
use super::private::{Private, spawn};
use crate::print;

/// Connections that have not shown the secret. The oldest makes room.
const MOST_STRANGERS: usize = 256;
const LONGEST_HELLO: usize = 128;

struct Connection {
    stream: Private<TcpStream>,
    inbox: Inbox,
}

impl Connection {
    /// If it fails, a read will too.
    fn tell(&self, reply: &Reply) {
        let _ = send(&self.stream, &framed(reply));
    }
}

#[derive(Default)]
struct Hub {
    /// By rank. One that has left is not among them.
    members: BTreeMap<u32, Connection>,
    size: u32,
    /// The member that is in the hub's own process.
    host: Option<u32>,
    in_fence: u32,
    entries: Vec<(u32, String, Vec<u8>)>,
    warnings: BTreeSet<String>,
    first_to_leave: Option<u32>,
    has_ended: bool,
}

pub(super) fn start(
    listener: TcpListener,
    name: [u8; 16],
    secret: [u8; 16],
    patience: Duration,
) -> io::Result<()> {
    // The default backlog is too short for a large job that starts at once.
    rustix::net::listen(&listener, i32::MAX)?;
    listener.set_nonblocking(true)?;
    let listener = Private::new(listener);
    spawn("oxshmem-hub", move || {
        static FORMED: AtomicU32 = AtomicU32::new(0);
        let mut hub = Hub::default();
        match hub.gather(listener, name, secret, patience) {
            Ok(()) => hub.serve(FORMED.fetch_add(1, Ordering::Relaxed)),
            Err(why) => hub.tell_all(&Reply::Refused(why)),
        }
    })
}

/// The places in `sockets` of those that can be read.
fn readable(mut sockets: Vec<PollFd<'_>>, deadline: Option<Instant>) -> Vec<usize> {
    let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
    let _ = poll(
        &mut sockets,
        left.and_then(|it| Timespec::try_from(it).ok()).as_ref(),
    );
    (0..sockets.len())
        .filter(|&at| !sockets[at].revents().is_empty())
        .collect()
}

fn watched(connection: &Connection) -> PollFd<'_> {
    PollFd::new(&*connection.stream, PollFlags::IN)
}

impl Hub {
    fn gather(
        &mut self,
        listener: Private<TcpListener>,
        name: [u8; 16],
        secret: [u8; 16],
        patience: Duration,
    ) -> Result<(), String> {
        let from_now = |patience| Some((Instant::now().checked_add(patience)?, patience));
        // The maker's own holds until a first member comes, so that an id which nobody uses expires.
        let (mut strangers, mut deadline) = (VecDeque::<Connection>::new(), from_now(patience));
        while self.size == 0 || self.members.len() < self.size as usize {
            let all = strangers.iter().chain(self.members.values()).map(watched);
            let all = all
                .chain([PollFd::new(&*listener, PollFlags::IN)])
                .collect();
            let ready = readable(all, deadline.map(|it| it.0)).first().copied();
            if let Some((_, patience)) = deadline.filter(|it| it.0 <= Instant::now()) {
                return Err(format!(
                    "{} did not join within {patience:?}; shmem_join_timeout sets that time",
                    self.missing()
                ));
            }
            let Some(at) = ready else { continue };
            if let Some(stranger) = strangers.get_mut(at) {
                let hello = stranger.inbox.fill(&stranger.stream);
                let hello = hello.and_then(|()| stranger.inbox.take::<Hello>(LONGEST_HELLO));
                // One that has said anything else is turned away.
                let spoken = hello
                    .transpose()
                    .and_then(|it| Some((it, strangers.remove(at)?)));
                let spoken = spoken.and_then(|(hello, connection)| Some((hello.ok()?, connection)));
                // The comparison takes as long wherever they differ.
                let differs = |it: &Hello| {
                    it.secret
                        .iter()
                        .zip(secret)
                        .fold(0, |bits, (a, b)| bits | a ^ b)
                };
                if let Some((hello, connection)) = spoken.filter(|it| differs(&it.0) == 0) {
                    let earlier = deadline.filter(|_| self.size > 0);
                    deadline = earlier.into_iter().chain(from_now(hello.patience)).min();
                    self.admit(&hello, connection)?;
                }
            } else if let Some(rank) = self.members.keys().nth(at - strangers.len()) {
                return Err(format!("PE {rank} ended before the others had joined"));
            } else {
                match listener.accept() {
                    Ok((stream, _)) if send(&stream, &name).is_ok() => {
                        strangers.drain(..strangers.len().saturating_sub(MOST_STRANGERS));
                        strangers.push_back(Connection {
                            stream: Private::new(stream),
                            inbox: Inbox::default(),
                        });
                    }
                    Err(error)
                        if error.raw_os_error() == Some(libc::EMFILE)
                            && strangers.pop_front().is_none() =>
                    {
                        return Err("the process that made the id has too many open files; raise its limit (ulimit -n)".into());
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn admit(&mut self, hello: &Hello, connection: Connection) -> Result<(), String> {
        let &Hello { rank, size, .. } = hello;
        let conflict = match self.members.keys().next() {
            Some(other) if size != self.size => {
                format!(
                    "PE {rank} says that the job has {size} PEs, and PE {other} says {}",
                    self.size
                )
            }
            _ if self.members.contains_key(&rank) => {
                format!("two processes say that they are PE {rank}")
            }
            _ => {
                keep_alive(&connection.stream);
                self.host = self
                    .host
                    .or((hello.process == (own_network(), process::id())).then_some(rank));
                self.members.insert(rank, connection);
                self.size = size;
                return Ok(());
            }
        };
        connection.tell(&Reply::Refused(conflict.clone()));
        Err(conflict)
    }

    /// Such as `PEs 1, 4-6`.
    fn missing(&self) -> String {
        let (mut runs, mut first) = (Vec::new(), 0);
        for &rank in self.members.keys().chain([&self.size]) {
            match rank - first {
                0 => {}
                1 => runs.push(first.to_string()),
                _ => runs.push(format!("{first}-{}", rank - 1)),
            }
            first = rank.saturating_add(1);
        }
        let is_one = self.members.len() + 1 == self.size as usize;
        format!("{} {}", if is_one { "PE" } else { "PEs" }, runs.join(", "))
    }

    /// The hub's own process is told last, since it may then end.
    fn tell_all(&self, reply: &Reply) {
        let (bytes, host) = (
            framed(reply),
            self.host.and_then(|it| self.members.get(&it)),
        );
        let others = self.members.iter().filter(|it| Some(*it.0) != self.host);
        for member in others.map(|it| it.1).chain(host) {
            let _ = send(&member.stream, &bytes);
        }
    }

    fn serve(&mut self, earlier: u32) {
        self.tell_all(&Reply::Welcome(earlier));
        while !self.members.is_empty() {
            let ranks = Vec::from_iter(self.members.keys().copied());
            for at in readable(self.members.values().map(watched).collect(), None) {
                let rank = ranks[at];
                if self.hear(rank).is_err() {
                    self.members.remove(&rank);
                    self.end(&Reply::Failed(
                        1,
                        format!("PE {rank} has died, or cannot be reached"),
                    ));
                }
            }
            if let Some(rank) = self.first_to_leave.filter(|_| self.in_fence > 0) {
                self.end(&Reply::Failed(
                    1,
                    format!("PE {rank} has left, while other PEs wait for it"),
                ));
            }
        }
    }

    fn hear(&mut self, rank: u32) -> io::Result<()> {
        self.members
            .get_mut(&rank)
            .map_or(Ok(()), |it| it.inbox.fill(&it.stream))?;
        while let Some(member) = self.members.get_mut(&rank)
            && let Some(request) = member.inbox.take(usize::MAX)?
        {
            self.answer(rank, request);
        }
        Ok(())
    }

    fn answer(&mut self, rank: u32, request: Request) {
        match request {
            Request::Fence(entries) => {
                self.entries
                    .extend(entries.into_iter().map(|(key, value)| (rank, key, value)));
                self.in_fence = (self.in_fence + 1) % self.size;
                if self.in_fence == 0 {
                    let entries = mem::take(&mut self.entries);
                    self.tell_all(&Reply::Fenced(entries));
                }
                return;
            }
            Request::Warn(text) => {
                if self.warnings.insert(text.clone()) {
                    print(&format!("warning: {text}"));
                }
                return;
            }
            Request::GlobalExit(status) => self.end(&Reply::Exit(status)),
            Request::Fail(status) => {
                self.end(&Reply::Failed(status, format!("PE {rank} has failed")))
            }
            Request::Leave { has_finalized } => {
                let member = self.members.remove(&rank);
                self.first_to_leave.get_or_insert(rank);
                if !has_finalized {
                    self.tell_all(&Reply::Departed(rank));
                }
                if self.host == Some(rank) {
                    self.tell_all(&Reply::Closing);
                }
                member.inspect(|it| it.tell(&Reply::Acknowledged));
            }
        }
        self.members
            .get(&rank)
            .inspect(|it| it.tell(&Reply::Acknowledged));
    }

    /// Whatever follows the first cause is taken for its consequence.
    fn end(&mut self, news: &Reply) {
        if !mem::replace(&mut self.has_ended, true) {
            self.tell_all(news);
        }
    }
}
