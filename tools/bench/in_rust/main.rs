//! The programs of `oshbench` in the safe Rust API. `OSHBENCH_PROGRAM` names the C source that this
//! is to stand for, and the arguments are that program's.

mod collectives;
mod kernel;
mod one_sided;
mod serve;
mod threads;

#[path = "../../../examples/gups.rs"]
mod gups;
#[path = "../../../examples/heat.rs"]
mod heat;
#[path = "../../../examples/sort.rs"]
mod sort;
#[path = "../../../examples/work_queue.rs"]
mod work_queue;

use std::{env, fs};

use anyhow::{Result, bail, ensure};

fn main() -> Result<()> {
    match env::var("OSHBENCH_PROGRAM").unwrap_or_default().as_str() {
        "kernels.c" => oxshmem::run(serve::serve),
        "empty.c" => oxshmem::run(empty),
        "gups.c" => gups::main(),
        "heat.c" => heat::main(),
        "sort.c" => sort::main(),
        "work_queue.c" => work_queue::main(),
        _ => bail!("this program is a part of oshbench: run that instead"),
    }
    Ok(())
}

fn empty(job: &oxshmem::Job) -> Result<()> {
    let arguments = Vec::from_iter(env::args());
    if arguments.len() > 3 {
        job.barrier();
        let memory = fs::read_to_string("/proc/self/smaps_rollup")?;
        let resident = memory.lines().filter(|line| line.starts_with("Rss:"));
        resident.for_each(|line| println!("{line}"));
    }
    ensure!(arguments[1] == job.n_pes().to_string(), "PEs are missing");
    Ok(())
}
