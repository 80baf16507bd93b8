//! The components built into oxshmem. They implement the same interfaces as any plugin.

#![deny(unsafe_code)]

mod atomic_cpu;
mod ctx_host;
mod memkind_host;
mod scoll_basic;
mod scoll_hier;
mod scoll_sm;
mod scratch;
mod spml_shm;

pub use memkind_host::{
    KeptFile, huge_page_size, leave_holes_out_of_dump, make_blocks_private, memory_file,
    unmap_together,
};

oxshmem_framework::plugin! {
    pub static BUILT_IN:
    /// Loads and stores to the memory of PEs on this node.
    spml "shm" => spml_shm::Shm, priority 100;
    /// The processor's atomic instructions, for a job on one node.
    atomic "cpu" => atomic_cpu::Cpu, priority 100;
    /// Ordinary memory, in files that have no name.
    memkind "host" => memkind_host::HostMemory, priority 100;
    /// Contexts for the program's own threads.
    ctx "host" => ctx_host::HostCtx, priority 100;
    /// Collectives of a team on one node, through shared memory.
    scoll "sm" => scoll_sm::Sm, priority 100;
    /// Collectives over several nodes, composed of those within each and between them.
    scoll "hier" => scoll_hier::Hier, priority 80;
    /// Every collective, from puts, gets and atomics. It takes what the others leave.
    scoll "basic" => scoll_basic::Basic, priority 20;
}
