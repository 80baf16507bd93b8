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
        self._is_sound = True
        self._process = os.getpid()
        self._groups: dict[_native.Group, Owner] = {}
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
        if os.getpid() != self._process or self._groups.pop(group, None) is None:
            return
        try:
            self._is_sound &= not group.has_failed()
            group.destroy()
        except Error:
            self._is_sound = False
        if not self._groups:
            self._end()

    def abandon(self) -> None:
        """Leaves the job at once, and cuts short all that waits in it."""
        self._is_sound = False
        self._end()
        self.close_groups()

    def close_groups(self, of: type = object) -> None:
        for owner in reversed(list(self._groups.values())):
            if isinstance(owner, of):
                owner.close()

    def _end(self) -> None:
        global _current
        with lock:
            if _current is self:
                try:
                    self.job.end(self._is_sound, self.has_arrays, self.timeout)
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
