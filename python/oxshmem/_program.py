"""The program's part in its job: the start, the end and allocation."""

import array
import math
import operator
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from . import _dtypes, _native, _session
from ._array import Array, Block
from ._buffers import DEVICE_TYPES, Device, streams
from ._errors import ArgumentError, Error
from ._heap import Heap
from ._stream import Stream
from ._team import Team

_WORLD_TAG = (1 << 64) - 1
_JOIN_TIMEOUT = 300.0

_world: Team | None = None
# By whether it is on a GPU. They last as long as the job, which PyTorch's groups can prolong.
_heaps: dict[bool, Heap] = {}


def unique_id(parameters: Mapping[str, object] | None = None) -> bytes:
    """Names a new job, for `init`. This process has to live as long as that job, but need not be in it."""
    return _native.unique_id(_session.pairs(parameters))


def _from_torchrun(parameters: Mapping[str, object] | None) -> _session.Session:
    import torch.distributed

    from ._rendezvous import meet

    store, rank, size = next(torch.distributed.rendezvous("env://"))
    return meet(store, rank, size, _JOIN_TIMEOUT, parameters)[0]


def init(
    id: bytes | None = None,
    pe: int | None = None,
    n_pes: int | None = None,
    *,
    parameters: Mapping[str, object] | None = None,
) -> None:
    """Makes this process a PE. All PEs call it.

    The job is that of the `id`, if one is given. Otherwise it is that of PyTorch's groups, or else of
    the launcher or torchrun. A process with none of those is a job of one PE.
    """
    global _world
    place = None if id is None or pe is None or n_pes is None else (id, pe, n_pes)
    if place is None and (id, pe, n_pes) != (None, None, None):
        raise ArgumentError("give all of id, pe and n_pes, or none")
    with _session.lock:
        session = _session.current()
        if session and (place or (_world and _world._session is session)):
            raise Error("this process is in a job already; call oxshmem.finalize() first")
        if session is None:
            is_torchrun = "MASTER_ADDR" in os.environ and "RANK" in os.environ
            if is_torchrun and not place and not _native.is_launched():
                session = _from_torchrun(parameters)
            else:
                session = _session.Session(parameters, place)
        session.has_arrays = True
        if any(heap.session is not session for heap in _heaps.values()):
            _heaps.clear()
        _world = Team(range(session.job.n_pes), tag=_WORLD_TAG)
        for heap in _heaps.values():
            heap.world = _world
        token = array.array("Q", os.urandom(8))
        _world.broadcast(token, 0)
        session.token = session.token or str(token[0])


def finalize() -> None:
    """Ends what `init` began, with its teams, once all PEs have called it. Exit does so too.

    After a failure it waits for nobody, and a new job can then be joined. Views stay valid.
    """
    global _world
    with _session.lock:
        ending, _world = _world, None
        if ending is None:
            return
        session = ending._session
        for owner in session.owners():
            if isinstance(owner, Team) and owner is not ending:
                owner.close()
        try:
            # Otherwise the job ends, which does as much.
            if session.is_sound and len(session.owners()) > 1:
                with suppress(Error):
                    ending.barrier()
                    for heap in _heaps.values():
                        heap.collect()
        finally:
            ending.close()


def world() -> Team:
    """The team of all PEs."""
    if _world is None:
        raise Error("call oxshmem.init() first")
    return _world


def pe() -> int:
    """This PE's number, from 0."""
    return world().rank


def n_pes() -> int:
    return world().size


def barrier() -> None:
    """Completes this PE's puts and atomics, and waits for all PEs to have done so."""
    world().barrier()


def fence() -> None:
    """Makes earlier puts and atomics arrive at each PE before later ones."""
    world()._session.job.fence()


def quiet() -> None:
    """Returns once this PE's puts and atomics have arrived."""
    world()._session.job.quiet()


def _parse_device(device: object) -> Device:
    name, _, ordinal = str(device).partition(":")
    if name == "cpu":
        return None
    if name not in DEVICE_TYPES or not (ordinal.isdecimal() or ordinal == ""):
        raise ArgumentError(f"{device!r} is no device; give cpu, cuda, cuda:N, hip or hip:N")
    if ordinal == "" and True in _heaps:
        return _heaps[True].device
    return name, int(ordinal or world()._session.job.current_device(name) or 0)


def _allocate(shape: int | Sequence[int], dtype: object, device: object, *, zeroed: bool) -> Array:
    sizes = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    element, place, team = _dtypes.parse(dtype), _parse_device(device), world()
    size = math.prod(sizes) * element.itemsize
    if min(sizes, default=0) < 0 or size >= 1 << 62:
        raise ArgumentError(f"no array can have the shape {sizes}")
    if bool(place) not in _heaps:
        _heaps[bool(place)] = Heap(team._session, team, place)
    heap = _heaps[bool(place)]
    if heap.device != place:
        raise ArgumentError(f"a PE has symmetric arrays on one GPU, and this one's are on {heap.device}")
    memory = heap.allocate(size, zeroed=zeroed)
    return Array(Block(heap, memory), memory.address, sizes, element)


def empty(shape: int | Sequence[int], dtype: object = "float64", device: object = "cpu") -> Array:
    """Makes a symmetric array. All PEs call it, with one size, and all for the host or all for a GPU."""
    return _allocate(shape, dtype, device, zeroed=False)


def zeros(shape: int | Sequence[int], dtype: object = "float64", device: object = "cpu") -> Array:
    """The same, filled with zeros."""
    return _allocate(shape, dtype, device, zeroed=True)


def current_stream(stream: Any = None) -> Stream:
    """PyTorch's current stream, or else CuPy's or the default. Or `stream`, of either or as a handle."""
    heap = _heaps.get(True)
    if heap is None or heap.world is not _world or heap.device is None:
        raise Error("make an array on the GPU first")
    if stream is None:
        stream = next(iter(streams(heap.device[1])), 0)
    return Stream(heap, getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))
