"""Adds the compiled files to the wheel."""

import platform
import subprocess
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.stage = tempfile.TemporaryDirectory()
        subprocess.run(["cargo", "xtask", "wheel", "--stage", self.stage.name], cwd=self.root, check=True)
        build_data["force_include"][self.stage.name] = "oxshmem"
        build_data["pure_python"] = False
        # The files link only the C library and libgcc, and need the release that they were built on.
        glibc = platform.libc_ver()[1].replace(".", "_")
        build_data["tag"] = f"cp311-abi3-manylinux_{glibc}_{platform.machine()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.stage.cleanup()
