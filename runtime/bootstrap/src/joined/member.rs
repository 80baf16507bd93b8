//! A PE's side of the connection to a hub.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, process, thread};

use rustix::net::sockopt;

use super::id::{Contents, UniqueId, own_network};
use super::messages::{Hello, Inbox, Reply, Request, framed, send};
use super::private::{Private, spawn};
use crate::{
    Bootstrap, Error, Notices, Result, check_entry, exit_now, lock, not_published, print, streams,
};

/// For each of the hub's addresses.
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// How long a PE that is ending waits for the others to have been told.
const LAST_WORD_TIME: Duration = Duration::from_secs(1);
/// How often one that waits for the others to join asks whether to give up.
const GIVE_UP_PERIOD: Duration = Duration::from_millis(50);

/// Who a process is to be, in which job.
#[derive(Clone, Copy)]
pub struct Place {
    /// The job's.
    pub id: UniqueId,
    /// Less than `size`.
    pub rank: u32,
    /// The same on all.
    pub size: u32,
}

pub(crate) struct Member {
    rank: u32,
    size: u32,
    earlier: u32,
    on_exit: Option<fn(i32)>,
    /// Whoever holds it may send. It is gone once the PE has left.
    stream: Mutex<Option<Arc<Private<TcpStream>>>>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    unsent: Vec<(String, Vec<u8>)>,
    entries: BTreeMap<(u32, String), Vec<u8>>,
    fences: u64,
    acknowledgements: u64,
    notices: Notices,
    /// The connection's end is expected, and then that it has come.
    is_closing: bool,
    is_closed: bool,
    /// This PE is ending by itself, and needs no telling.
    is_ending: bool,
}

/// A process that dies closes its connections at once. A host that dies takes this long to notice.
pub(super) fn keep_alive(stream: &TcpStream) {
    let _ = stream.set_nodelay(true);
    let _ = sockopt::set_socket_keepalive(stream, true)
        .and(sockopt::set_tcp_keepidle(stream, Duration::from_secs(10)))
        .and(sockopt::set_tcp_keepintvl(stream, Duration::from_secs(5)))
        .and(sockopt::set_tcp_keepcnt(stream, 4));
}

fn reach(contents: &Contents) -> Result<TcpStream> {
    let greet = |place: &SocketAddr| {
        let (mut stream, mut name) = (TcpStream::connect_timeout(place, CONNECT_TIME)?, [0; 16]);
        stream.set_read_timeout(Some(CONNECT_TIME))?;
        stream.read_exact(&mut name)?;
        stream.set_read_timeout(None)?;
        (name == contents.name)
            .then_some(stream)
            .ok_or(io::Error::other("another server answers"))
    };
    let mut failures = Vec::new();
    for place in contents.places() {
        match greet(&place) {
            Ok(stream) => return Ok(stream),
            Err(cause) => failures.push(format!("{place}: {cause}")),
        }
    }
    failures.extend(
        failures
            .is_empty()
            .then(|| "it listens only on its own loopback device".into()),
    );
    Err(Error(format!(
        "cannot reach the process that made the id ({}). An id serves one job, while that process \
         lives, and expires after shmem_join_timeout; shmem_join_interface \
         chooses where it listens",
        failures.join("; ")
    )))
}

fn receive(inbox: &mut Inbox, stream: &TcpStream) -> io::Result<Reply> {
    loop {
        match inbox.take(usize::MAX)? {
            Some(reply) => return Ok(reply),
            None => inbox.fill(stream)?,
        }
    }
}

fn await_welcome(
    inbox: &mut Inbox,
    stream: &TcpStream,
    is_given_up: &dyn Fn() -> bool,
) -> io::Result<Reply> {
    stream.set_read_timeout(Some(GIVE_UP_PERIOD))?;
    loop {
        match receive(inbox, stream) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && !is_given_up() => {}
            reply => return stream.set_read_timeout(None).and(reply),
        }
    }
}

impl Member {
    /// Returns once all have joined. `on_exit` is told of another PE's global exit, on any thread.
    pub fn join(
        place: Place,
        patience: Duration,
        on_exit: Option<fn(i32)>,
        is_given_up: &dyn Fn() -> bool,
    ) -> Result<&'static Self> {
        let (Place { id, rank, size }, mut inbox) = (place, Inbox::default());
        let contents = id.contents()?;
        let stream = Arc::new(Private::new(reach(&contents)?));
        keep_alive(&stream);
        let hello = Hello {
            secret: contents.secret,
            rank,
            size,
            patience,
            process: (own_network(), process::id()),
        };
        let earlier = match send(&stream, &framed(&hello))
            .and_then(|()| await_welcome(&mut inbox, &stream, is_given_up))
        {
            Ok(Reply::Welcome(earlier)) => earlier,
            Ok(Reply::Refused(why)) => return Err(Error(why)),
            _ => {
                return Err(Error(
                    "the process that made the id has turned this one away, or has ended".into(),
                ));
            }
        };
        // Threads that end the process may have it at any time, so its few bytes stay.
        let member: &Self = Box::leak(Box::new(Self {
            rank,
            size,
            earlier,
            on_exit,
            stream: Mutex::new(Some(stream.clone())),
            state: Mutex::default(),
            changed: Condvar::new(),
        }));
        let listen = move || {
            while let Ok(reply) = receive(&mut inbox, &stream) {
                member.heed(reply);
            }
            if !lock(&member.state).is_closing {
                member.fail(
                    1,
                    "the process that made the job's id has died, or cannot be reached",
                );
            }
            member.change(|state| state.is_closed = true);
        };
        let spawned = spawn("oxshmem-member", listen).inspect_err(|_| *lock(&member.stream) = None);
        spawned
            .map(|()| member)
            .map_err(|cause| Error(format!("cannot start a thread: {cause}")))
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    fn heed(&self, reply: Reply) {
        match reply {
            Reply::Fenced(entries) => self.change(|state| {
                state.entries.extend(
                    entries
                        .into_iter()
                        .map(|(rank, key, value)| ((rank, key), value)),
                );
                state.fences += 1;
            }),
            Reply::Exit(status) => {
                self.change(|state| (state.notices.exit, state.is_closing) = (Some(status), true));
                match self.on_exit {
                    Some(_) if lock(&self.state).is_ending => {}
                    Some(on_exit) => on_exit(status),
                    None => self.fail(
                        status,
                        &format!("another PE called shmem_global_exit({status})"),
                    ),
                }
            }
            Reply::Failed(status, why) => self.fail(status, &why),
            Reply::Departed(rank) => self.change(|state| state.notices.departed.push(rank)),
            Reply::Closing => self.change(|state| state.is_closing = true),
            Reply::Acknowledged => self.change(|state| state.acknowledgements += 1),
            Reply::Welcome(_) | Reply::Refused(_) => {}
        }
    }

    /// No launcher will kill this process, so it ends itself.
    fn fail(&self, status: i32, why: &str) {
        if self.on_exit.is_none() {
            self.change(|state| _ = state.notices.failure.get_or_insert_with(|| why.into()));
        } else if !mem::replace(&mut lock(&self.state).is_ending, true) {
            streams::seal();
            print(&format!("PE {}: {why}", self.rank));
            exit_now(status);
        }
    }

    fn send(&self, request: &Request) {
        // If it fails, the listening thread finds out why.
        lock(&self.stream)
            .as_ref()
            .map(|it| send(it, &framed(request)));
    }

    fn wait(&self, limit: Duration, is_done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let goes_on = |state: &mut State| !is_done(state) && !state.is_closed;
        let waited = self
            .changed
            .wait_timeout_while(lock(&self.state), limit, goes_on);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn leave(&self, last_word: &Request) {
        self.say_last(last_word);
        lock(&self.stream)
            .take()
            .map(|it| it.shutdown(Shutdown::Both));
        lock(&self.state).entries = BTreeMap::new();
        *lock(&crate::JOINED) = None;
    }

    fn say_last(&self, request: &Request) {
        let before = {
            let mut state = lock(&self.state);
            (state.is_closing, state.is_ending) = (true, true);
            state.acknowledgements
        };
        self.send(request);
        drop(self.wait(LAST_WORD_TIME, |state| state.acknowledgements > before));
    }
}

impl Bootstrap for Member {
    fn launcher(&self) -> &'static str {
        "id"
    }

    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn joined_after(&self) -> Option<u32> {
        Some(self.earlier)
    }

    fn neighbours(&self) -> Result<Vec<u32>> {
        Ok((0..self.size).collect())
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        check_entry(key, value).map(|()| lock(&self.state).unsent.push((key.into(), value.into())))
    }

    fn fence(&self) -> Result<()> {
        let (unsent, before) = {
            let mut state = lock(&self.state);
            (mem::take(&mut state.unsent), state.fences)
        };
        self.send(&Request::Fence(unsent));
        let state = self.wait(Duration::MAX, |it| {
            it.fences > before || it.notices.exit.is_some() || it.notices.failure.is_some()
        });
        match state.notices.exit {
            _ if state.fences > before => Ok(()),
            Some(status) => Err(Error(format!(
                "another PE called shmem_global_exit({status})"
            ))),
            None => {
                Err(Error(state.notices.failure.clone().unwrap_or(
                    "the process that made the job's id has left".into(),
                )))
            }
        }
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let value = lock(&self.state).entries.get(&(rank, key.into())).cloned();
        value.ok_or_else(|| not_published(rank, key))
    }

    fn set_active(&self, active: bool) {
        if !active {
            self.leave(&Request::Leave {
                has_finalized: true,
            });
        }
    }

    fn walk_out(&self, has_failed: bool) {
        self.leave(&if has_failed {
            Request::Fail(1)
        } else {
            Request::Leave {
                has_finalized: false,
            }
        });
    }

    fn warn(&self, text: &str) {
        self.send(&Request::Warn(text.into()));
    }

    fn abort(&self, status: i32, message: &str) -> ! {
        // Another PE's end may be the cause, and the news of it just behind.
        thread::sleep(Duration::from_millis(20));
        print(message);
        self.say_last(&Request::Fail(status));
        streams::seal();
        exit_now(status)
    }

    fn announce_exit(&self, status: i32) {
        self.say_last(&Request::GlobalExit(status));
    }

    fn announce_departure(&self, status: i32) {
        match status & 0xff {
            0 => self.say_last(&Request::Leave {
                has_finalized: false,
            }),
            status => self.say_last(&Request::Fail(status)),
        }
    }

    fn poll(&self) -> Notices {
        lock(&self.state).notices.clone()
    }
}
