"""Calls in the order of a GPU's stream."""

from typing import NamedTuple

from . import _dtypes
from ._array import Array, Comparison, SignalOp, choose
from ._buffers import Borrowed, Buffer, borrow, check_alike
from ._dtypes import Operator
from ._errors import ArgumentError
from ._heap import Heap
from ._team import Team

# As oxshmem/gpu/task.h and oxshmem/constants.h number them.
_BROADCAST, _FCOLLECT, _ALLTOALL, _REDUCE, _REDUCE_SCATTER = 0, 1, 3, 5, 6
_BARRIER, _PUT, _GET, _PUT_SIGNAL, _WAIT = 33, 37, 38, 39, 40
_COMPARISONS = {"==": 1, "!=": 2, ">": 3, ">=": 4, "<": 5, "<=": 6}
_SIGNAL_OPS = {"set": 0, "add": 1}


class _Task(NamedTuple):
    step: int
    dest: int = 0
    source: int = 0
    elements: int = 0
    size: int = 1
    pe: int = 0
    team: int = 0
    how: tuple[int, int] = (0, 0)
    signal: tuple[int, int, int] = (0, 0, 0)
    waits: bool = False


class Stream:
    """A stream of the GPU that has this PE's arrays. `oxshmem.current_stream` gives one.

    Each call starts a kernel there and returns at once. It is complete, on the other PE too, before
    the stream goes on. Keep a buffer until then, as for any kernel.
    """

    def __init__(self, heap: Heap, handle: int) -> None:
        self.handle = handle
        self._heap = heap

    def _own(self, array: Array) -> Borrowed:
        if not isinstance(array, Array) or array._block.heap is not self._heap:
            raise ArgumentError(f"a stream takes a symmetric array on its GPU there, and not {array!r}")
        return array._borrow()

    def _local(self, buffer: Buffer, *, writes: bool) -> Borrowed:
        data = borrow(self._heap.session, buffer, writes=writes, waits=False)
        if data.device != self._heap.device:
            raise ArgumentError("a stream takes only buffers on its GPU")
        return data

    def _start(self, task: _Task, pes: int | None = None) -> None:
        # A kernel could only trap.
        pes = pes or self._heap.session.job.n_pes
        if not 0 <= task.pe < pes:
            raise ArgumentError(f"PE {task.pe} is out of range: there are PEs 0 to {pes - 1}")
        self._heap.space.enqueue(task, self.handle)

    def _signal(self, signal: Array, value: int, how: int) -> tuple[int, int, int]:
        self._own(signal)
        return signal._signal().range[0], value % (1 << 64), how

    def put(
        self,
        dest: Array,
        source: Buffer,
        pe: int,
        *,
        signal: Array | None = None,
        value: int = 1,
        op: SignalOp = "set",
    ) -> None:
        """As `Array.put`."""
        to, of = self._own(dest), self._local(source, writes=False)
        check_alike(to, of, in_size=True)
        task = _Task(_PUT, to.range[0], of.range[0], dest.nbytes, pe=pe)
        if signal is not None:
            task = task._replace(
                step=_PUT_SIGNAL, signal=self._signal(signal, value, choose(_SIGNAL_OPS, op))
            )
        self._start(task)

    def get(self, dest: Buffer, source: Array, pe: int) -> None:
        """As `Array.get`."""
        to, of = self._local(dest, writes=True), self._own(source)
        check_alike(to, of, in_size=True)
        self._start(_Task(_GET, to.range[0], of.range[0], source.nbytes, pe=pe))

    def signal(self, signal: Array, pe: int, value: int = 1, op: SignalOp = "set") -> None:
        """A signal with no data."""
        self._start(_Task(_PUT_SIGNAL, pe=pe, signal=self._signal(signal, value, choose(_SIGNAL_OPS, op))))

    def wait_until(self, signal: Array, comparison: Comparison, value: int) -> None:
        """Holds the stream until this PE's signal, as an unsigned number, compares so with `value`."""
        self._start(
            _Task(_WAIT, signal=self._signal(signal, value, choose(_COMPARISONS, comparison)), waits=True)
        )

    def _together(self, task: _Task, team: Team | None) -> None:
        team = team or self._heap.world
        self._start(task._replace(team=team._group.team, waits=True), team.size)

    def _between(
        self, step: int, dest: Array, source: Array, team: Team | None, op: Operator | None = None
    ) -> None:
        to, of, members = self._own(dest), self._own(source), (team or self._heap.world).size
        check_alike(to, of, in_size=False)
        parts = {_FCOLLECT: (members, 1), _REDUCE_SCATTER: (1, members), _ALLTOALL: (members, members)}[step]
        share = dest.size // parts[0]
        if (dest.size, source.size, dest.dtype) != (share * parts[0], share * parts[1], source.dtype):
            raise ArgumentError(f"{dest!r} and {source!r} do not suit this call on a team of {members}")
        how = _dtypes.reduction(dest.dtype, op) if op else (0, 0)
        self._together(_Task(step, to.range[0], of.range[0], share, dest.dtype.itemsize, how=how), team)

    def barrier(self, team: Team | None = None) -> None:
        """Holds the stream until those of all members have come to it."""
        self._together(_Task(_BARRIER), team)

    def broadcast(self, array: Array, root: int, team: Team | None = None) -> None:
        address = self._own(array).range[0]
        self._together(_Task(_BROADCAST, address, address, array.nbytes, pe=root), team)

    def all_reduce(self, array: Array, op: Operator = "sum", team: Team | None = None) -> None:
        address, how = self._own(array).range[0], _dtypes.reduction(array.dtype, op)
        self._together(_Task(_REDUCE, address, address, array.size, array.dtype.itemsize, how=how), team)

    def reduce_scatter(
        self, dest: Array, source: Array, op: Operator = "sum", team: Team | None = None
    ) -> None:
        self._between(_REDUCE_SCATTER, dest, source, team, op)

    def all_gather(self, dest: Array, source: Array, team: Team | None = None) -> None:
        self._between(_FCOLLECT, dest, source, team)

    def all_to_all(self, dest: Array, source: Array, team: Team | None = None) -> None:
        self._between(_ALLTOALL, dest, source, team)
