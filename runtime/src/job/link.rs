//! Passes descriptors between the PEs of a node, through the first of them.
//!
//! The socket has an abstract name, so it leaves no file, and exists only while they meet. Anyone
//! can connect to it; only a process of the same user that knows the secret, which travels through
//! the launcher or a collective, gets anything from it.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::os::is_same_user;
use crate::base::{Error, Result, bail};

const MAX_MESSAGE: usize = 8 << 10;
/// How many PEs speak at once. Each turn wakes every PE, so more would be quicker. But a process
/// with threads waits for milliseconds whenever its table of descriptors grows, first at 64.
const TURN: usize = 12;
const MAX_DESCRIPTORS: usize = 8 * TURN;
/// Connections that have not spoken yet, beyond one for each PE. The oldest makes room.
const MAX_STRANGERS: usize = 64;
/// How long descriptors in flight may stay at the limit of open files.
const CONGESTION_LIMIT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize, Clone)]
pub(crate) struct Invitation {
    name: u128,
    secret: u128,
}

impl Invitation {
    pub fn random() -> Result<Self> {
        Ok(Self {
            name: random()?,
            secret: random()?,
        })
    }

    pub fn to_words(&self) -> [u64; 4] {
        [self.name, self.name >> 64, self.secret, self.secret >> 64].map(|word| word as u64)
    }

    /// The invitation to the socket of `pe`, from random words that a team shares.
    pub fn from_words(words: [u64; 4], pe: u32) -> Self {
        let [a, b, c, d] = words.map(u128::from);
        Self {
            name: (a | b << 64) ^ u128::from(pe),
            secret: c | d << 64,
        }
    }

    fn address(&self) -> Result<SocketAddrUnix> {
        let name = format!("oxshmem-{:032x}", self.name);
        SocketAddrUnix::new_abstract_name(name.as_bytes()).map_err(explain)
    }
}

#[derive(Serialize, Deserialize)]
struct Greeting {
    secret: u128,
    rank: usize,
}

pub(crate) struct Listener(OwnedFd);

impl Listener {
    pub fn open() -> Result<(Self, Invitation)> {
        let invitation = Invitation::random()?;
        Ok((Self::at(&invitation)?, invitation))
    }

    pub fn at(invitation: &Invitation) -> Result<Self> {
        let socket = new_socket()?;
        net::bind(&socket, &invitation.address()?).map_err(explain)?;
        net::listen(&socket, i32::MAX).map_err(explain)?;
        Ok(Self(socket))
    }

    /// Waits for the node's other PEs.
    pub fn admit(self, invitation: &Invitation, pes: usize) -> Result<Link> {
        let mut admitted: Vec<Option<OwnedFd>> = (1..pes).map(|_| None).collect();
        let mut missing = pes - 1;
        let mut unknown: Vec<OwnedFd> = Vec::new();
        while missing > 0 {
            let sockets = unknown.iter().chain([&self.0]);
            let mut polled: Vec<_> = sockets
                .map(|each| PollFd::new(each, PollFlags::IN))
                .collect();
            retry_on_intr(|| poll(&mut polled, None)).map_err(explain)?;
            let ready = polled.iter().position(|each| !each.revents().is_empty());
            let Some(speaker) = ready.filter(|&ready| ready < unknown.len()) else {
                let socket = net::accept_with(&self.0, SocketFlags::CLOEXEC).map_err(explain)?;
                if is_same_user(&socket) {
                    unknown.push(socket);
                }
                if unknown.len() > missing + MAX_STRANGERS {
                    unknown.remove(0);
                }
                continue;
            };
            let socket = unknown.remove(speaker);
            if let Ok((Greeting { secret, rank }, _)) = try_receive(&socket)
                && secret == invitation.secret
                && let Some(place @ None) = admitted.get_mut(rank.wrapping_sub(1))
            {
                *place = Some(socket);
                missing -= 1;
            }
        }
        let sockets = admitted.into_iter().flatten().collect();
        Ok(Link {
            sockets,
            rank: 0,
            pes,
        })
    }
}

pub(crate) struct Link {
    /// The first PE has one to each other, and they have one to it.
    sockets: Vec<OwnedFd>,
    rank: usize,
    pes: usize,
}

impl Link {
    /// For a PE with no neighbours.
    pub fn alone() -> Self {
        let (sockets, rank, pes) = (Vec::new(), 0, 1);
        Self { sockets, rank, pes }
    }

    pub fn join(invitation: &Invitation, rank: usize, pes: usize) -> Result<Self> {
        let socket = new_socket()?;
        let address = invitation.address()?;
        retry_on_intr(|| net::connect(&socket, &address)).map_err(explain)?;
        if !is_same_user(&socket) {
            bail!("the node's socket belongs to another user");
        }
        let secret = invitation.secret;
        send(&socket, &Greeting { secret, rank }, &[])?;
        let sockets = vec![socket];
        Ok(Self { sockets, rank, pes })
    }

    /// Gives every PE of the node the value, of any size, that the first of them makes.
    pub fn broadcast<T: Serialize + DeserializeOwned>(
        &self,
        make: impl FnOnce() -> T,
    ) -> Result<T> {
        const PART: usize = MAX_MESSAGE - 16;
        if self.rank == 0 {
            let value = make();
            let bytes = postcard::to_stdvec(&value).map_err(Error::failed)?;
            // A short part, which may be empty, is the last.
            for start in (0..=bytes.len()).step_by(PART) {
                let part = &bytes[start..bytes.len().min(start + PART)];
                for socket in &self.sockets {
                    send(socket, &part, &[])?;
                }
            }
            return Ok(value);
        }
        let mut bytes = Vec::new();
        loop {
            let (part, _): (Vec<u8>, _) = receive(&self.sockets[0])?;
            bytes.extend(&part);
            if part.len() < PART {
                return postcard::from_bytes(&bytes).map_err(Error::failed);
            }
        }
    }

    /// Gives `own` and its descriptors to every other PE of the node, and theirs to `take`, in the
    /// node's order.
    pub fn exchange<T: Serialize + DeserializeOwned>(
        &self,
        own: &T,
        descriptors: &[OwnedFd],
        mut take: impl FnMut(usize, T, Vec<OwnedFd>) -> Result<()>,
    ) -> Result<()> {
        let own = postcard::to_stdvec(own).map_err(Error::failed)?;
        let own = (&own[..], descriptors);
        for first in (0..self.pes).step_by(TURN) {
            let turn = first..self.pes.min(first + TURN);
            let heard = match self.rank {
                0 => self.lead(turn.clone(), own)?,
                _ => self.follow(turn.clone(), own)?,
            };
            let speakers = turn.filter(|&speaker| speaker != self.rank);
            for (speaker, (bytes, descriptors)) in speakers.zip(heard) {
                let message = postcard::from_bytes(&bytes).map_err(Error::failed)?;
                take(speaker, message, descriptors)?;
            }
        }
        Ok(())
    }

    /// Hears the speakers of `turn`, and tells each PE what the others among them said.
    fn lead(&self, turn: Range<usize>, own: Saying<'_>) -> Result<Vec<Heard>> {
        let mut heard = Vec::new();
        for socket in &self.sockets[turn.start.max(1) - 1..turn.end - 1] {
            heard.extend(receive_sayings(socket)?);
        }
        let others = heard.iter().map(|it| (&it.0[..], &it.1[..]));
        let all = turn.contains(&0).then_some(own).into_iter().chain(others);
        for (rank, socket) in (1..).zip(&self.sockets) {
            let news = turn.clone().zip(all.clone()).filter(|it| it.0 != rank);
            send_sayings(socket, &Vec::from_iter(news.map(|it| it.1)))?;
        }
        Ok(heard)
    }

    fn follow(&self, turn: Range<usize>, own: Saying<'_>) -> Result<Vec<Heard>> {
        let (socket, speaks) = (&self.sockets[0], turn.contains(&self.rank));
        if speaks {
            send_sayings(socket, &[own])?;
        }
        let mut heard = Vec::new();
        while heard.len() + usize::from(speaks) < turn.len() {
            heard.extend(receive_sayings(socket)?);
        }
        Ok(heard)
    }
}

/// One PE's encoded message, and its descriptors.
type Saying<'a> = (&'a [u8], &'a [OwnedFd]);
type Heard = (Vec<u8>, Vec<OwnedFd>);

/// In one packet if they fit, and otherwise in one each.
fn send_sayings(socket: &OwnedFd, sayings: &[Saying<'_>]) -> Result<()> {
    /// For a saying's two counts.
    const FRAMING: usize = 8;
    let len: usize = sayings.iter().map(|it| it.0.len() + FRAMING).sum();
    for packet in sayings.chunks(if len <= MAX_MESSAGE { TURN } else { 1 }) {
        let messages = Vec::from_iter(packet.iter().map(|it| (it.0, it.1.len())));
        let descriptors = packet.iter().flat_map(|it| it.1).map(AsFd::as_fd);
        send(socket, &messages, &Vec::from_iter(descriptors))?;
    }
    Ok(())
}

fn receive_sayings(socket: &OwnedFd) -> Result<impl Iterator<Item = Heard>> {
    let (messages, descriptors): (Vec<(Vec<u8>, usize)>, _) = receive(socket)?;
    let mut descriptors = descriptors.into_iter();
    let attach = move |(bytes, count)| (bytes, descriptors.by_ref().take(count).collect());
    Ok(messages.into_iter().map(attach))
}

fn random() -> Result<u128> {
    let mut bytes = [0; 16];
    let flags = rustix::rand::GetRandomFlags::empty();
    retry_on_intr(|| rustix::rand::getrandom(&mut bytes, flags)).map_err(explain)?;
    Ok(u128::from_ne_bytes(bytes))
}

fn new_socket() -> Result<OwnedFd> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    net::socket_with(family, kind, SocketFlags::CLOEXEC, None).map_err(explain)
}

fn send(socket: &OwnedFd, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(Error::failed)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    let start = Instant::now();
    loop {
        match net::sendmsg(
            socket,
            &[IoSlice::new(&bytes)],
            &mut control,
            SendFlags::NOSIGNAL,
        ) {
            Ok(_) => return Ok(()),
            Err(Errno::INTR) => {}
            // Descriptors that others have yet to receive count against our limit.
            Err(Errno::TOOMANYREFS) if start.elapsed() < CONGESTION_LIMIT => {
                thread::sleep(Duration::from_micros(200));
            }
            Err(error) => return Err(explain(error)),
        }
    }
}

fn receive<T: DeserializeOwned>(socket: &OwnedFd) -> Result<(T, Vec<OwnedFd>)> {
    try_receive(socket).map_err(explain)
}

/// For a stranger's packet too, whose faults need no explaining and must cost no time.
fn try_receive<T: DeserializeOwned>(socket: &OwnedFd) -> Result<(T, Vec<OwnedFd>), Errno> {
    let mut bytes = [0; MAX_MESSAGE];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(&mut bytes)];
    let received =
        retry_on_intr(|| net::recvmsg(socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC))?;
    if received.flags.contains(ReturnFlags::CTRUNC) {
        return Err(Errno::MFILE);
    }
    if received.bytes == 0 {
        return Err(Errno::CONNRESET);
    }
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    let message = postcard::from_bytes(&bytes[..received.bytes]).or(Err(Errno::BADMSG))?;
    Ok((message, descriptors))
}

fn explain(error: Errno) -> Error {
    match error {
        Errno::MFILE | Errno::TOOMANYREFS => {
            Error::failed("too many open files; raise the limit (ulimit -n)")
        }
        Errno::CONNRESET | Errno::CONNREFUSED | Errno::PIPE => {
            // That PE's own message, or the launcher's, names the cause: let it come first.
            thread::sleep(Duration::from_millis(500));
            Error::failed("another PE of this node ended during start-up")
        }
        _ => Error::failed(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strangers_get_nothing_and_hold_nobody_up() {
        let (listener, invitation) = Listener::open().unwrap();
        let connect = || {
            let socket = new_socket().unwrap();
            net::connect(&socket, &invitation.address().unwrap()).unwrap();
            socket
        };
        let (silent, babbling) = (connect(), connect());
        net::send(&babbling, b"\xff\xff\xffjunk", SendFlags::empty()).unwrap();
        let guess = Invitation {
            secret: !invitation.secret,
            ..invitation
        };
        let impostor = Link::join(&guess, 1, 2).unwrap();
        let member = Link::join(&invitation, 1, 2).unwrap();

        let first = listener.admit(&invitation, 2).unwrap();
        let swap = |link: Link, own: u8| {
            let mut heard = None;
            let take = |_, theirs, descriptors: Vec<OwnedFd>| {
                heard = Some((theirs, descriptors.len()));
                Ok(())
            };
            link.exchange(&own, &[new_socket().unwrap()], take).unwrap();
            heard
        };
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(swap(member, 1), Some((0, 1))));
            assert_eq!(swap(first, 0), Some((1, 1)));
        });
        for stranger in [&silent, &babbling, &impostor.sockets[0]] {
            let heard = net::recv(stranger, &mut [0; 64], RecvFlags::empty());
            assert!(matches!(heard, Ok((0, _)) | Err(Errno::CONNRESET)));
        }
    }

    #[test]
    fn every_pe_hears_the_others_in_order_however_much_they_say() {
        const PES: usize = 2 * TURN + 1;
        let (listener, invitation) = Listener::open().unwrap();
        let join = |rank| Link::join(&invitation, rank, PES).unwrap();
        let mut links = Vec::from_iter((1..PES).map(join));
        links.push(listener.admit(&invitation, PES).unwrap());
        // Only the first turn fits one packet.
        let text = |rank: usize| vec![rank as u8; 60 * rank];
        let talk = |link: &Link| {
            let own = Vec::from_iter((0..link.rank % 3).map(|_| new_socket().unwrap()));
            let mut heard = Vec::new();
            let take = |rank, said: Vec<u8>, descriptors: Vec<OwnedFd>| {
                assert_eq!((said, descriptors.len()), (text(rank), rank % 3));
                heard.push(rank);
                Ok(())
            };
            link.exchange(&text(link.rank), &own, take).unwrap();
            assert!(heard.into_iter().eq((0..PES).filter(|&it| it != link.rank)));
            let long = link.broadcast(|| vec![link.rank as u8 + 7; 20_000]);
            assert_eq!(long.unwrap(), [7; 20_000]);
        };
        thread::scope(|scope| links.iter().for_each(|it| _ = scope.spawn(|| talk(it))));
    }

    /// A PE that hangs up is given half a second for its own message. A stranger is not.
    #[test]
    fn strangers_that_hang_up_do_not_slow_start_up() {
        let (listener, invitation) = Listener::open().unwrap();
        for _ in 0..100 {
            net::connect(new_socket().unwrap(), &invitation.address().unwrap()).unwrap();
        }
        let _member = Link::join(&invitation, 1, 2).unwrap();
        let start = Instant::now();
        listener.admit(&invitation, 2).unwrap();
        assert!(start.elapsed() < Duration::from_secs(20));
    }

    #[test]
    fn another_user_is_refused_even_with_the_secret() {
        if !rustix::process::geteuid().is_root() {
            return eprintln!("skipped: only root can act as another user");
        }
        let (listener, invitation) = Listener::open().unwrap();
        let as_nobody = || {
            rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65534)).unwrap();
            let (socket, secret) = (new_socket().unwrap(), invitation.secret);
            net::connect(&socket, &invitation.address().unwrap()).unwrap();
            send(&socket, &Greeting { secret, rank: 1 }, &[]).unwrap();
            socket
        };
        let stranger = thread::scope(|scope| scope.spawn(as_nobody).join().unwrap());
        let _member = Link::join(&invitation, 1, 2).unwrap();
        let _first = listener.admit(&invitation, 2).unwrap();
        let heard = net::recv(stranger, &mut [0; 64], RecvFlags::DONTWAIT);
        assert!(matches!(heard, Ok((0, _)) | Err(Errno::CONNRESET)));
    }
}
