//! Whatever a stranger sends to a node's socket, it gets nothing, and the node starts at once.

#![no_main]
#![allow(dead_code)]

#[path = "../../runtime/src/base"]
mod base {
    mod error;
    pub mod os;

    pub(crate) use self::error::{Error, Result, bail};
}
#[path = "../../runtime/src/job/link.rs"]
mod link;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketType};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (listener, invitation) = link::Listener::open().unwrap();
    let card = postcard::to_stdvec(&invitation).unwrap();
    let name: u128 = postcard::from_bytes(&card).unwrap();
    let address = SocketAddrUnix::new_abstract_name(format!("oxshmem-{name:032x}").as_bytes());
    let stranger = net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None).unwrap();
    net::connect(&stranger, &address.unwrap()).unwrap();
    net::send(&stranger, bytes, SendFlags::empty()).unwrap();

    let _member = link::Link::join(&invitation, 1, 2).unwrap();
    let _first = listener.admit(&invitation, 2).unwrap();
    let heard = net::recv(&stranger, &mut [0; 64], RecvFlags::DONTWAIT);
    assert!(matches!(
        heard,
        Ok((0, _)) | Err(rustix::io::Errno::CONNRESET)
    ));
});
