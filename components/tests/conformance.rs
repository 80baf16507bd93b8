//! The built-in components join the conformance kit.

use oxshmem_components::BUILT_IN;
use oxshmem_framework::conformance::Kit;
use oxshmem_framework::{Atomic, Ctx, MemKind, Scoll, Spml};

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

fn scoll(name: &str) -> Kit<dyn Scoll> {
    Kit::in_list(BUILT_IN, name)
}

#[test]
fn scoll_basic_conforms() {
    scoll("basic").run().assert_passed();
    let in_pieces = scoll("basic").set("eager_limit", 0).set("chunk", "16K");
    in_pieces.run().assert_passed();
}

#[test]
fn scoll_sm_conforms() {
    scoll("sm").run().assert_passed();
    let by_trees = scoll("sm").set("flat_members", 1).set("reduce_split", 0);
    by_trees.run().assert_passed();
}

#[test]
fn scoll_hier_conforms() {
    scoll("hier").run().assert_passed();
    scoll("hier").set("share", 64).run().assert_passed();
}
