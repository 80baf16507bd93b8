//! The CPU cannot look at a mirror's device side.

use oxshmem::kinds::{Mirror, OnDevice};

fn misuse(mirror: &Mirror<'_>) -> u8 {
    mirror.read(OnDevice).unwrap()[0]
}

fn main() {}
