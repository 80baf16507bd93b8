//! Reads the tables of types, compiles the routines that need C's widest types, and names the library.

use std::fs;
use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};

/// Changes only if programs that were linked with an earlier release would break.
const SONAME: &str = "liboxshmem.so.1";
const HEADER: &str = "../include/oxshmem/types.h";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=src/long_double.c");
    println!("cargo::rerun-if-changed={HEADER}");
    // Exit and fork handlers point into the library, so it must never be unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{SONAME}");
    cc::Build::new()
        .file("src/long_double.c")
        .warnings_into_errors(true)
        .flag("-fvisibility=hidden")
        .compile("long_double");

    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("types.rs"), tables(&out)?)?;

    // Programs that are linked in the build tree ask for these names too.
    let products = out
        .ancestors()
        .nth(3)
        .expect("OUT_DIR is PROFILE/build/PACKAGE/out");
    for name in [SONAME, "liboshmem.so", "libsma.so"] {
        match std::os::unix::fs::symlink("liboxshmem.so", products.join(name)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => result?,
        }
    }
    Ok(())
}

/// A macro for each table of the header, which the C preprocessor expands.
fn tables(out: &Path) -> Result<String> {
    let mut probe = "#include <types.h>\n#define ROW(A, N, T) ; N : T\n".to_owned();
    for line in fs::read_to_string(HEADER)?.lines() {
        if let Some((name, _)) = line
            .strip_prefix("#define OXSHMEM_")
            .and_then(|it| it.split_once("(X, A)"))
        {
            probe += &format!("@{name} OXSHMEM_{name}(ROW, )\n");
        }
    }
    fs::write(out.join("tables.c"), probe)?;
    let expanded = cc::Build::new()
        .file(out.join("tables.c"))
        .include(Path::new(HEADER).with_file_name(""))
        .flag("-P")
        .expand();
    let mut macros = String::new();
    for table in String::from_utf8_lossy(&expanded).split('@').skip(1) {
        let mut parts = table.split(';').map(str::trim);
        let name = parts.next().unwrap_or_default().to_lowercase();
        let rows = parts.filter_map(|row| {
            let (name, c) = row.strip_prefix('_')?.split_once(':')?;
            Some(format!(
                "$family!({:?}, {});",
                name.trim(),
                in_rust(c.trim())?
            ))
        });
        macros += &format!(
            "macro_rules! {name} {{ ($family:ident) => {{ {} }}; }}\n",
            String::from_iter(rows)
        );
    }
    Ok(macros)
}

fn in_rust(c: &str) -> Option<String> {
    Some(match (c, c.strip_suffix("_t")) {
        ("long double", _) => return None,
        (_, Some("size")) => "u64".into(),
        (_, Some("ptrdiff")) => "i64".into(),
        (_, Some("oxshmem_complexf")) => "runtime::routines::collectives::Complex<f32>".into(),
        (_, Some("oxshmem_complexd")) => "runtime::routines::collectives::Complex<f64>".into(),
        (_, Some(exact)) => exact.replace("uint", "u").replace("int", "i"),
        _ => format!(
            "std::ffi::c_{}",
            c.replace("unsigned", "u")
                .replace("signed", "s")
                .replace(' ', "")
        ),
    })
}
