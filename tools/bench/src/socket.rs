//! The floor of TCP: two threads that spin on the ends of a connection over the loopback device.

use std::io::{self, ErrorKind::WouldBlock, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Instant;

use rustix::thread::{CpuSet, sched_setaffinity};

use crate::process::Fault;
use crate::settings::Settings;

/// Who sends a row's bytes. An answer or a request is a word.
#[derive(Clone, Copy, PartialEq)]
pub enum Pattern {
    /// The first, which is then answered.
    Put,
    /// The second, when it is asked.
    Get,
    /// The first, with no answer until the last.
    Stream,
    /// Each in turn.
    Turns,
    /// Both at once.
    Exchange,
}

struct End {
    stream: TcpStream,
    source: Vec<u8>,
    dest: Vec<u8>,
}

impl End {
    /// Sends and receives this much at once.
    fn transfer(&mut self, sends: usize, receives: usize) -> io::Result<()> {
        let moved = |outcome: io::Result<usize>| match outcome {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == WouldBlock => Ok(0),
            other => other,
        };
        let (mut sent, mut received) = (0, 0);
        while sent < sends || received < receives {
            if sent < sends {
                sent += moved(self.stream.write(&self.source[sent..sends]))?;
            }
            if received < receives {
                received += moved(self.stream.read(&mut self.dest[received..receives]))?;
            }
        }
        Ok(())
    }

    fn pass(&mut self, is_sender: bool, len: usize) -> io::Result<()> {
        self.transfer(len * usize::from(is_sender), len * usize::from(!is_sender))
    }

    fn repeat(&mut self, is_first: bool, pattern: Pattern, count: u64) -> io::Result<()> {
        let len = self.source.len();
        for turn in 0..count {
            // A collective's source is written before each call.
            let is_root = is_first == turn.is_multiple_of(2);
            if pattern == Pattern::Exchange || (pattern == Pattern::Turns && is_root) {
                self.source.fill(turn as u8);
            }
            match pattern {
                Pattern::Put => self
                    .pass(is_first, len)
                    .and_then(|()| self.pass(!is_first, 8)),
                Pattern::Get => self
                    .pass(is_first, 8)
                    .and_then(|()| self.pass(!is_first, len)),
                Pattern::Stream => self.pass(is_first, len),
                Pattern::Turns => self.pass(is_root, len),
                Pattern::Exchange => self.transfer(len, len),
            }?;
        }
        match pattern {
            Pattern::Stream => self.pass(!is_first, 8),
            _ => Ok(()),
        }
    }
}

/// The nanoseconds that `count` operations take.
pub fn run(pattern: Pattern, bytes: u64, count: u64, settings: &Settings) -> Result<f64, Fault> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let streams = [
        TcpStream::connect(listener.local_addr()?)?,
        listener.accept()?.0,
    ];
    let side = |place: usize, stream: TcpStream| -> io::Result<f64> {
        let mut cpu = CpuSet::new();
        cpu.set(settings.cpus[place % settings.cpus.len()]);
        sched_setaffinity(None, &cpu)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let (source, dest) = (vec![1; bytes as usize], vec![1; bytes as usize]);
        let mut end = End {
            stream,
            source,
            dest,
        };
        // A new connection's window has to grow first.
        end.repeat(place == 0, pattern, 16 + count / 8)?;
        let started = Instant::now();
        end.repeat(place == 0, pattern, count)?;
        Ok(started.elapsed().as_nanos() as f64)
    };
    let [first, second] = streams;
    thread::scope(|scope| {
        let sides =
            [(0, first), (1, second)].map(|(place, it)| scope.spawn(move || side(place, it)));
        let mut times = sides
            .into_iter()
            .map(|side| side.join().expect("a side has panicked"));
        Ok(times.try_fold(0.0, |longest, time| time.map(|time| time.max(longest)))?)
    })
}
