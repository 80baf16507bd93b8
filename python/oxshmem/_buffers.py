"""Any library's array, as the runtime takes it."""

import sys
from typing import Any, NamedTuple, TypeAlias

from . import _dtypes, _native
from ._errors import ArgumentError
from ._session import Session

# A contiguous array of oxshmem, NumPy, PyTorch or CuPy, or anything else with DLPack or the buffer protocol.
Buffer: TypeAlias = Any
# A class and an ordinal, or None for the host.
Device: TypeAlias = tuple[str, int] | None

# DLPack's types of device.
DEVICE_TYPES = {"cuda": 2, "hip": 10}
HOST = 1
_HOST_TYPES = (HOST, 3, 11)
_CLASSES = {number: name for name, number in DEVICE_TYPES.items()}


class Borrowed(NamedTuple):
    range: tuple[int, int]
    dtype: _dtypes.DType | None
    device: Device
    # Keeps the memory.
    owner: object


def streams(ordinal: int) -> list[Any]:
    """The current streams of PyTorch and of CuPy, as far as the program uses those."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    found = [torch.cuda.current_stream(ordinal)] if torch and torch.cuda.is_initialized() else []
    return found + ([cupy.cuda.get_current_stream(ordinal)] if cupy else [])


def settle(device: Device) -> None:
    """Waits for the kernels that may still be using a buffer there."""
    for stream in streams(device[1]) if device else ():
        stream.synchronize()


def _by_dlpack(buffer: Buffer) -> tuple[Borrowed, bool]:
    kind, ordinal = buffer.__dlpack_device__()
    if kind not in _HOST_TYPES and kind not in _CLASSES:
        raise ArgumentError(
            f"the buffer is on a device of DLPack's type {kind}, and not on the host or a CUDA or HIP GPU"
        )
    device = (_CLASSES[kind], ordinal) if kind in _CLASSES else None
    options = {"stream": -1} if device else {}
    try:
        capsule = buffer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        # DLPack's way to tell a producer that is older than its version 1.
        capsule = buffer.__dlpack__(**options)
    address, size, dtype, is_read_only = _native.describe(capsule)
    return Borrowed((address, size), _dtypes.BY_DLPACK.get(dtype), device, capsule), is_read_only


def borrow(session: Session, buffer: Buffer, *, writes: bool, waits: bool = True) -> Borrowed:
    if hasattr(buffer, "__dlpack__"):
        borrowed, is_read_only = _by_dlpack(buffer)
    else:
        view = memoryview(buffer)
        dtype = _dtypes.BY_LETTER.get(view.format.removeprefix("@"))
        borrowed, is_read_only = (
            Borrowed((_native.address_of(view), view.nbytes), dtype, None, view),
            view.readonly,
        )
    if writes and is_read_only:
        raise ArgumentError("the destination is read-only")
    if borrowed.device:
        session.open_device(borrowed.device)
        if waits:
            settle(borrowed.device)
    return borrowed


def check_alike(dest: Borrowed, source: Borrowed, *, in_size: bool) -> None:
    """Bytes can stand for any type."""
    if len({dest.dtype, source.dtype} - {_dtypes.BY_NAME["uint8"]}) > 1:
        raise ArgumentError(f"the destination is of {dest.dtype}, and the source of {source.dtype}")
    if in_size and dest.range[1] != source.range[1]:
        raise ArgumentError(f"the destination has {dest.range[1]} bytes, and the source {source.range[1]}")
