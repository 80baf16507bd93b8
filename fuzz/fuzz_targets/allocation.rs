//! What Slurm or LSF says of an allocation gives hosts that are safe on a remote shell's command line.

#![no_main]
#![allow(dead_code)]

#[path = "../../tools/src/bin/oshrun/allocation.rs"]
mod allocation;
#[path = "../../tools/src/bin/oshrun/hosts.rs"]
mod hosts;

// A line for each variable.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split(['\n', '\0']);
    for name in [
        "SLURM_JOB_NODELIST",
        "SLURM_TASKS_PER_NODE",
        "LSB_MCPU_HOSTS",
    ] {
        // SAFETY: no other thread uses the environment.
        unsafe { std::env::set_var(name, lines.next().unwrap_or_default()) };
    }
    if let Ok(Some(hosts)) = allocation::find() {
        hosts
            .into_list()
            .iter()
            .for_each(|host| oxshmem_fuzz::assert_is_safe(&host.name));
    }
});
