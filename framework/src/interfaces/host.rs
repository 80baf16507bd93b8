//! What the runtime does for a component.

use std::sync::Arc;

use crate::bridge::interface;
use crate::{Job, Spml};

interface! {
    /// The runtime, as one component sees it. Any thread may call it.
    pub trait Host through HostTable {
        /// The job that the component is to serve.
        fn job(&self) -> Result<Job>;

        /// Whether the user's list for its framework names this component, as `--mca spml shm,ucx`
        /// does. One that is not safe everywhere declines unless it is named.
        fn is_named(&self) -> Result<bool>;

        /// Prints `text` if `<framework>_base_verbose` is at least `level`. Level 0 is a warning,
        /// shown once per job. `oshinfo` shows what a query logs at level 1, so name the library's
        /// release and the devices there.
        fn log(&self, level: u32, text: &str) -> Result<()>;

        /// Makes `value`, of at most 64 KiB, known to this component on other PEs. Call it in
        /// `start`, with a short key of lower-case letters.
        fn publish(&self, key: &str, value: &[u8]) -> Result<()>;

        /// What this component published on `pe`. It works once start-up is over and may ask the
        /// launcher, so call it on first use and remember the answer.
        fn lookup(&self, pe: u32, key: &str) -> Result<Vec<u8>>;

        /// The name of the machine that `pe` runs on, for messages.
        fn host_name(&self, pe: u32) -> Result<String>;

        /// The PEs on this PE's node, itself included, in ascending order.
        fn node_pes(&self) -> Result<Vec<u32>>;

        /// The network interfaces, such as `eth0`, that reach the job's other hosts, so that a
        /// transport need listen on no others. With no other host, it is the loopback interface.
        fn interfaces(&self) -> Result<Vec<String>>;

        /// For an atomic component, the selected spml with the widest reach.
        fn transport(&self) -> Result<Option<Arc<dyn Spml>>>;

        /// Answers a [`Channel::request`](crate::Channel::request) that has reached this PE. It
        /// makes no call to an spml.
        fn serve(&self, message: &[u8]) -> Result<Vec<u8>>;

        /// Ends the job with `message`, for a thread that has no caller to return an error to.
        /// It returns only where the program outlives its job, as a Python program does.
        fn end_job(&self, message: &str) -> Result<()>;
    }
}
