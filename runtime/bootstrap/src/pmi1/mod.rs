//! The PMI-1 wire protocol, as served by MPICH's Hydra and `srun --mpi=pmi2`.

mod channel;
mod mapping;
mod relay;

use std::os::fd::AsRawFd;
use std::str::FromStr;
use std::{env, io};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;

use crate::socket::Socket;
use crate::{Bootstrap, Error, Result, check_entry, foreign, mpi, not_published, streams};
use channel::{Channel, Line};

pub(crate) const FD_VARIABLE: &str = "PMI_FD";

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
        if mpi::was_finalized() {
            return Err(Error(
                "MPI_Finalize has closed the connection to the launcher; \
                 call shmem_init for the first time before it"
                    .into(),
            ));
        }
        let socket = socket().ok_or_else(|| {
            Error(format!(
                "{FD_VARIABLE}={} is set, but this process does not have that connection to the \
                 launcher. A program and its wrappers must leave inherited descriptors open",
                env::var(FD_VARIABLE).unwrap_or_default()
            ))
        })?;
        let channel = relay::interpose(socket).map_err(lost)?;
        // Slurm answers this only once.
        if !mpi::was_initialized() {
            ask(channel, "cmd=init pmi_version=1 pmi_subversion=1\n")?;
        }
        let longest_value: usize = field(&ask(channel, "cmd=get_maxes\n")?, "vallen_max")?;
        let space: String = field(&ask(channel, "cmd=get_my_kvsname\n")?, "kvsname")?;
        let room = longest_value.min(LINE_ROOM.saturating_sub(space.len()));
        // Less the mark and C's final zero.
        let part_length = room.saturating_sub(2).max(1);
        streams::buffer_output_by_line();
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
        // Flux has no mapping, and Hydra leaves out one that is too long for a value.
        let mapping = self.look_up("PMI_process_mapping")?.unwrap_or_default();
        let known = mapping::neighbours(&mapping, self.rank, self.size);
        Ok(known.unwrap_or_else(|| (0..self.size).collect()))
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

    /// PMI-1 cannot take a value back.
    fn set_active(&self, _active: bool) {}

    fn abort(&self, status: i32, message: &str) -> ! {
        foreign::abort(status, message, || {
            let _ = self.channel.send(&format!("cmd=abort exitcode={status}\n"));
        })
    }

    fn is_foreign(&self) -> bool {
        true
    }

    fn close(&self) {
        let _ = self.channel.request("cmd=finalize\n");
    }
}

/// The socket that the environment names, if it is one of a pair that another process made. The
/// number may since have gone to a file or a connection of the program's.
pub(crate) fn socket() -> Option<Socket> {
    let socket = Socket::at(variable(FD_VARIABLE).ok()?)?;
    let descriptor = socket.descriptor().ok()?;
    let peer = rustix::net::getpeername(descriptor).ok()??;
    let is_pair = peer.addr_len() as usize == size_of::<libc::sa_family_t>();
    let mut maker = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut len = size_of_val(&maker) as libc::socklen_t;
    // SAFETY: it stores at most `len` bytes. rustix refuses the 0 of another namespace's process.
    unsafe {
        let (number, place) = (descriptor.as_raw_fd(), (&raw mut maker).cast());
        libc::getsockopt(number, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut len)
    };
    (is_pair && maker.pid as u32 != std::process::id()).then_some(socket)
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
