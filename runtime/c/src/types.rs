//! The tables of `oxshmem/types.h`, as macros: `OXSHMEM_RMA_TYPES` is `rma_types!`. Each calls a macro
//! with every `TYPENAME` and its Rust type, and leaves out `long double`, which Rust lacks.

#![allow(unused_macros, reason = "some tables serve only the headers")]

include!(concat!(env!("OUT_DIR"), "/types.rs"));

macro_rules! each {
    ($family:ident: $($name:literal $type:ty),*) => {
        $($family!($name, $type);)*
    };
}

const _: () = assert!(
    size_of::<std::ffi::c_long>() == 8,
    "the tables are for 64-bit Linux"
);
