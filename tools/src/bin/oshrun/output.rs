//! Carries the PEs' output to `oshrun`'s own.
//!
//! Each destination has a thread, so a slow reader holds up the PEs that write to it but never the
//! supervision of the job.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::mem;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::pty::{self, OpenptFlags};
use rustix::stdio::{stderr, stdout};
use rustix::termios::{self, OptionalActions};

use crate::labels::{Labeller, Labels};
use crate::lines::{HELD_LIMIT, Merger};
use crate::poll_until;

/// After this many reads in quick succession, each is followed by a nap in which no pipe fills.
const FLOOD: u32 = 200;
const NAP: Duration = Duration::from_micros(150);

/// The reading ends of the PEs' streams, gathered while the PEs are started.
pub struct Streams<'a> {
    labels: &'a Labels,
    pes: usize,
    out: Vec<(OwnedFd, Labeller)>,
    /// `None` if both go to one place. A PE's two streams are then one, and keep their order.
    err: Option<Vec<(OwnedFd, Labeller)>>,
}

impl<'a> Streams<'a> {
    pub fn new(labels: &'a Labels, pes: usize) -> Self {
        let identity = |file| rustix::fs::fstat(file).map(|s| (s.st_dev, s.st_ino));
        let apart = identity(stdout()) != identity(stderr()) || labels.tell_streams_apart();
        Self {
            labels,
            pes,
            out: Vec::new(),
            err: apart.then(Vec::new),
        }
    }

    /// The standard output and error of the next PE.
    pub fn add(&mut self, pe: usize) -> Result<[OwnedFd; 2]> {
        // C buffers by line only on a terminal. When those run out, a pipe still works.
        let terminal = stdout().is_terminal().then(pseudo_terminal);
        let (reader, out) = terminal.and_then(Result::ok).map_or_else(pipe, Ok)?;
        self.out
            .push((reader, self.labels.of("stdout", pe, self.pes)?));
        let Some(readers) = &mut self.err else {
            return Ok([out.try_clone()?, out]);
        };
        let (reader, err) = pipe()?;
        readers.push((reader, self.labels.of("stderr", pe, self.pes)?));
        Ok([out, err])
    }

    pub fn start_copying(self) -> io::Result<Output> {
        let (control, far_end) = UnixStream::pair()?;
        let far_end = Arc::new(far_end);
        let mut streams = Vec::new();
        let mut start = |sink, readers: Vec<(OwnedFd, Labeller)>| {
            let control = Arc::clone(&far_end);
            let (readers, labellers): (Vec<_>, _) = readers.into_iter().unzip();
            let readers = Vec::from_iter(readers.into_iter().map(Arc::new));
            streams.extend(readers.iter().map(Arc::downgrade).enumerate());
            thread::Builder::new().spawn(move || copy(readers, labellers, Sink(sink), &control))
        };
        let mut threads = vec![start(stdout(), self.out)?];
        if let Some(readers) = self.err {
            threads.push(start(stderr(), readers)?);
        }
        Ok(Output {
            control,
            threads,
            streams,
        })
    }
}

/// The copying threads. Its descriptor becomes readable when they are done.
pub struct Output {
    control: UnixStream,
    threads: Vec<JoinHandle<io::Result<bool>>>,
    /// With their PEs' ranks. The threads close them.
    streams: Vec<(usize, Weak<OwnedFd>)>,
}

impl Output {
    /// The ranks whose output some process can still write to.
    pub fn still_open(&self) -> Vec<usize> {
        let has_writer = |reader: Arc<OwnedFd>| {
            let mut hangup = [PollFd::new(&reader, PollFlags::empty())];
            poll_until(&mut hangup, Some(Instant::now())).is_ok_and(|ready| !ready[0])
        };
        let open = self
            .streams
            .iter()
            .filter(|(_, reader)| reader.upgrade().is_some_and(has_writer));
        Vec::from_iter(BTreeSet::from_iter(open.map(|(rank, _)| *rank)))
    }

    /// Asks for what has been written to be copied, without waiting for the streams to close.
    pub fn wind_up(&self) {
        let _ = self.control.shutdown(Shutdown::Write);
    }

    /// Whether standard error was left in the middle of a line.
    pub fn join(self) -> Result<bool> {
        let mut open_line = false;
        for thread in self.threads {
            open_line = match thread.join().map_err(|_| anyhow!("output was lost"))? {
                // The reader left. The PEs learnt it from SIGPIPE, as in any pipeline.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => false,
                result => result.context("cannot write the job's output")?,
            };
        }
        Ok(open_line)
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.control.as_fd()
    }
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

fn pseudo_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    let mut modes = termios::tcgetattr(&writer)?;
    modes.make_raw();
    termios::tcsetattr(&writer, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&writer, termios::tcgetwinsize(stdout())?)?;
    Ok((reader, writer))
}

/// Returns whether the last line was left unfinished.
fn copy(
    readers: Vec<Arc<OwnedFd>>,
    mut labellers: Vec<Labeller>,
    sink: Sink,
    control: &UnixStream,
) -> io::Result<bool> {
    let (is_terminal, mut streak, mut last_read) = (sink.0.is_terminal(), 0u32, Instant::now());
    let mut merger = Merger::new(sink, readers.len());
    let mut readers: Vec<_> = readers.into_iter().map(Some).collect();
    let mut bytes = Vec::with_capacity(HELD_LIMIT);
    while readers.iter().any(Option::is_some) {
        let (streams, mut watched): (Vec<_>, Vec<_>) = (readers.iter().enumerate())
            .filter(|(stream, _)| merger.has_room(*stream))
            .filter_map(|(stream, reader)| Some((stream, reader.as_ref()?)))
            .map(|(stream, reader)| (stream, PollFd::new(reader, PollFlags::IN)))
            .unzip();
        watched.push(PollFd::new(control, PollFlags::IN));
        let mut ready = poll_until(&mut watched, merger.deadline())?;
        let winding_up = ready.pop() == Some(true);
        let mut most = 0;
        for (stream, ready) in streams.into_iter().zip(ready) {
            bytes.clear();
            if let (true, Some(reader)) = (ready, &readers[stream]) {
                // A pseudo-terminal ends with an error where a pipe ends with no bytes.
                let _ = rustix::io::read(reader, rustix::buffer::spare_capacity(&mut bytes));
            } else if !winding_up {
                continue;
            }
            merger.add(stream, labellers[stream].pass(&bytes)?, bytes.len());
            most = most.max(bytes.len());
            if bytes.is_empty() {
                readers[stream] = None;
            }
        }
        let now = Instant::now();
        merger.write(now)?;
        let is_quick = now - mem::replace(&mut last_read, now) < 4 * NAP;
        streak = if is_quick {
            streak.saturating_add(1)
        } else {
            0
        };
        // A PE that has to wake this thread for each line spends most of its time on that.
        if streak > FLOOD && most < HELD_LIMIT / 2 && !is_terminal {
            thread::sleep(NAP);
        }
    }
    Ok(merger.has_open_line())
}

/// Unbuffered, and waits even if another process has made the file non-blocking.
struct Sink(BorrowedFd<'static>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match rustix::io::write(self.0, bytes) {
                Err(Errno::AGAIN) => poll_until(&mut [PollFd::new(&self.0, PollFlags::OUT)], None)?,
                result => return Ok(result?),
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
