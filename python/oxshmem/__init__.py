"""Symmetric arrays, one-sided communication and collectives, on the host and on GPUs."""

from ._array import Array, View
from ._dtypes import DType
from ._errors import ArgumentError, Error, Timeout
from ._program import (
    barrier,
    current_stream,
    empty,
    fence,
    finalize,
    init,
    n_pes,
    pe,
    quiet,
    unique_id,
    world,
    zeros,
)
from ._stream import Stream
from ._team import Team

__all__ = [
    "ArgumentError",
    "Array",
    "DType",
    "Error",
    "Stream",
    "Team",
    "Timeout",
    "View",
    "barrier",
    "current_stream",
    "empty",
    "fence",
    "finalize",
    "init",
    "n_pes",
    "pe",
    "quiet",
    "unique_id",
    "world",
    "zeros",
]
