//! The socket to a PMI-1 server: one line out, one line back.

use std::io::{self, BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::sync::Mutex;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::SendFlags;

use crate::lock;
use crate::socket::Socket;

/// A line of `name=value` fields.
pub(super) struct Line(pub String);

impl Line {
    pub fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut line = String::new();
        match reader.read_line(&mut line)? {
            0 => Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the connection is closed",
            )),
            _ => Ok(Self(line)),
        }
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        let mut fields = self
            .0
            .split_ascii_whitespace()
            .filter_map(|field| field.split_once('='));
        fields.find(|field| field.0 == name).map(|field| field.1)
    }

    pub fn is(&self, command: &str) -> bool {
        self.field("cmd") == Some(command)
    }

    pub fn succeeded(&self) -> bool {
        self.field("rc").is_none_or(|code| code == "0")
    }
}

/// Shared by all threads. Requests may be made while one of them is in a barrier.
pub(super) struct Channel {
    socket: Socket,
    turn: Mutex<Turn>,
    in_barrier: Mutex<()>,
}

struct Turn {
    reader: BufReader<Socket>,
    /// The barrier's end, when it came to a thread that was waiting for another reply.
    barrier_out: Option<Line>,
}

impl Channel {
    pub fn new(socket: Socket) -> Self {
        let turn = Turn {
            reader: BufReader::new(socket),
            barrier_out: None,
        };
        Self {
            socket,
            turn: Mutex::new(turn),
            in_barrier: Mutex::new(()),
        }
    }

    /// Sends a command that has no reply.
    pub fn send(&self, command: &str) -> io::Result<()> {
        let _turn = lock(&self.turn);
        self.write(command)
    }

    pub fn request(&self, command: &str) -> io::Result<Line> {
        let mut turn = lock(&self.turn);
        self.write(command)?;
        loop {
            let line = Line::read(&mut turn.reader)?;
            if !line.is("barrier_out") {
                return Ok(line);
            }
            turn.barrier_out = Some(line);
        }
    }

    pub fn barrier(&self) -> io::Result<Line> {
        let _in_barrier = lock(&self.in_barrier);
        self.send("cmd=barrier_in\n")?;
        loop {
            // Not for long, since another thread may take the reply meanwhile.
            self.is_readable(10_000_000)?;
            let mut turn = lock(&self.turn);
            if let Some(line) = turn.barrier_out.take() {
                return Ok(line);
            }
            if !turn.reader.buffer().is_empty() || self.is_readable(0)? {
                return Line::read(&mut turn.reader);
            }
        }
    }

    fn write(&self, command: &str) -> io::Result<()> {
        // Slurm takes whatever one read gives it for one command.
        while self.unread_bytes()? > 0 {
            std::thread::sleep(Duration::from_micros(100));
        }
        write_all(self.socket, command)
    }

    fn unread_bytes(&self) -> io::Result<libc::c_int> {
        let (socket, mut bytes) = (self.socket.descriptor()?, 0);
        // SAFETY: the request stores one `int`.
        unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
        Ok(bytes)
    }

    fn is_readable(&self, nanoseconds: i32) -> io::Result<bool> {
        let timeout = Timespec {
            tv_sec: 0,
            tv_nsec: nanoseconds.into(),
        };
        let watched = PollFd::from_borrowed_fd(self.socket.descriptor()?, PollFlags::IN);
        Ok(rustix::event::poll(&mut [watched], Some(&timeout)) == Ok(1))
    }
}

/// Raises no SIGPIPE, which a C program does not expect.
pub(super) fn write_all(socket: Socket, text: &str) -> io::Result<()> {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        match rustix::net::send(socket.descriptor()?, rest, SendFlags::NOSIGNAL) {
            Err(Errno::INTR) => {}
            sent => rest = &rest[sent?..],
        }
    }
    Ok(())
}
