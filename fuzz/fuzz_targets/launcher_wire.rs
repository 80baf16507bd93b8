//! A packet that is taken for a message encodes to one that means the same.

#![no_main]
#![allow(dead_code)]

#[path = "../../runtime/bootstrap/src/joined/messages.rs"]
mod hub;

use oxshmem_bootstrap::wire::{self, Reply, Request, decode, encode};

macro_rules! round_trip {
    ($message:ty, $packet:expr) => {
        if let Some(message) = decode::<$message>($packet) {
            let packet = encode(&message);
            assert_eq!(encode(&decode::<$message>(&packet).unwrap()), packet);
        }
    };
}

libfuzzer_sys::fuzz_target!(|packet: &[u8]| {
    round_trip!(Request, packet);
    round_trip!(Reply, packet);
    round_trip!(hub::Hello, packet);
    round_trip!(hub::Request, packet);
    round_trip!(hub::Reply, packet);
});
