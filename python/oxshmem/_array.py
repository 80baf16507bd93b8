"""Symmetric arrays, and views of other PEs' copies."""

import math
import struct
from types import SimpleNamespace
from typing import Any, Literal, Self, TypeAlias

from . import _dtypes, _native
from ._buffers import DEVICE_TYPES, HOST, Borrowed, Buffer, borrow, check_alike, settle
from ._dtypes import DType
from ._errors import ArgumentError, Error
from ._heap import Heap, Memory

Comparison: TypeAlias = Literal["==", "!=", "<", "<=", ">", ">="]
SignalOp: TypeAlias = Literal["set", "add"]

# Whether a value below, equal to and above the operand satisfies it.
_ORDERS = {
    "==": (False, True, False),
    "!=": (True, False, True),
    "<": (True, False, False),
    "<=": (True, True, False),
    ">": (False, False, True),
    ">=": (False, True, True),
}
_SIGNAL_OPS = {"set": "swap", "add": "add"}
_NUMPY_KINDS = {
    _dtypes.SIGNED: "i",
    _dtypes.UNSIGNED: "u",
    _dtypes.FLOAT: "f",
    _dtypes.COMPLEX: "c",
    _dtypes.BOOL: "b",
}


def choose(table: dict[str, Any], key: str) -> Any:
    if key not in table:
        raise ArgumentError(f"{key!r} is none of {', '.join(table)}")
    return table[key]


class Block:
    """What an array shares with its slices and its views of other PEs."""

    def __init__(self, heap: Heap, memory: Memory) -> None:
        self.heap = heap
        self.memory: Memory | None = memory


class View:
    """Contiguous elements that NumPy, PyTorch and CuPy can use without a copy, by their `from_dlpack`."""

    def __init__(
        self, block: Block, address: int, shape: tuple[int, ...], dtype: DType, lease: object = None
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self._block = block
        self._address = address
        self._lease = lease

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> str:
        """Such as `cpu` or `cuda:0`."""
        device = self._block.heap.device
        return f"{device[0]}:{device[1]}" if device else "cpu"

    def __repr__(self) -> str:
        return f"oxshmem.{type(self).__name__}(shape={self.shape}, dtype={self.dtype}, device={self.device})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __getitem__(self, index: int | slice) -> Self:
        """A row, or a run of rows, which shares the memory."""
        rows, rest = range(len(self))[index], self.shape[1:]
        if isinstance(rows, int):
            first, shape = rows, rest
        elif rows.step == 1:
            first, shape = rows.start, (len(rows), *rest)
        else:
            raise ArgumentError("a slice has to be contiguous, with a step of 1")
        address = self._address + first * math.prod(rest) * self.dtype.itemsize
        return type(self)(self._block, address, shape, self.dtype, self._lease)

    def _borrow(self) -> Borrowed:
        if self._block.memory is None:
            raise Error("the array has been freed")
        return Borrowed(
            (self._address, self.nbytes),
            self.dtype,
            self._block.heap.device,
            (self._block.memory, self._lease),
        )

    def data_ptr(self) -> int:
        """The address of the first element, which is valid while the array is."""
        return self._borrow().range[0]

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._block.heap.device
        return (DEVICE_TYPES[device[0]], device[1]) if device else (HOST, 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        device, dtype = self.__dlpack_device__(), (self.dtype.code, 8 * self.dtype.itemsize)
        if copy or (dl_device and tuple(dl_device) != device):
            raise BufferError(
                f"it can only be shared where it is, on {self.device}; copy the view that results"
            )
        return _native.export(
            self._borrow().owner, self._address, self.shape, dtype, device, (max_version or (0, 0)) >= (1, 0)
        )

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any:
        import numpy

        if self._block.heap.device or self.dtype.code not in _NUMPY_KINDS:
            raise TypeError(
                f"NumPy cannot use {self.dtype} on {self.device}; use torch.from_dlpack or cupy.from_dlpack"
            )
        typestr = f"<{_NUMPY_KINDS[self.dtype.code]}{self.dtype.itemsize}"
        interface = {"version": 3, "shape": self.shape, "typestr": typestr, "data": (self._address, False)}
        shared = numpy.asarray(SimpleNamespace(__array_interface__=interface, owner=self._borrow().owner))
        return shared.copy() if copy else shared


class Array(View):
    """An array that every PE has a copy of. `oxshmem.empty` and `oxshmem.zeros` make one.

    Calls on a GPU's memory first wait for the current stream. `Stream` has those that do not.
    """

    @property
    def _job(self) -> _native.Job:
        return self._block.heap.session.job

    def _settled(self) -> Borrowed:
        own = self._borrow()
        settle(own.device)
        return own

    def free(self) -> None:
        """Ends the array, with its slices. It is collective. Exported views keep their memory."""
        self._borrow()
        self._block.memory = None
        self._block.heap.collect()

    def on(self, pe: int) -> View:
        """That PE's copy, for loads and stores. It has to be mapped, as those of a node usually are."""
        own = self._borrow()
        mapped = self._job.map(own.range[0], pe)
        if mapped is None:
            raise Error(f"the memory of PE {pe} is not mapped here; use put and get")
        return View(self._block, mapped[0], self.shape, self.dtype, mapped[1])

    def pointers(self) -> list[int]:
        """The address of each PE's copy, for kernels. It is 0 for one that is not mapped."""
        own = self._borrow()
        each = (self._job.map(own.range[0], pe) for pe in range(self._job.n_pes))
        return [mapped[0] if mapped else 0 for mapped in each]

    def put(
        self, source: Buffer, pe: int, *, signal: "Array | None" = None, value: int = 1, op: SignalOp = "set"
    ) -> None:
        """Copies `source` into that PE's copy, where it has arrived after `quiet` or a barrier.

        With a `signal`, one element of 64 bits, it then sets that PE's to `value`, or adds that.
        """
        own, data = self._settled(), borrow(self._block.heap.session, source, writes=False)
        check_alike(own, data, in_size=True)
        word = None if signal is None else signal._signal()
        then = word and (word.range[0], choose(_SIGNAL_OPS, op), value % (1 << 64))
        self._job.put(own.range[0], data.range, then, pe)

    def get(self, dest: Buffer, pe: int) -> None:
        """Copies that PE's copy into `dest`."""
        own, data = self._settled(), borrow(self._block.heap.session, dest, writes=True)
        check_alike(data, own, in_size=True)
        self._job.get(data.range, own.range[0], pe)

    def tolist(self, pe: int | None = None) -> list[Any]:
        """The elements of that PE's copy, or of this one's, as a flat list."""
        if not self.dtype.letter:
            raise ArgumentError(f"Python has no form of {self.dtype}; use numpy.asarray or torch.from_dlpack")
        data = bytearray(self.nbytes)
        self.get(data, self._job.pe if pe is None else pe)
        return list(struct.unpack(f"{self.size}{self.dtype.letter}", data))

    def _word(self, *, is_integer: bool) -> Borrowed:
        codes = (_dtypes.SIGNED, _dtypes.UNSIGNED, *(() if is_integer else (_dtypes.FLOAT,)))
        if self.size != 1 or self.dtype.itemsize not in (4, 8) or self.dtype.code not in codes:
            what = "integer" if is_integer else "number"
            raise ArgumentError(f"it takes one {what} of 32 or 64 bits, such as array[0], and not {self!r}")
        return self._borrow()

    def _signal(self) -> Borrowed:
        if self.dtype.itemsize != 8:
            raise ArgumentError(f"a signal is of int64 or uint64, and not of {self.dtype}")
        return self._word(is_integer=True)

    def _bits(self, value: float) -> int:
        if self.dtype.code == _dtypes.FLOAT:
            return int.from_bytes(struct.pack(self.dtype.letter, value), "little")
        if not isinstance(value, int) or not -(1 << 8 * self.nbytes - 1) <= value < 1 << 8 * self.nbytes:
            raise ArgumentError(f"{value!r} is no value of {self.dtype}")
        return value & (1 << 8 * self.nbytes) - 1

    def _number(self, bits: int) -> Any:
        return struct.unpack(self.dtype.letter, bits.to_bytes(8, "little")[: self.nbytes])[0]

    def _atomic(self, name: str, pe: int, value: float = 0, compare: int = 0, *, fetches: bool = True) -> Any:
        word = self._word(is_integer=name not in ("fetch", "swap"))
        settle(word.device)
        return self._number(
            self._job.atomic(word.range, (name, self._bits(value), self._bits(compare)), fetches, pe)
        )

    def fetch(self, pe: int) -> Any:
        """Reads that PE's element atomically."""
        return self._atomic("fetch", pe)

    def set(self, value: float, pe: int) -> None:
        """Writes it atomically, by the next `quiet` or barrier."""
        self._atomic("swap", pe, value, fetches=False)

    def add(self, value: int, pe: int) -> None:
        """Adds to it atomically, by the next `quiet` or barrier."""
        self._atomic("add", pe, value, fetches=False)

    def swap(self, value: float, pe: int) -> Any:
        """Writes it, and returns what it was."""
        return self._atomic("swap", pe, value)

    def compare_swap(self, expected: int, value: int, pe: int) -> int:
        """Writes it if it is `expected`, and returns what it was."""
        return int(self._atomic("compare_swap", pe, value, expected))

    def fetch_add(self, value: int, pe: int) -> int:
        return int(self._atomic("add", pe, value))

    def fetch_and(self, value: int, pe: int) -> int:
        return int(self._atomic("and", pe, value))

    def fetch_or(self, value: int, pe: int) -> int:
        return int(self._atomic("or", pe, value))

    def fetch_xor(self, value: int, pe: int) -> int:
        return int(self._atomic("xor", pe, value))

    def wait_until(self, comparison: Comparison, value: int, *, timeout: float | None = None) -> int:
        """Waits until this PE's element compares so with `value`, and returns it."""
        word, is_signed = self._word(is_integer=True), self.dtype.code == _dtypes.SIGNED
        return int(
            self._number(self._job.wait(word.range, is_signed, choose(_ORDERS, comparison), value, timeout))
        )
