//! Every PE is placed, on a host whose name is safe on a remote shell's command line.

#![no_main]
#![allow(dead_code)]

#[path = "../../tools/src/bin/oshrun/hosts.rs"]
mod hosts;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(hosts) = oxshmem_fuzz::with_file("", bytes, hosts::Hosts::from_file) {
        let placed = hosts.place(1000);
        assert_eq!(placed.iter().map(|host| host.slots).sum::<usize>(), 1000);
        for hosts::Host { name, .. } in placed {
            let is_safe = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
            assert!(
                name.chars().all(is_safe) && !name.starts_with('-'),
                "{name:?}"
            );
        }
    }
});
