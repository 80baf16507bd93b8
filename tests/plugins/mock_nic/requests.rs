//! Carries each request over a connection of its own, to a thread of the PE that is asked.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use oxshmem_framework::{Error, Host, Result};

const KEY: &str = "requests";
const ANSWERED: u8 = 0;
const FAILED: u8 = 1;

pub struct Requests {
    host: Arc<dyn Host>,
    own: SocketAddr,
    peers: Mutex<BTreeMap<u32, SocketAddr>>,
    server: Option<JoinHandle<io::Result<()>>>,
}

impl Requests {
    pub fn start(host: &Arc<dyn Host>) -> Result<Self> {
        let name = format!("oxshmem-mock-{:x}", RandomState::new().hash_one(()));
        let own = SocketAddr::from_abstract_name(&name)?;
        let (listener, served) = (UnixListener::bind_addr(&own)?, host.clone());
        host.publish(KEY, name.as_bytes())?;
        Ok(Self {
            host: host.clone(),
            own,
            peers: Mutex::default(),
            server: Some(thread::spawn(move || serve(&listener, &*served))),
        })
    }

    fn address_of(&self, pe: u32) -> Result<SocketAddr> {
        let mut peers = self.peers.lock().map_err(Error::failed)?;
        if let Some(address) = peers.get(&pe) {
            return Ok(address.clone());
        }
        let address = SocketAddr::from_abstract_name(self.host.lookup(pe, KEY)?)?;
        Ok(peers.entry(pe).or_insert(address).clone())
    }

    pub fn ask(&self, pe: u32, message: &[u8]) -> Result<Vec<u8>> {
        let mut stream = UnixStream::connect_addr(&self.address_of(pe)?)?;
        stream.write_all(message)?;
        stream.shutdown(Shutdown::Write)?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer)?;
        match answer.pop() {
            Some(ANSWERED) => Ok(answer),
            _ => Err(Error::failed(String::from_utf8_lossy(&answer))),
        }
    }
}

/// Until a message is empty.
fn serve(listener: &UnixListener, host: &dyn Host) -> io::Result<()> {
    loop {
        let (mut stream, mut message) = (listener.accept()?.0, Vec::new());
        if stream.read_to_end(&mut message)? == 0 {
            return Ok(());
        }
        let (answer, outcome) = match host.serve(&message) {
            Ok(answer) => (answer, ANSWERED),
            Err(error) => (error.to_string().into(), FAILED),
        };
        stream.write_all(&[&answer[..], &[outcome]].concat())?;
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        if UnixStream::connect_addr(&self.own).is_ok() {
            let _ = self.server.take().map(JoinHandle::join);
        }
    }
}
