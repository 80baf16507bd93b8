//! The parameters of scoll `ucc`, and the calls that they choose.

use std::time::Duration;

use oxshmem_framework::{ByteSize, Error, Result, params};

use crate::sys::*;

pub const SHORTEST_PERIOD: Duration = Duration::from_millis(1);

params! {
    pub struct UccParams {
        /// The UCC library, release 1.8 or later: a file name or a path.
        library: String = "libucc.so.1", level = 2;
        /// The devices to use and listen on, such as mlx5_0:1 or eth0. If empty, the RDMA ports and
        /// the interfaces that reach the job's other hosts.
        devices: Vec<String> = "", level = 2;
        /// Which of these it takes.
        operations: Vec<String> = "barrier,broadcast,fcollect,alltoall,alltoallv,reduce,reduce_scatter", level = 4;
        /// It takes no call whose dest is shorter. This does not apply to barrier and alltoallv.
        min_size: ByteSize = "0", level = 4;
        /// It takes no call whose dest is longer, with the same exceptions. 0 is no limit.
        max_size: ByteSize = "0", level = 4;
        /// How often a thread sends what a finished call has left in UCC's queues. Less than 1ms counts
        /// as 1ms.
        progress_period: Duration = "10ms", level = 6;
    }
}

const OPERATIONS: [(&str, ucc_coll_type_t); 7] = [
    ("barrier", UCC_COLL_TYPE_BARRIER),
    ("broadcast", UCC_COLL_TYPE_BCAST),
    ("fcollect", UCC_COLL_TYPE_ALLGATHER),
    ("alltoall", UCC_COLL_TYPE_ALLTOALL),
    ("alltoallv", UCC_COLL_TYPE_ALLTOALLV),
    ("reduce", UCC_COLL_TYPE_ALLREDUCE),
    ("reduce_scatter", UCC_COLL_TYPE_REDUCE_SCATTER),
];

/// The name of an operation, as the parameter has it.
pub fn name_of(operation: ucc_coll_type_t) -> &'static str {
    OPERATIONS
        .iter()
        .find(|it| it.1 == operation)
        .map_or("?", |it| it.0)
}

#[derive(Clone, Copy)]
pub struct Choice {
    /// Each of UCC's operations is a bit.
    operations: ucc_coll_type_t,
    min_size: u64,
    max_size: u64,
}

impl Choice {
    pub fn new(params: &UccParams) -> Result<Self> {
        let bit = |name: &String| match OPERATIONS.iter().find(|it| it.0 == name) {
            Some(found) => Ok(found.1),
            None => Err(Error::failed(format_args!(
                "scoll_ucc_operations has {name:?}, which is not one of {}",
                OPERATIONS.map(|it| it.0).join(", ")
            ))),
        };
        Ok(Self {
            operations: params
                .operations
                .iter()
                .try_fold(0, |all, it| bit(it).map(|bit| all | bit))?,
            min_size: params.min_size.get(),
            max_size: Some(params.max_size.get())
                .filter(|&it| it > 0)
                .unwrap_or(u64::MAX),
        })
    }

    /// `len` is that of `dest`, if it is the same on all members.
    pub fn has(self, operation: ucc_coll_type_t, len: Option<usize>) -> bool {
        let sizes = self.min_size..=self.max_size;
        self.operations & operation != 0 && len.is_none_or(|len| sizes.contains(&(len as u64)))
    }
}
