//! The whole suite, on each back end that needs only this node.

use oxshmem_tests::{Backend, suite};

suite!(direct, Backend::default());
suite!(indirect, Backend::indirect());
suite!(
    unmoved,
    Backend::default()
        .with_unmoved_variables()
        .divisor(50)
        .sizes(&[3])
);
