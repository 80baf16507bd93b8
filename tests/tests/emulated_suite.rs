//! The suite with small jobs and few iterations, for the emulator of `tests/rigs/aarch64`.

use oxshmem_tests::{Backend, suite};

suite!(direct, Backend::default().divisor(50).sizes(&[2, 3]));
suite!(indirect, Backend::indirect().divisor(50).sizes(&[3]));
