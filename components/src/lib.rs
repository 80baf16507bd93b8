//! The components built into oxshmem. They implement the same interfaces as any plugin.

mod atomic_cpu;
mod ctx_host;
mod memkind_host;
mod spml_shm;

pub use memkind_host::{memory_file, ticket_for};

oxshmem_framework::plugin! {
    pub static BUILT_IN:
    spml "shm" => spml_shm::Shm, priority 100;
    atomic "cpu" => atomic_cpu::Cpu, priority 100;
    memkind "host" => memkind_host::HostMemory, priority 100;
    ctx "host" => ctx_host::HostCtx, priority 100;
}
