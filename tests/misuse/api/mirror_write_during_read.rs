//! There is no write to a mirror while a read is outstanding.

use oxshmem::kinds::{Mirror, OnDevice, OnHost};

fn misuse(mirror: &mut Mirror<'_>) {
    let _reading = mirror.read(OnHost).unwrap();
    let _writing = mirror.write(OnDevice).unwrap();
}

fn main() {}
