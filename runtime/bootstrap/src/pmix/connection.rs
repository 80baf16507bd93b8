//! Finds the socket of the PMIx library, which would write to its number whatever that has become.

use std::os::fd::RawFd;
use std::{env, fs};

use rustix::net::{self, SocketAddrAny};

use crate::socket::Socket;

/// The socket that is connected to the server that the environment names.
pub(super) fn find() -> Option<Socket> {
    let servers = Vec::from_iter(env::vars_os().filter_map(|(name, value)| {
        name.to_str()?.strip_prefix("PMIX_SERVER_URI")?;
        let (_, address) = value.to_str()?.rsplit_once("://")?;
        Some(SocketAddrAny::from(
            address.parse::<std::net::SocketAddr>().ok()?,
        ))
    }));
    let mut numbers = fs::read_dir("/proc/self/fd").ok()?.flatten();
    numbers.find_map(|entry| {
        let socket = Socket::at(entry.file_name().to_str()?.parse::<RawFd>().ok()?)?;
        let peer = net::getpeername(socket.descriptor().ok()?).ok()??;
        servers.contains(&peer).then_some(socket)
    })
}
