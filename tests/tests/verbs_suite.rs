//! The whole suite over `ib` and `ofi`, on the kernel's software RDMA device.

use oxshmem_tests::{soft_roce, suite};

suite!(ib, soft_roce::ib().sizes(&[3]));
suite!(ofi, soft_roce::ofi().sizes(&[3]));
