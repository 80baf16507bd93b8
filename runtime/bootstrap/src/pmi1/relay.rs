//! Lets an MPI library in the same process go on using `PMI_FD`.
//!
//! A process has one PMI-1 connection, which can be opened and finalized once, and MPICH shuts the
//! socket down in `MPI_Finalize`. So the real socket is moved aside. In its place MPI finds one to a
//! thread that passes commands on, and answers `init` and `finalize` itself.

use std::io::{self, BufReader};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::DupFlags;
use rustix::net::{self, Shutdown};

use super::channel::{Channel, Line, write_all};
use crate::socket::Socket;

/// Takes over the launcher's socket.
pub(super) fn interpose(original: Socket) -> io::Result<&'static Channel> {
    let original = original.descriptor()?;
    let channel = &*Box::leak(Box::new(Channel::new(Socket::copy_of(original)?)));

    let (ours, theirs) = UnixStream::pair()?;
    let ours = Socket::copy_of(ours)?;
    // SAFETY: the number is open, and it stays so, since this owner is never dropped.
    let mut place = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(original.as_raw_fd()) });
    rustix::io::dup3(theirs, &mut place, DupFlags::CLOEXEC)?;
    let thread = std::thread::Builder::new().name("oxshmem-pmi".into());
    thread.spawn(move || {
        let _ = relay(ours, channel);
        io::Result::Ok(net::shutdown(ours.descriptor()?, Shutdown::Both))
    })?;
    Ok(channel)
}

/// Ends when either side closes, which the other then sees.
fn relay(mpi: Socket, server: &Channel) -> io::Result<()> {
    let mut commands = BufReader::new(mpi);
    loop {
        let mut command = Line::read(&mut commands)?;
        let reply = match command.field("cmd") {
            Some("init") => {
                let code = if command.field("pmi_version") == Some("1") {
                    0
                } else {
                    -1
                };
                format!("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={code}\n")
            }
            Some("finalize") => "cmd=finalize_ack\n".to_owned(),
            Some("barrier_in") => server.barrier()?.0,
            Some("abort") => server.send(&command.0).map(|()| String::new())?,
            Some(_) => server.request(&command.0)?.0,
            // A spawn has a line for each field. Of several in one call, only the last is answered.
            None => {
                while !command.0.ends_with("endcmd\n") {
                    command.0 += &Line::read(&mut commands)?.0;
                }
                if command.field("spawnssofar") == command.field("totspawns") {
                    server.request(&command.0)?.0
                } else {
                    server.send(&command.0).map(|()| String::new())?
                }
            }
        };
        write_all(mpi, &reply)?;
    }
}
