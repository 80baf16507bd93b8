//! Asks hwloc, which is opened at run time, where the machine's CPUs are.

use std::ffi::c_ulong;
use std::mem::ManuallyDrop;
use std::ptr;

use oxshmem_framework::sanitizer;

use super::{Domains, sys};

/// All of hwloc 2 has this name.
const LIBRARY: &str = "libhwloc.so.15";
const CACHES_FROM_LAST: [sys::hwloc_obj_type_t; 4] = [
    sys::HWLOC_OBJ_L5CACHE,
    sys::HWLOC_OBJ_L4CACHE,
    sys::HWLOC_OBJ_L3CACHE,
    sys::HWLOC_OBJ_L2CACHE,
];

/// This node, as hwloc describes it.
pub struct Machine {
    /// Each hardware thread's number in the system, and its domains. Neighbours are adjacent, and
    /// there is at least one.
    pub pus: Vec<(usize, Domains)>,
    /// The core of each.
    pub cores: Vec<u32>,
    pub is_this_system: bool,
}

impl Machine {
    pub fn load() -> Option<Self> {
        sanitizer::excusing_leaks(|| {
            // SAFETY: the library is hwloc, whose initialisers are harmless and whose soname fixes
            // its functions' types. It stays loaded, since its plugins may leave exit handlers.
            let library = ManuallyDrop::new(unsafe { sys::Hwloc::new(LIBRARY) }.ok()?);
            Topology::load(&library).map(|topology| topology.machine())
        })
        .filter(|machine| !machine.pus.is_empty())
    }
}

/// Loaded, except inside [`Topology::load`].
struct Topology<'a> {
    library: &'a sys::Hwloc,
    handle: sys::hwloc_topology_t,
}

impl<'a> Topology<'a> {
    fn load(library: &'a sys::Hwloc) -> Option<Self> {
        // A batch system may confine each PE to other CPUs than this one's.
        let oldest = c_ulong::from(sys::HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
        // Or hwloc visits every CPU, where other PEs are starting.
        let newer = c_ulong::from(sys::HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
        let mut handle = ptr::null_mut();
        // SAFETY: the handle is used only once the first call has made it.
        unsafe {
            (library.hwloc_topology_init(&raw mut handle) == 0).then_some(())?;
            let topology = Self { library, handle };
            if library.hwloc_topology_set_flags(handle, oldest | newer) != 0 {
                library.hwloc_topology_set_flags(handle, oldest);
            }
            library.hwloc_topology_set_io_types_filter(handle, sys::HWLOC_TYPE_FILTER_KEEP_NONE);
            (library.hwloc_topology_load(handle) == 0).then_some(topology)
        }
    }

    fn machine(&self) -> Machine {
        let mut caches = CACHES_FROM_LAST.into_iter().map(|it| self.objects(it));
        let levels = [
            self.objects(sys::HWLOC_OBJ_PACKAGE),
            self.objects(sys::HWLOC_OBJ_NUMANODE),
            caches.find(|it| !it.is_empty()).unwrap_or_default(),
        ];
        let pu = |pu: &sys::hwloc_obj| {
            let domains = levels.each_ref().map(|it| self.narrowest(it, pu.os_index));
            (pu.os_index as usize, domains)
        };
        let (pus, cores) = (
            self.objects(sys::HWLOC_OBJ_PU),
            self.objects(sys::HWLOC_OBJ_CORE),
        );
        // Where hwloc knows of no cores, each thread counts as one.
        let core = |pu: &&sys::hwloc_obj| match cores.is_empty() {
            true => pu.logical_index,
            false => self.narrowest(&cores, pu.os_index),
        };
        Machine {
            cores: pus.iter().map(core).collect(),
            pus: pus.into_iter().map(pu).collect(),
            // SAFETY: the topology is loaded.
            is_this_system: unsafe { self.library.hwloc_topology_is_thissystem(self.handle) } == 1,
        }
    }

    /// In hwloc's logical order.
    fn objects(&self, of: sys::hwloc_obj_type_t) -> Vec<&sys::hwloc_obj> {
        let (library, handle) = (self.library, self.handle);
        // SAFETY: the topology is loaded, and owns its objects, which nothing changes.
        unsafe {
            let depth = library.hwloc_get_type_depth(handle, of);
            if depth == sys::HWLOC_TYPE_DEPTH_UNKNOWN {
                return Vec::new();
            }
            (0..library.hwloc_get_nbobjs_by_depth(handle, depth))
                .filter_map(|at| library.hwloc_get_obj_by_depth(handle, depth, at).as_ref())
                .collect()
        }
    }

    /// A CPU may be local to several NUMA domains, such as its own and memory that all packages
    /// share. CPUs that are in no object of a level count as one more.
    fn narrowest(&self, level: &[&sys::hwloc_obj], cpu: u32) -> u32 {
        // SAFETY: only I/O and Misc objects lack a set of CPUs.
        let found = unsafe {
            (0..level.len())
                .filter(|&at| self.library.hwloc_bitmap_isset(level[at].cpuset, cpu) != 0)
                .min_by_key(|&at| self.library.hwloc_bitmap_weight(level[at].cpuset))
        };
        found.unwrap_or(level.len()) as u32
    }
}

impl Drop for Topology<'_> {
    fn drop(&mut self) {
        // SAFETY: it was made by `hwloc_topology_init`, and no object of it is borrowed.
        unsafe { self.library.hwloc_topology_destroy(self.handle) };
    }
}
