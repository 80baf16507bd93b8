//! The whole suite, on each back end that needs only this node.

use oxshmem_tests::{Backend, suite};

suite!(direct, Backend::default());
suite!(indirect, Backend::indirect());
