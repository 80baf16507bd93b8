"""Teams, with their collectives and messages."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Self

from . import _dtypes, _session
from ._buffers import Borrowed, Buffer, borrow, check_alike
from ._dtypes import Operator
from ._errors import ArgumentError, Error


def _cut(buffer: Borrowed, counts: Sequence[int] | None) -> list[tuple[int, int]]:
    if counts is None:
        return [buffer.range]
    sizes = [count * (buffer.dtype.itemsize if buffer.dtype else 1) for count in counts]
    if min(sizes, default=0) < 0 or sum(sizes) != buffer.range[1]:
        raise ArgumentError(
            f"the counts {list(counts)} do not add up to the buffer's {buffer.range[1]} bytes"
        )
    return list(zip(accumulate(sizes, initial=buffer.range[0]), sizes, strict=False))


class Team:
    """Some of the job's PEs, ranked in the order of `pes`. Only they make it, and each gives the same `tag`.

    Its calls take any contiguous array, symmetric or not, on the host or a GPU. Members call the
    collectives in the same order, and each call is complete on return. After `timeout` seconds a call
    raises `Timeout`, and the team can then only be closed.
    """

    def __init__(self, pes: Sequence[int], *, tag: int = 0, timeout: float | None = None) -> None:
        session = _session.current()
        if session is None:
            raise Error("call oxshmem.init() first")
        self.pes = tuple(pes)
        self.timeout = timeout
        self._session = session
        self._group = session.open_group(self.pes, tag, timeout, self)
        self.rank = self._group.rank
        self.size = self._group.size

    def __repr__(self) -> str:
        return f"oxshmem.Team({list(self.pes)})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends this PE's use of the team. It does not wait for the others."""
        self._session.close_group(self._group)

    def _in_place(self, name: str, buffer: Buffer, root: int, op: Operator | None, *, writes: bool) -> None:
        data = borrow(self._session, buffer, writes=writes)
        self._group.run(
            name, root, _dtypes.reduction(data.dtype, op) if op else None, [data.range], [], self.timeout
        )

    def _between(
        self, name: str, dest: Buffer | None, source: Buffer | None, root: int = 0, op: Operator | None = None
    ) -> None:
        dests = [] if dest is None else [borrow(self._session, dest, writes=True)]
        sources = [] if source is None else [borrow(self._session, source, writes=False)]
        if dests and sources:
            check_alike(dests[0], sources[0], in_size=False)
        how = _dtypes.reduction(dests[0].dtype, op) if op else None
        self._group.run(
            name, root, how, [it.range for it in dests], [it.range for it in sources], self.timeout
        )

    def barrier(self) -> None:
        """Completes this PE's puts and atomics, and waits for all members to have done so."""
        self._session.job.quiet()
        self._group.run("barrier", 0, None, [], [], self.timeout)

    def broadcast(self, buffer: Buffer, root: int) -> None:
        """Copies the root's buffer to every member's."""
        self._in_place("broadcast", buffer, root, None, writes=self.rank != root)

    def all_reduce(self, buffer: Buffer, op: Operator = "sum") -> None:
        """Combines the members' buffers, element by element, into every member's."""
        self._in_place("all_reduce", buffer, 0, op, writes=True)

    def reduce(self, buffer: Buffer, root: int, op: Operator = "sum") -> None:
        """The same, into the root's alone."""
        self._in_place("reduce", buffer, root, op, writes=self.rank == root)

    def reduce_scatter(self, dest: Buffer, source: Buffer, op: Operator = "sum") -> None:
        """`source` has a part for each member, and `dest` gets the reduction of this member's parts."""
        self._between("reduce_scatter", dest, source, op=op)

    def all_gather(self, dest: Buffer, source: Buffer) -> None:
        """`dest` gets every member's `source`, by rank."""
        self._between("all_gather", dest, source)

    def gather(self, dest: Buffer | None, source: Buffer, root: int) -> None:
        """The same on the root alone. The others need no `dest`."""
        self._between("gather", dest, source, root)

    def scatter(self, dest: Buffer, source: Buffer | None, root: int) -> None:
        """Each member's `dest` gets its part of the root's `source`."""
        self._between("scatter", dest, source, root)

    def all_to_all(
        self,
        dest: Buffer,
        source: Buffer,
        dest_counts: Sequence[int] | None = None,
        source_counts: Sequence[int] | None = None,
    ) -> None:
        """Gives each member its part of `source`. Parts are equal unless their elements are counted."""
        to, of = borrow(self._session, dest, writes=True), borrow(self._session, source, writes=False)
        check_alike(to, of, in_size=False)
        self._group.run("all_to_all", 0, None, _cut(to, dest_counts), _cut(of, source_counts), self.timeout)

    def send(self, buffer: Buffer, rank: int, tag: int = 0) -> None:
        """Returns once the buffer can be reused. A long message waits for its receiver."""
        data = borrow(self._session, buffer, writes=False)
        self._group.send_now(data.range, rank, tag, self.timeout)

    def recv(self, buffer: Buffer, rank: int | None = None, tag: int = 0) -> int:
        """Receives a message of the buffer's size from `rank`, or from any member. Returns the sender."""
        data = borrow(self._session, buffer, writes=True)
        return self._group.receive_now(data.range, rank, tag, self.timeout)
