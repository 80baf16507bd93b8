from pathlib import Path

from spack.package import (
    EnvironmentModifications,
    Prefix,
    Spec,
    depends_on,
    license,
    variant,
    version,
    which,
)
from spack_repo.builtin.build_systems.generic import Package

# Each variant's plugin, and the package whose library that opens.
PLUGINS = {
    "ofi": ("ofi", "libfabric@1.17:"),
    "ucx": ("ucx", "ucx@1.13:"),
    "ucc": ("ucc", "ucc@1.8:"),
    "verbs": ("verbs", "rdma-core"),
    "rocm": ("hip", "hip@5.2:"),
    "level_zero": ("ze", "oneapi-level-zero"),
}


class Oxshmem(Package):
    """An OpenSHMEM 1.6 runtime for host memory, GPUs and networks."""

    git = Path(__file__).parents[5].as_uri()

    license("Apache-2.0 OR MIT")

    version("main", branch="main")

    depends_on("c", type="build")
    depends_on("rust@1.95:", type="build")
    depends_on("hwloc@2:", type=("link", "run"))

    for name, (plugin, needed) in PLUGINS.items():
        variant(name, default=name == "ofi", description=f"Install the {plugin} plugin")
        depends_on(needed, when=f"+{name}", type=("link", "run"))

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        if self.spec.satisfies("+rocm"):
            env.set("OXSHMEM_BUILD_ALSO", "oxshmem-hip-kind")
            env.set("HIP_PATH", self.spec["hip"].prefix)

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        # These are opened by name when a job needs them, so no run path leads to them.
        for dependency in self.spec.dependencies(deptype="run"):
            env.prepend_path("LD_LIBRARY_PATH", dependency.prefix.lib)

    def install(self, spec: Spec, prefix: Prefix) -> None:
        off = [plugin for name, (plugin, _) in PLUGINS.items() if spec.satisfies(f"~{name}")]
        without = [f"--without={plugin}" for plugin in off]
        which("cargo", required=True)("xtask", "install", "--prefix", prefix, *without)
