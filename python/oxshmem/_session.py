"""The one job that a process can be in. The program and PyTorch's groups share it."""

import atexit
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from . import _native
from ._errors import Error

# Held while the job is joined or left.
lock = threading.RLock()
_current: "Session | None" = None


def pairs(parameters: Mapping[str, object] | None) -> list[tuple[str, str]]:
    return [(name, str(value)) for name, value in (parameters or {}).items()]


def current() -> "Session | None":
    return _current


class Owner(Protocol):
    def close(self) -> None:
        """Ends its use of its group, with `Session.close_group`."""


class Session:
    def __init__(self, parameters: Mapping[str, object] | None, place: tuple[bytes, int, int] | None) -> None:
        global _current
        self.job = _native.Job(pairs(parameters), place)
        # The same on all PEs of one job, and on no others.
        self.token = ""
        # Other PEs may use its arrays until they finalize.
        self.has_arrays = False
        self.timeout: float | None = None
        self.is_sound = True
        self._process = os.getpid()
        self._groups: dict[_native.Group, Owner] = {}
        # The runtime may use their buffers until the job has ended.
        self._unclosed: list[Owner] = []
        self._devices: set[tuple[str, int]] = set()
        _current = self
        atexit.register(self._at_exit)
        # A child of multiprocessing may end without running those handlers.
        if util := sys.modules.get("multiprocessing.util"):
            util.Finalize(None, self._at_exit, exitpriority=0)

    def open_device(self, device: tuple[str, int]) -> None:
        if device not in self._devices:
            self.job.open_device(device)
            self._devices.add(device)

    def open_group(self, pes: Sequence[int], tag: int, timeout: float | None, owner: Owner) -> _native.Group:
        """The job lasts while it has a group."""
        try:
            group = _native.Group(self.job, pes, tag, timeout)
        except BaseException:
            if not self._groups:
                self.abandon()
            raise
        self._groups[group] = owner
        return group

    def close_group(self, group: _native.Group) -> None:
        if os.getpid() != self._process or (owner := self._groups.pop(group, None)) is None:
            return
        try:
            # PEs outside a group that has failed go on, and may need this one to wait for them.
            if group.has_failed() and (group.size == self.job.n_pes or sys.exception()):
                self.is_sound = False
            group.destroy()
        except Error:
            # The job is lost, or this is a signal's handler in the middle of a call.
            self._unclosed.append(owner)
            if _current is self:
                self.abandon()
        if not self._groups:
            self._end()

    def abandon(self) -> None:
        """Leaves the job at once, and cuts short all that waits in it."""
        self.is_sound = False
        self._end()
        self.close_groups()

    def owners(self) -> list[Owner]:
        """The latest first."""
        return list(reversed(self._groups.values()))

    def close_groups(self) -> None:
        for owner in self.owners():
            owner.close()

    def _end(self) -> None:
        global _current
        with lock:
            if _current is self:
                try:
                    self.job.end(self.is_sound, self.has_arrays, self.timeout)
                finally:
                    _current = None
                    atexit.unregister(self._at_exit)

    def _at_exit(self) -> None:
        if os.getpid() != self._process:
            return
        error = sys.exception() or getattr(sys, "last_value", None)
        with suppress(Error):
            if error is None or (isinstance(error, SystemExit) and not error.code):
                self.close_groups()
            else:
                self.abandon()
