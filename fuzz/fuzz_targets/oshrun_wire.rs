//! A packet that is taken for a message encodes to one that means the same.

#![no_main]

use oxshmem_bootstrap::wire::{Reply, Request, decode, encode};

macro_rules! round_trip {
    ($message:ident, $packet:expr) => {
        if let Some(message) = decode::<$message>($packet) {
            let packet = encode(&message);
            assert_eq!(encode(&decode::<$message>(&packet).unwrap()), packet);
        }
    };
}

libfuzzer_sys::fuzz_target!(|packet: &[u8]| {
    round_trip!(Request, packet);
    round_trip!(Reply, packet);
});
