//! Compiles the routines that need C's `long double`.

fn main() {
    println!("cargo::rerun-if-changed=src/long_double.c");
    // Exit and fork handlers point into the library, so it must never be unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    cc::Build::new()
        .file("src/long_double.c")
        .warnings_into_errors(true)
        .flag("-fvisibility=hidden")
        .compile("long_double");
}
