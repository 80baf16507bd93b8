//! NVSHMEM's environment variables, as our parameters.

use std::env;

fn variable(name: &str) -> Option<String> {
    let value = env::var(format!("NVSHMEM_{name}")).ok()?;
    Some(value.trim().to_owned()).filter(|it| !it.is_empty())
}

/// NVSHMEM takes any value for true that does not start with 0, N or F.
fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|it| !it.starts_with(['0', 'n', 'N', 'f', 'F']))
}

pub fn parameters() -> Vec<(String, String)> {
    let mut all = Vec::new();
    let mut set = |name: &str, value: &str| all.push((name.into(), value.into()));
    if is_on("DISABLE_P2P") {
        set("shmem_space_mapping", "false");
    }
    if let Some(names) = variable("BOOTSTRAP_UID_SOCK_IFNAME") {
        let first = names.trim_start_matches('=').split(',').next();
        set("shmem_join_interface", first.unwrap_or_default());
    }
    if let Some(most) = variable("MAX_TEAMS") {
        // The library has teams of its own.
        let most = most
            .parse::<u32>()
            .map_or(most, |it| it.saturating_add(8).to_string());
        set("ctx_cuda_teams", &most);
        set("ctx_hip_teams", &most);
    }
    if variable("DEBUG").is_some_and(|it| ["INFO", "TRACE"].contains(&&*it.to_uppercase())) {
        for framework in ["spml", "memkind", "ctx"] {
            set(&format!("{framework}_base_verbose"), "1");
        }
    }
    all
}

/// For a heap that cannot grow.
pub fn heap_size() -> runtime::routines::Result<usize> {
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
