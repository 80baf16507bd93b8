//! The PMI-1 wire protocol, as served by MPICH's Hydra and `srun --mpi=pmi2`.

mod channel;
mod mapping;
mod relay;

use std::str::FromStr;
use std::{env, io};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;

use crate::{Bootstrap, Error, Result, check_entry, foreign, mpi, not_published};
use channel::{Channel, Line};

/// Servers read lines of up to 1,024 bytes. This leaves room for the command and the key.
const LINE_ROOM: usize = 900;
/// Each part of a value starts with one of these, which base64 does not use.
const MORE: char = '+';
const LAST: char = '.';

pub(crate) struct Pmi1 {
    channel: &'static Channel,
    rank: u32,
    size: u32,
    space: String,
    part_length: usize,
}

impl Pmi1 {
    pub(crate) fn connect() -> Result<Self> {
        let (rank, size) = (variable("PMI_RANK")?, variable("PMI_SIZE")?);
        let socket: u16 = variable("PMI_FD")?;
        if mpi::was_finalized() {
            return Err(Error(
                "MPI_Finalize has closed the connection to the launcher; \
                 call shmem_init for the first time before it"
                    .into(),
            ));
        }
        let channel = relay::interpose(socket.into()).map_err(|cause| {
            Error(format!(
                "PMI_FD={socket} is not a connection to a launcher: {cause}"
            ))
        })?;
        // Slurm answers this only once.
        if !mpi::was_initialized() {
            ask(channel, "cmd=init pmi_version=1 pmi_subversion=1\n")?;
        }
        let longest_value: usize = field(&ask(channel, "cmd=get_maxes\n")?, "vallen_max")?;
        let space: String = field(&ask(channel, "cmd=get_my_kvsname\n")?, "kvsname")?;
        let room = longest_value.min(LINE_ROOM.saturating_sub(space.len()));
        // Less the mark and C's final zero.
        let part_length = room.saturating_sub(2).max(1);
        foreign::buffer_output_by_line();
        Ok(Self {
            channel,
            rank,
            size,
            space,
            part_length,
        })
    }

    fn look_up(&self, key: &str) -> Result<Option<String>> {
        let command = format!("cmd=get kvsname={} key={key}\n", self.space);
        let reply = self.channel.request(&command).map_err(lost)?;
        Ok(reply
            .field("value")
            .filter(|_| reply.succeeded())
            .map(String::from))
    }
}

impl Bootstrap for Pmi1 {
    fn launcher(&self) -> &'static str {
        "pmi1"
    }

    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn neighbours(&self) -> Result<Vec<u32>> {
        // Hydra leaves the mapping out when it is too long for a value.
        let Some(mapping) = self
            .look_up("PMI_process_mapping")?
            .filter(|it| !it.is_empty())
        else {
            return Ok(vec![self.rank]);
        };
        mapping::neighbours(&mapping, self.rank, self.size).ok_or_else(|| {
            Error(format!(
                "the launcher's process mapping {mapping:?} is malformed"
            ))
        })
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        check_entry(key, value)?;
        let text = BASE64.encode(value);
        let mut rest = text.as_str();
        for part in 0.. {
            let (piece, after) = rest.split_at(rest.len().min(self.part_length));
            let mark = if after.is_empty() { LAST } else { MORE };
            let (space, key) = (&self.space, part_key(self.rank, key, part));
            ask(
                self.channel,
                &format!("cmd=put kvsname={space} key={key} value={mark}{piece}\n"),
            )?;
            if after.is_empty() {
                break;
            }
            rest = after;
        }
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        accepted(self.channel.barrier(), "cmd=barrier_in").map(drop)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        check_entry(key, &[])?;
        let mut text = String::new();
        for part in 0.. {
            let value = self.look_up(&part_key(rank, key, part))?;
            let value = value.ok_or_else(|| not_published(rank, key))?;
            text += value.trim_start_matches([MORE, LAST]);
            if !value.starts_with(MORE) {
                break;
            }
        }
        let garbled = |cause| {
            Error(format!(
                "the launcher garbled {key:?} of PE {rank}: {cause}"
            ))
        };
        BASE64.decode(text).map_err(garbled)
    }

    fn abort(&self, status: i32, message: &str) -> ! {
        foreign::abort(status, message, || {
            let _ = self.channel.send(&format!("cmd=abort exitcode={status}\n"));
        })
    }

    fn announce_exit(&self, status: i32) {
        foreign::announce_exit(status);
    }

    fn close(&self) {
        if !foreign::is_exiting() {
            let _ = self.channel.request("cmd=finalize\n");
        }
    }
}

/// All ranks share one space of keys.
fn part_key(rank: u32, key: &str, part: u32) -> String {
    format!("ox{rank}-{part}-{key}")
}

fn ask(channel: &Channel, command: &str) -> Result<Line> {
    accepted(channel.request(command), command)
}

fn accepted(reply: io::Result<Line>, command: &str) -> Result<Line> {
    let reply = reply.map_err(lost)?;
    if reply.succeeded() {
        return Ok(reply);
    }
    let command = command.split_ascii_whitespace().next().unwrap_or_default();
    Err(Error(format!(
        "the launcher refused PMI's {command}: {}",
        reply.0.trim()
    )))
}

fn field<T: FromStr>(reply: &Line, name: &str) -> Result<T> {
    let value = reply.field(name).and_then(|value| value.parse().ok());
    value.ok_or_else(|| {
        Error(format!(
            "the launcher's reply has no {name}: {}",
            reply.0.trim()
        ))
    })
}

fn variable<T: FromStr>(name: &str) -> Result<T> {
    let value = env::var(name).ok().and_then(|value| value.parse().ok());
    value.ok_or_else(|| Error(format!("PMI_FD is set, but {name} is not a valid number")))
}

fn lost(cause: io::Error) -> Error {
    Error(format!(
        "the PMI connection to the launcher failed: {cause}"
    ))
}
