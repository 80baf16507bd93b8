//! Merges the streams of many PEs into one, without mixing their lines.
//!
//! A PE's unfinished line, such as a prompt, is written at once, and the other PEs' lines then wait
//! for its end. They wait only so long, since that end may depend on them.

use std::io::{self, Write};
use std::time::{Duration, Instant};

/// A stream is not read while this much of it is held back.
pub const HELD_LIMIT: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(1);
/// The size of C's buffer for a pipe.
const STDIO_BLOCK: usize = 4096;

#[derive(Default, Clone)]
struct Stream {
    held: Vec<u8>,
    /// The last bytes came from a full stdio buffer. They are no prompt, and the rest of their
    /// line may be long in coming.
    spilled: bool,
    closed: bool,
}

impl Stream {
    /// Whether it has something that cannot wait for the end of its line.
    fn is_pressing(&self) -> bool {
        self.held.len() >= HELD_LIMIT || self.closed && !self.held.is_empty()
    }

    fn has_prompt(&self) -> bool {
        !self.held.is_empty() && !self.spilled
    }
}

pub struct Merger<W> {
    sink: W,
    streams: Vec<Stream>,
    /// The stream whose line stands unfinished in the sink.
    open_line: Option<usize>,
    /// When that line is broken off, if others are waiting for it.
    deadline: Option<Instant>,
}

impl<W: Write> Merger<W> {
    pub fn new(sink: W, streams: usize) -> Self {
        Self {
            sink,
            streams: vec![Stream::default(); streams],
            open_line: None,
            deadline: None,
        }
    }

    pub fn has_room(&self, stream: usize) -> bool {
        self.streams[stream].held.len() < HELD_LIMIT
    }

    pub fn has_open_line(&self) -> bool {
        self.open_line.is_some()
    }

    /// When `write` has work to do even if nothing is added.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Takes the result of one read of `read` bytes. None mean the end of the stream.
    pub fn add(&mut self, stream: usize, bytes: &[u8], read: usize) {
        let stream = &mut self.streams[stream];
        stream.held.extend_from_slice(bytes);
        stream.spilled = read.is_multiple_of(STDIO_BLOCK);
        stream.closed = read == 0;
    }

    /// Writes all that may be written by now.
    pub fn write(&mut self, now: Instant) -> io::Result<()> {
        loop {
            if let Some(owner) = self.open_line {
                let held = &self.streams[owner].held;
                let end = held.iter().position(|byte| *byte == b'\n');
                self.emit(owner, end.map_or(held.len(), |end| end + 1))?;
                if end.is_none() {
                    if !self.is_awaited() {
                        return Ok(());
                    }
                    let deadline = *self.deadline.get_or_insert(now + PATIENCE);
                    if now < deadline && !self.streams[owner].closed {
                        return Ok(());
                    }
                    self.sink.write_all(b"\n")?;
                }
                (self.open_line, self.deadline) = (None, None);
            }
            for stream in 0..self.streams.len() {
                let end = self.streams[stream]
                    .held
                    .iter()
                    .rposition(|byte| *byte == b'\n');
                self.emit(stream, end.map_or(0, |end| end + 1))?;
            }
            let pressing = self.streams.iter().position(Stream::is_pressing);
            self.open_line = pressing.or_else(|| self.streams.iter().position(Stream::has_prompt));
            if self.open_line.is_none() {
                return Ok(());
            }
        }
    }

    /// Only PE 0 has standard input, so only its unfinished line is worth breaking another's for.
    fn is_awaited(&self) -> bool {
        let is_ready = |stream: &Stream| stream.is_pressing() || stream.held.contains(&b'\n');
        self.streams[0].has_prompt() || self.streams.iter().any(is_ready)
    }

    fn emit(&mut self, stream: usize, length: usize) -> io::Result<()> {
        self.sink
            .write_all(self.streams[stream].held.drain(..length).as_slice())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The output after each `(milliseconds, stream, text)` has been read.
    fn merged(reads: &[(u64, usize, &str)]) -> String {
        let start = Instant::now();
        let mut merger = Merger::new(Vec::new(), 3);
        for (time, stream, text) in reads {
            merger.add(*stream, text.as_bytes(), text.len());
            merger.write(start + Duration::from_millis(*time)).unwrap();
        }
        String::from_utf8(merger.sink).unwrap()
    }

    #[test]
    fn a_prompt_shows_at_once_and_other_lines_wait_for_its_end() {
        assert_eq!(merged(&[(0, 0, "n? "), (1, 1, "b\n")]), "n? ");
        assert_eq!(
            merged(&[(0, 0, "n? "), (1, 1, "b\n"), (2, 0, "ok\nc")]),
            "n? ok\nb\nc"
        );
    }

    #[test]
    fn a_line_that_keeps_others_waiting_is_broken_off() {
        assert_eq!(
            merged(&[(0, 1, "."), (0, 2, "b\n"), (1000, 1, ".")]),
            "..\nb\n"
        );
        assert_eq!(
            merged(&[(0, 1, "."), (0, 0, "n? "), (1000, 1, ".")]),
            "..\nn? "
        );
    }

    #[test]
    fn slow_lines_of_several_pes_stay_whole() {
        let reads = [
            (0, 0, "a"),
            (0, 1, "b"),
            (5000, 2, "c"),
            (9000, 1, "2\n"),
            (9001, 0, "1\n"),
        ];
        assert_eq!(merged(&reads), "a1\nb2\nc");
    }

    #[test]
    fn the_tail_of_a_full_stdio_buffer_is_held_until_its_line_ends() {
        let line = "x".repeat(STDIO_BLOCK - 3) + "\n";
        let block = format!("{line}ta");
        let reads = [(0, 0, block.as_str()), (1, 1, "b\n"), (9000, 0, "il\n")];
        assert_eq!(merged(&reads), line + "b\ntail\n");
    }

    #[test]
    fn last_lines_without_a_newline_are_kept_apart() {
        assert_eq!(
            merged(&[(0, 0, "a"), (0, 1, "b"), (0, 1, ""), (0, 0, "")]),
            "a\nb"
        );
    }
}
