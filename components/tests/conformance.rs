//! The built-in components join the conformance kit.

use oxshmem_components::BUILT_IN;
use oxshmem_framework::conformance::Kit;
use oxshmem_framework::{Atomic, Ctx, MemKind, Spml};

#[test]
fn spml_shm_conforms() {
    let kit = Kit::<dyn Spml>::in_list(BUILT_IN, "shm");
    kit.run().assert_passed();
}

#[test]
fn atomic_cpu_conforms() {
    let kit = Kit::<dyn Atomic>::in_list(BUILT_IN, "cpu");
    let shm = Kit::<dyn Spml>::in_list(BUILT_IN, "shm");
    kit.over(shm).run().assert_passed();
}

#[test]
fn memkind_host_conforms() {
    let kit = Kit::<dyn MemKind>::in_list(BUILT_IN, "host");
    kit.run().assert_passed();
}

#[test]
fn ctx_host_conforms() {
    let kit = Kit::<dyn Ctx>::in_list(BUILT_IN, "host");
    kit.run().assert_passed();
}
