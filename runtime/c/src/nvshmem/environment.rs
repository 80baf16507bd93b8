//! NVSHMEM's environment variables, as our parameters.

use std::env;

use runtime::routines::Result;
use runtime::routines::extensions::bad_argument;

/// As in `rows.h`. Kernels find the teams' handles at the start of the heap.
pub const MOST_TEAMS: usize = 1024;

fn variable(name: &str) -> Option<String> {
    let value = env::var(format!("NVSHMEM_{name}")).ok()?;
    Some(value.trim().to_owned()).filter(|it| !it.is_empty())
}

/// NVSHMEM takes any value for true that does not start with 0, N or F.
fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|it| !it.starts_with(['0', 'n', 'N', 'f', 'F']))
}

pub fn most_teams() -> Result<usize> {
    variable("MAX_TEAMS").map_or(Ok(256), |text| match text.parse::<usize>() {
        Ok(most) => Ok(most.min(MOST_TEAMS)),
        Err(_) => Err(bad_argument(format_args!(
            "NVSHMEM_MAX_TEAMS is {text:?}, which is not a count"
        ))),
    })
}

pub fn parameters() -> Result<Vec<(String, String)>> {
    let mut all = Vec::new();
    let mut set = |name: &str, value: &str| all.push((name.into(), value.into()));
    if is_on("DISABLE_P2P") {
        set("shmem_space_mapping", "false");
    }
    if let Some(names) = variable("BOOTSTRAP_UID_SOCK_IFNAME") {
        set("shmem_join_interface", &names);
    }
    // The library has teams of its own.
    for name in ["ctx_cuda_teams", "ctx_hip_teams"] {
        set(name, &(most_teams()? + 8).to_string());
    }
    if variable("DEBUG").is_some_and(|it| ["INFO", "TRACE"].contains(&&*it.to_uppercase())) {
        for framework in ["spml", "memkind", "ctx"] {
            set(&format!("{framework}_base_verbose"), "1");
        }
    }
    Ok(all)
}

/// For a heap that cannot grow.
pub fn heap_size() -> Result<usize> {
    variable("SYMMETRIC_SIZE").map_or(Ok(1 << 30), |it| {
        runtime::routines::setup::size_in("NVSHMEM_SYMMETRIC_SIZE", &it)
    })
}

pub fn print_requested_information() {
    if is_on("VERSION") || is_on("INFO") {
        println!(
            "NVSHMEM v3.4.5 API on oxshmem {}",
            env!("CARGO_PKG_VERSION")
        );
    }
    let names = [
        "SYMMETRIC_SIZE",
        "MAX_TEAMS",
        "DISABLE_P2P",
        "BOOTSTRAP_UID_SOCK_IFNAME",
        "DEBUG",
    ];
    for name in names.into_iter().filter(|_| is_on("INFO")) {
        println!(
            "NVSHMEM_{name}: {}",
            variable(name).as_deref().unwrap_or("unset")
        );
    }
}
