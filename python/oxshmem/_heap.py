"""Symmetric memory. A block is reused only once no PE has an array or a view of it."""

import array
import weakref

from . import _native
from ._buffers import Device
from ._session import Session
from ._team import Team


class Memory:
    """Whoever has it keeps a block allocated on all PEs, and mapped on this one."""

    def __init__(self, address: int, lease: _native.Lease) -> None:
        self.address = address
        self._lease = lease


class Heap:
    """That of the host, or of this PE's GPU. Every method is collective over the job."""

    def __init__(self, session: Session, world: Team, device: Device) -> None:
        self.session = session
        self.world = world
        self.device = device
        self.space = _native.Space(session.job, device)
        # In the same order on every PE.
        self._blocks: list[int] = []
        self._unused: set[int] = set()

    def allocate(self, size: int, *, zeroed: bool) -> Memory:
        self.collect()
        job = self.session.job
        address = self.space.allocate(max(size, 1), zeroed)
        self._blocks.append(address)
        mapped = job.map(address, job.pe)
        assert mapped, "a PE has its own memory"
        memory = Memory(*mapped)
        weakref.finalize(memory, self._unused.add, address)
        return memory

    def collect(self) -> None:
        """Frees the blocks that are unused on every PE."""
        unused = self._unused.copy()
        fewest = array.array("q", [len(unused)])
        self.world.all_reduce(fewest, "min")
        if fewest[0] == 0:
            return
        if self.device:
            # A kernel may outlast the view that it was given.
            self.session.job.finish_current_device(self.device[0])
        are_free = bytearray(block in unused for block in self._blocks)
        self.world.all_reduce(are_free, "and")
        free = [block for block, is_free in zip(self._blocks, are_free, strict=True) if is_free]
        self._blocks = [block for block, is_free in zip(self._blocks, are_free, strict=True) if not is_free]
        self._unused.difference_update(free)
        for block in free:
            self.space.free(block)
