//! Misuses of the Rust API and of the plugin API do not compile, each for the reason in its
//! `.stderr` file. `TRYBUILD=overwrite` rewrites those.

#[test]
fn misuses_do_not_compile() {
    // One set, so that Cargo checks them all in one run.
    trybuild::TestCases::new().compile_fail("misuse/*/*.rs");
}
