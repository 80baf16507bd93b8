//! There is no access to a mirror while a write is outstanding.

use oxshmem::kinds::{Mirror, OnDevice, OnHost};

fn misuse(mirror: &mut Mirror<'_>) {
    let _writing = mirror.write(OnDevice).unwrap();
    let _reading = mirror.read(OnHost).unwrap();
}

fn main() {}
