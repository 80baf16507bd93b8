//! Every host has a name and a user that are safe on a remote shell's command line.

#![no_main]
#![allow(dead_code)]

#[path = "../../tools/src/bin/oshrun/hosts.rs"]
mod hosts;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(hosts) = oxshmem_fuzz::with_file("", bytes, hosts::Hosts::from_file) {
        for host in hosts.into_list() {
            assert!(host.most.is_none_or(|most| host.slots <= most), "{host:?}");
            for word in host.user.iter().chain([&host.name]) {
                oxshmem_fuzz::assert_is_safe(word);
            }
        }
    }
});
