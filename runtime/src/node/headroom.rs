//! How much more memory this node, and this process's cgroups, can back.

use std::fs;
use std::path::Path;

/// The files of one version of the memory controller.
struct Controller {
    /// What `/proc/self/cgroup` calls it.
    name: &'static str,
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The lines of `memory.stat` that count cache, which the kernel can reclaim.
    cache: [&'static str; 2],
}

const CONTROLLERS: [Controller; 2] = [
    Controller {
        name: "",
        mount: "sys/fs/cgroup",
        limit: "memory.max",
        usage: "memory.current",
        cache: ["active_file", "inactive_file"],
    },
    Controller {
        name: "memory",
        mount: "sys/fs/cgroup/memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        cache: ["total_active_file", "total_inactive_file"],
    },
];

pub(crate) fn total_memory() -> usize {
    let system = rustix::system::sysinfo();
    (system.totalram + system.totalswap) as usize * system.mem_unit as usize
}

/// In bytes. A limit that cannot be read is no limit.
pub(crate) fn headroom() -> usize {
    headroom_under(Path::new("/"))
}

fn headroom_under(root: &Path) -> usize {
    let read = |path: &str| fs::read_to_string(root.join(path)).unwrap_or_default();
    let meminfo = read("proc/meminfo");
    let swap = field(&meminfo, "SwapFree:").unwrap_or(0);
    let mut least = field(&meminfo, "MemAvailable:").map_or(usize::MAX, |ram| (ram + swap) << 10);

    for line in read("proc/self/cgroup").lines() {
        let [_, names, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
            continue;
        };
        let is_listed = |each: &&Controller| names.split(',').any(|name| name == each.name);
        for controller in CONTROLLERS.iter().filter(is_listed) {
            let mount = root.join(controller.mount);
            for group in Path::new(group.trim_start_matches('/')).ancestors() {
                least = controller
                    .headroom(&mount.join(group))
                    .map_or(least, |room| room.min(least));
            }
        }
    }
    least
}

impl Controller {
    fn headroom(&self, group: &Path) -> Option<usize> {
        let read = |name| fs::read_to_string(group.join(name)).ok();
        let limit: usize = read(self.limit)?.trim().parse().ok()?;
        let usage: usize = read(self.usage)?.trim().parse().ok()?;
        let statistics = read("memory.stat")?;
        let cache: usize = self
            .cache
            .iter()
            .filter_map(|name| field(&statistics, name))
            .sum();
        Some(limit.saturating_sub(usage.saturating_sub(cache)))
    }
}

/// The number on the line that starts with `name`.
fn field(text: &str, name: &str) -> Option<usize> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headroom_of(files: &[(&str, &str)]) -> usize {
        let root = tempfile::tempdir().unwrap();
        let meminfo = (
            "proc/meminfo",
            "MemFree: 1 kB\nMemAvailable:  90 kB\nSwapFree: 10 kB\n",
        );
        for (path, text) in files.iter().chain([&meminfo]) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        headroom_under(root.path())
    }

    #[test]
    fn without_a_cgroup_it_is_available_memory_and_swap() {
        assert_eq!(headroom_of(&[]), 100 << 10);
    }

    #[test]
    fn the_tightest_ancestor_counts_and_its_cache_is_free() {
        let room = headroom_of(&[
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/memory.max", "5000\n"),
            ("sys/fs/cgroup/job/memory.current", "3000\n"),
            (
                "sys/fs/cgroup/job/memory.stat",
                "file 900\ninactive_file 200\nactive_file 100\n",
            ),
        ]);
        assert_eq!(room, 2300);
    }

    #[test]
    fn the_first_version_of_cgroups_counts_too() {
        let room = headroom_of(&[
            ("proc/self/cgroup", "5:cpu:/other\n4:blkio,memory:/job\n"),
            ("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "4096\n"),
            ("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "1096\n"),
            (
                "sys/fs/cgroup/memory/job/memory.stat",
                "total_inactive_file 96\n",
            ),
        ]);
        assert_eq!(room, 3096);
    }
}
