//! A server's lines can be taken apart, and a mapping puts a rank among its own neighbours.

#![no_main]
#![allow(dead_code)]

#[path = "../../runtime/bootstrap/src/pmi1/channel.rs"]
mod channel;
#[path = "../../runtime/bootstrap/src/pmi1/mapping.rs"]
mod mapping;
#[path = "../../runtime/bootstrap/src/socket.rs"]
mod socket;

use std::sync::{Mutex, MutexGuard};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut rest = bytes;
    while let Ok(line) = channel::Line::read(&mut rest) {
        let value = line.field("value").filter(|_| line.succeeded());
        if let Some(ranks) = value.and_then(|value| mapping::neighbours(value, 5, 16)) {
            assert!(ranks.contains(&5) && ranks.is_sorted());
        }
    }
});
