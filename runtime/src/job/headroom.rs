//! How much more memory this node, and this process's cgroups, can back.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The files of one version of the memory controller.
struct Controller {
    /// What `/proc/self/cgroup` calls it.
    name: &'static str,
    mount: &'static str,
    /// Past one the kernel kills, and past the other it throttles.
    limits: &'static [&'static str],
    usage: &'static str,
    /// The lines of `memory.stat` that count cache, which the kernel can reclaim.
    cache: [&'static str; 2],
}

const CONTROLLERS: [Controller; 2] = [
    Controller {
        name: "",
        mount: "sys/fs/cgroup",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        cache: ["active_file", "inactive_file"],
    },
    Controller {
        name: "memory",
        mount: "sys/fs/cgroup/memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        cache: ["total_active_file", "total_inactive_file"],
    },
];

pub(crate) fn total_memory() -> usize {
    let system = rustix::system::sysinfo();
    (system.totalram + system.totalswap) as usize * system.mem_unit as usize
}

/// The device and inode of a cgroup's directory, which are the same in every namespace.
pub(crate) type Cgroup = [u64; 2];

/// The node's other PEs, which want as much memory as this one.
#[derive(Default)]
pub(crate) struct Neighbours {
    count: usize,
    /// Those that are taken to be under every cgroup, since theirs are not known.
    unknown: usize,
    /// How many others are under each cgroup.
    under: BTreeMap<Cgroup, usize>,
}

impl Neighbours {
    pub fn in_unknown_cgroups(count: usize) -> Self {
        Self {
            count,
            unknown: count,
            under: BTreeMap::new(),
        }
    }

    /// Takes one's [`own_cgroups`].
    pub fn add(&mut self, cgroups: &[Cgroup]) {
        self.count += 1;
        for &cgroup in cgroups {
            *self.under.entry(cgroup).or_default() += 1;
        }
    }
}

/// Those that could limit this process's memory.
pub(crate) fn own_cgroups() -> Vec<Cgroup> {
    cgroup_directories()
        .filter_map(|it| identify(&it))
        .collect()
}

/// Where those are. In the second version of cgroups they have the other controllers' files too.
pub(crate) fn cgroup_directories() -> impl Iterator<Item = PathBuf> {
    cgroups_under(Path::new("/")).into_iter().map(|it| it.1)
}

fn identify(cgroup: &Path) -> Option<Cgroup> {
    let directory = fs::metadata(cgroup).ok()?;
    Some([directory.dev(), directory.ino()])
}

/// The process's own and their ancestors.
fn cgroups_under(root: &Path) -> Vec<(&'static Controller, PathBuf)> {
    let list = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let mut found = Vec::new();
    for line in list.lines() {
        let [_, names, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
            continue;
        };
        let is_listed = |each: &&Controller| names.split(',').any(|name| name == each.name);
        for controller in CONTROLLERS.iter().filter(is_listed) {
            let mount = root.join(controller.mount);
            let groups = Path::new(group.trim_start_matches('/')).ancestors();
            found.extend(groups.map(|group| (controller, mount.join(group))));
        }
    }
    found
}

/// This PE's share, in bytes. Swap cannot back what `is_pinned`. A limit that cannot be read is no
/// limit.
pub(crate) fn headroom(neighbours: &Neighbours, is_pinned: bool) -> usize {
    headroom_under(Path::new("/"), neighbours, is_pinned)
}

fn headroom_under(root: &Path, neighbours: &Neighbours, is_pinned: bool) -> usize {
    let meminfo = fs::read_to_string(root.join("proc/meminfo")).unwrap_or_default();
    let swap = field(&meminfo, "SwapFree:")
        .filter(|_| !is_pinned)
        .unwrap_or(0);
    let node = field(&meminfo, "MemAvailable:");
    let node = node.map_or(usize::MAX, |ram| {
        ((ram + swap) << 10) / (1 + neighbours.count)
    });
    let shares = cgroups_under(root)
        .into_iter()
        .filter_map(|(controller, group)| {
            let room = controller.headroom(&group)?;
            Some(
                room / (1
                    + neighbours.unknown
                    + neighbours.under.get(&identify(&group)?).unwrap_or(&0)),
            )
        });
    shares.fold(node, usize::min)
}

impl Controller {
    fn headroom(&self, group: &Path) -> Option<usize> {
        let read = |name| fs::read_to_string(group.join(name)).ok();
        let number = |name| read(name)?.trim().parse::<usize>().ok();
        let limit = self.limits.iter().copied().filter_map(number).min()?;
        let usage = number(self.usage)?;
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

    fn machine(files: &[(&str, &str)]) -> tempfile::TempDir {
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
        root
    }

    fn headroom_of(files: &[(&str, &str)]) -> usize {
        headroom_under(machine(files).path(), &Neighbours::default(), false)
    }

    #[test]
    fn swap_cannot_back_pinned_memory() {
        let room = headroom_under(machine(&[]).path(), &Neighbours::default(), true);
        assert_eq!(room, 90 << 10);
    }

    #[test]
    fn a_cgroup_is_shared_only_by_the_pes_under_it() {
        let root = machine(&[
            ("proc/self/cgroup", "0::/job/task\n"),
            ("sys/fs/cgroup/job/task/memory.high", "4000\n"),
            ("sys/fs/cgroup/job/task/memory.current", "0\n"),
            ("sys/fs/cgroup/job/task/memory.stat", ""),
        ]);
        let room_beside = |group: &str| {
            let mut neighbours = Neighbours::default();
            neighbours.add(&[identify(&root.path().join("sys/fs/cgroup").join(group)).unwrap()]);
            headroom_under(root.path(), &neighbours, false)
        };
        assert_eq!([room_beside("job"), room_beside("job/task")], [4000, 2000]);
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
