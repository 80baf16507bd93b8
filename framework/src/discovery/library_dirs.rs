/// Where a prefix may have its library. `cargo xtask` includes this too, so that it need not wait for
/// this crate to be built.
const LIBRARY_DIRS: [&str; 4] = [
    "lib",
    "lib64",
    "lib/x86_64-linux-gnu",
    "lib/aarch64-linux-gnu",
];
