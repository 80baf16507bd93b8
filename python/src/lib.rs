//! `oxshmem._native`: the runtime's routines, on addresses. The package's Python code keeps the memory
//! at those addresses alive, and is the only caller. `oxshmem/_native.pyi` lists what is here.

/// The name that traces give a method.
macro_rules! routine {
    ($name:literal) => {
        const { oxshmem::routines::Routine::new(concat!("oxshmem.", $name, "\0")) }
    };
}

mod calls;
mod dlpack;
mod group;
mod job;
mod space;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        dlpack::{address_of, describe, export},
        group::Group,
        job::{Job, Lease, is_launched, unique_id},
        space::Space,
    };
}
