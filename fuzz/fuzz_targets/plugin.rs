//! Any bytes, as a plugin's file and as its manifest, give components or a reason.

#![no_main]
#![allow(dead_code)]

#[path = "../../framework/src/discovery/elf.rs"]
mod elf;
#[path = "../../framework/src/discovery/manifest.rs"]
mod manifest;

use oxshmem_params::Declaration;

// The framework lets no other crate make these two.
struct BuiltIn {
    description: Description,
}

struct Description {
    framework: &'static str,
    interface: &'static str,
    name: &'static str,
    version: &'static str,
    help: &'static str,
    priority: &'static str,
    params: &'static [Declaration],
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = |path: &_| elf::read_manifest(path, bytes.len() as u64);
    let parsed = match bytes.starts_with(b"abi=") {
        true => manifest::parse(bytes),
        false => oxshmem_fuzz::with_file(".so", bytes, read),
    };
    for param in parsed.into_iter().flatten().flat_map(|each| each.params) {
        param.kind.normalize(param.default);
    }
});
