//! A space's arrays cannot be used once it is destroyed.

use oxshmem::kinds::Kind;

fn main() {
    oxshmem::run(|job| {
        let space = job.world().create_space(&Kind::HOST, 4096).unwrap();
        let array = space.array::<u8>(1).unwrap();
        space.destroy().unwrap();
        array[0].set(1);
    });
}
