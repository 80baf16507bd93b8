//! A lent buffer outlives the mirror's use of it.

use oxshmem::kinds::{Kind, Mirror, OnDevice};

fn main() {
    let mut mirror = Mirror::new(&Kind::HOST, 3);
    {
        let mut buffer = [0; 3];
        mirror.lend(&mut buffer).unwrap();
    }
    let _reading = mirror.read(OnDevice).unwrap();
}
