//! The end of a trace under a launcher that does not merge it.
//!
//! Nodes need not share a file system, so the parts travel to PE 0 as the program's data would.

use std::fs::{self, File};
use std::io::{self, Write};
use std::process::{Command, Stdio};

use super::{Tracer, part, part_of};
use crate::base::{Result, lock};
use crate::job;
use crate::team::{self, Wanted};
use crate::world::World;

/// What a PE offers at a time: a length, and up to `PIECE` bytes.
const BUFFER: usize = 256 << 10;
const LENGTH: usize = size_of::<usize>();
const PIECE: usize = BUFFER - LENGTH;

impl Tracer {
    /// Collective over the job. Trouble with the trace is a warning, and loses no part.
    pub(super) fn gather_and_merge(&self, world: &World) -> Result<()> {
        if world.job.spans_nodes() {
            self.gather(world)?;
        }
        // Every part is complete, and those that were sent are gone.
        world.barrier_all()?;
        if world.job.pe == 0
            && let Err(error) = self.merge()
        {
            let file = self.file.display();
            let warning = format!("the trace is not merged ({error}); run oshtrace {file}");
            world.job.launcher.link.warn(&warning);
        }
        Ok(())
    }

    fn gather(&self, world: &World) -> Result<()> {
        let warn = |cause: &str| {
            let warning = format!("the trace's parts stay on their nodes: {cause}");
            world.job.launcher.link.warn(&warning);
        };
        let (group, wanted) = (
            &world.teams.world.group,
            Wanted {
                len: BUFFER,
                align: 1,
                zeroed: false,
            },
        );
        let Ok(buffer) = team::allocate(group, &world.memory.heap, wanted, |own| own.map(drop))?
        else {
            warn("the symmetric heap has no 256 KiB left to send them through");
            return Ok(());
        };
        let is_remote = world.job.node.pes[0] != 0;
        let mut recorder = lock(&self.recorder);
        let contents = if is_remote { recorder.contents() } else { &[] };
        let mut pieces = contents.chunks(PIECE);
        let (buffer, mut saved) = (world.memory.dest(buffer, BUFFER)?, Ok(()));
        let mut packet = vec![0; BUFFER];
        for round in 0.. {
            let piece = pieces.next().unwrap_or_default();
            packet[..LENGTH].copy_from_slice(&piece.len().to_ne_bytes());
            packet[LENGTH..][..piece.len()].copy_from_slice(piece);
            buffer.own().span_mut().copy_from(packet[..].into());
            world.barrier_all()?;
            let remote = (0..world.job.n_pes).filter(|&pe| world.job.node.rank_of(pe).is_none());
            for pe in remote.take_while(|_| world.job.pe == 0) {
                world
                    .context()
                    .get(packet.as_mut_slice().into(), buffer, pe)?;
                let piece = &packet[LENGTH..][..bytemuck::pod_read_unaligned(&packet[..LENGTH])];
                saved = saved.and_then(|()| self.save(pe, piece, round == 0));
            }
            let state = [(pieces.len() == 0).into(), saved.is_ok().into()];
            match group.least(state)? {
                [_, 0] => {
                    saved.unwrap_or_else(|error: io::Error| warn(&error.to_string()));
                    break;
                }
                [0, _] => {}
                _ if is_remote => {
                    let _ = fs::remove_file(part_of(&self.file, world.job.pe));
                    let _ = fs::remove_dir(part::directory(&self.file));
                    break;
                }
                _ => break,
            }
        }
        world.memory.heap.blocks.free(buffer.offset());
        Ok(())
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
        let tool = job::own_launch().prefix.and_then(|prefix| {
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
