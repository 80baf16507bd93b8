//! Compiles the library's own kernels to the PTX that is checked in, so that a build needs no nvcc.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::decompress_to_vec_zlib;

use crate::command::run;
use crate::packages::place_of;

const SOURCE: &str = "plugins/gpu-ctx/kernels/kernels.cu";
const PACKED: &str = "plugins/gpu-ctx/kernels/kernels.ptx.z";

/// This nvcc marks its output for its own release and for sm_75, and no older driver would take it.
/// The code needs neither, which `ptxas` confirms.
fn compile() -> Result<Vec<u8>> {
    let (tools, ptx) = (place_of("cuda/nvidia/cu13/bin"), place_of("kernels.ptx"));
    let flags = [
        "-arch=compute_75",
        "-ptx",
        "-Werror=all-warnings",
        "-Iruntime/include",
    ];
    run(Command::new(tools.join("nvcc"))
        .args(flags)
        .args([SOURCE, "-o"])
        .arg(&ptx))?;
    let lines = fs::read_to_string(&ptx)?;
    let lines = lines.split_inclusive('\n').filter_map(|line| match line {
        _ if line.starts_with(".version") => Some(".version 6.3\n"),
        _ if line.starts_with(".target") => Some(".target sm_70\n"),
        // A hint for compute-sanitizer, from PTX 8.3.
        _ if line.contains("used_bytes_mask") || line.starts_with("//") => None,
        _ => Some(line),
    });
    let text = String::from_iter(lines);
    fs::write(&ptx, &text)?;
    let object = place_of("kernels.cubin");
    run(Command::new(tools.join("ptxas"))
        .args(["-arch=sm_90", "-o"])
        .args([&object, &ptx]))?;
    Ok(text.into_bytes())
}

pub fn regenerate() -> Result<()> {
    Ok(fs::write(PACKED, compress_to_vec_zlib(&compile()?, 9))?)
}

pub fn check() -> Result<()> {
    let is_current = decompress_to_vec_zlib(&fs::read(PACKED)?).ok() == Some(compile()?);
    ensure!(
        is_current,
        "{PACKED} is out of date: run `cargo xtask kernels`"
    );
    Ok(())
}
