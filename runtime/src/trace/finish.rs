//! The end of a trace under a launcher that does not merge it.
//!
//! Nodes need not share a file system, so the parts travel to PE 0 as the program's data would.

use std::fs::{self, File};
use std::io::{self, Write};
use std::process::{Command, Stdio};

use oxshmem_framework::Result;

use super::{Tracer, part, part_of};
use crate::context::CtxHandle;
use crate::failure::Op;
use crate::transfer::Completion::OnReturn;
use crate::{lock, mca};

/// What a PE offers at a time: a length, and up to `PIECE` bytes.
const BUFFER: usize = 256 << 10;
const LENGTH: usize = size_of::<usize>();
const PIECE: usize = BUFFER - LENGTH;

impl Tracer {
    /// Collective over the job. Trouble with the trace is a warning, and loses no part.
    pub(super) fn gather_and_merge(&self, op: Op) -> Result<()> {
        let world = op.world;
        if world.node.pes.len() < world.n_pes as usize {
            self.gather(op)?;
        }
        // Every part is complete, and those that were sent are gone.
        op.barrier_all()?;
        if world.pe == 0
            && let Err(error) = self.merge()
        {
            let file = self.file.display();
            let warning = format!("the trace is not merged ({error}); run oshtrace {file}");
            world.launcher.link.warn(&warning);
        }
        Ok(())
    }

    fn gather(&self, op: Op) -> Result<()> {
        let world = op.world;
        let warn = |cause: &str| {
            let warning = format!("the trace's parts stay on their nodes: {cause}");
            world.launcher.link.warn(&warning);
        };
        let Some(buffer) = op.allocate(BUFFER, 1, false)? else {
            warn("the symmetric heap has no 256 KiB left to send them through");
            return Ok(());
        };
        let is_remote = world.node.pes[0] != 0;
        let mut recorder = lock(&self.recorder);
        let contents = if is_remote { recorder.contents() } else { &[] };
        let mut pieces = contents.chunks(PIECE);
        let (issuer, mut saved) = (op.on(CtxHandle::DEFAULT)?, Ok(()));
        let mut packet = vec![0; BUFFER];
        for round in 0.. {
            let piece = pieces.next().unwrap_or_default();
            packet[..LENGTH].copy_from_slice(&piece.len().to_ne_bytes());
            packet[LENGTH..][..piece.len()].copy_from_slice(piece);
            // SAFETY: the packet is as long as the buffer.
            unsafe { issuer.put(buffer, packet.as_ptr(), BUFFER, world.pe, OnReturn) }?;
            op.barrier_all()?;
            let remote = (0..world.n_pes).filter(|&pe| world.node.index_of(pe).is_none());
            for pe in remote.take_while(|_| world.pe == 0) {
                // SAFETY: as above.
                unsafe { issuer.get(packet.as_mut_ptr(), buffer, BUFFER, pe, OnReturn) }?;
                let piece = &packet[LENGTH..][..bytemuck::pod_read_unaligned(&packet[..LENGTH])];
                saved = saved.and_then(|()| self.save(pe, piece, round == 0));
            }
            let state = [(pieces.len() == 0).into(), saved.is_ok().into()];
            match world.teams.world().least(op, state)? {
                [_, 0] => {
                    saved.unwrap_or_else(|error: io::Error| warn(&error.to_string()));
                    break;
                }
                [0, _] => {}
                _ if is_remote => {
                    let _ = fs::remove_file(part_of(&self.file, world.pe));
                    let _ = fs::remove_dir(part::directory(&self.file));
                    break;
                }
                _ => break,
            }
        }
        op.free(buffer)
    }

    /// Under another name than the original's, which may be in this very directory.
    fn save(&self, pe: u32, piece: &[u8], is_first: bool) -> io::Result<()> {
        let copy = part_of(&self.file, pe).with_added_extension("copy");
        let mut file = match is_first {
            true => File::create(copy)?,
            false => File::options().append(true).open(copy)?,
        };
        file.write_all(piece)
    }

    fn merge(&self) -> io::Result<()> {
        let tool = mca::own_launch().prefix.and_then(|prefix| {
            let installed = ["bin/oshtrace", "oshtrace"].map(|tool| prefix.join(tool));
            installed.into_iter().find(|tool| tool.is_file())
        });
        let mut command = Command::new(tool.unwrap_or("oshtrace".into()));
        command.arg(&self.file).stdin(Stdio::null());
        match command.status()? {
            status if status.success() => Ok(()),
            status => Err(io::Error::other(status.to_string())),
        }
    }
}
