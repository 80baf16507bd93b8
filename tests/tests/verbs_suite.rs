//! The whole suite over `ib`, on the kernel's software RDMA device.

use oxshmem_tests::{soft_roce, suite};

suite!(ib, soft_roce::ib().sizes(&[3]));
