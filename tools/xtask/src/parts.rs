//! The parts of the product, each of which is a Debian package.

pub struct Part {
    pub name: &'static str,
    pub summary: &'static str,
    /// By their Cargo names. Those of any part but [`BASE`] are plugins.
    pub crates: &'static [&'static str],
    /// The other parts that it needs.
    pub needs: &'static [&'static str],
    /// Debian's fields for what it runs or opens without being linked to it. None is `Depends`,
    /// since a site may have its own build.
    pub relations: &'static str,
}

pub const BASE: Part = Part {
    name: "oxshmem",
    summary: "library, headers and commands",
    crates: &["oxshmem-c", "oxshmem-tools", "oshbench"],
    needs: &[],
    relations: "Recommends: gcc, g++, libc6-dev, libhwloc15\n\
                Suggests: openmpi-bin | mpich | slurm-client, libpmix2\n",
};

pub const PLUGINS: &[Part] = &[
    Part {
        name: "oxshmem-ofi",
        summary: "transport and atomics on libfabric: Slingshot, EFA and Ethernet",
        crates: &["oxshmem-ofi-rma"],
        needs: &["oxshmem"],
        relations: "Recommends: libfabric1\n",
    },
    Part {
        name: "oxshmem-ucx",
        summary: "transport and atomics on UCX",
        crates: &["oxshmem-ucx-rma", "oxshmem-ucx-atomic"],
        needs: &["oxshmem"],
        relations: "Recommends: libucx0\n",
    },
    Part {
        name: "oxshmem-ucc",
        summary: "collectives on UCC",
        crates: &["oxshmem-ucc-coll"],
        needs: &["oxshmem"],
        relations: "",
    },
    Part {
        name: "oxshmem-verbs",
        summary: "transport and atomics on InfiniBand and RoCE",
        crates: &["oxshmem-ib-rma"],
        needs: &["oxshmem"],
        relations: "Recommends: libibverbs1, ibverbs-providers\n",
    },
    Part {
        name: "oxshmem-gpu",
        summary: "contexts for CUDA and HIP kernels",
        crates: &["oxshmem-gpu-ctx"],
        needs: &["oxshmem"],
        relations: "",
    },
    Part {
        name: "oxshmem-cuda",
        summary: "memory of NVIDIA GPUs",
        crates: &["oxshmem-cuda-kind"],
        needs: &["oxshmem", "oxshmem-gpu"],
        relations: "Suggests: libcuda1\n",
    },
    Part {
        name: "oxshmem-hip",
        summary: "memory of AMD GPUs",
        crates: &["oxshmem-hip-kind"],
        needs: &["oxshmem", "oxshmem-gpu"],
        relations: "Suggests: libamdhip64-5\n",
    },
    Part {
        name: "oxshmem-ze",
        summary: "memory of Level Zero GPUs",
        crates: &["oxshmem-ze-kind"],
        needs: &["oxshmem"],
        relations: "Recommends: libze1\n",
    },
];
