"""How processes that share a key-value store come to be PEs of one job."""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from . import _native, _session
from ._errors import Error, Timeout


class Store(Protocol):
    """What is needed of a torch.distributed.Store."""

    def set(self, key: str, value: str, /) -> None: ...
    def add(self, key: str, value: int, /) -> int: ...
    def check(self, keys: list[str], /) -> bool: ...
    def multi_get(self, keys: list[str], /) -> list[bytes]: ...


class _Member(NamedTuple):
    network: str
    # Of the job that it is in, if any.
    token: str | None
    pe: int
    has_failed: bool
    tag: int


def _own() -> _Member:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    network, tag = boot + os.readlink("/proc/self/ns/net"), int.from_bytes(os.urandom(8))
    if session := _session.current():
        return _Member(network, session.token, session.job.pe, session.job.failure() is not None, tag)
    return _Member(network, None, 0, False, tag)


def _get(store: Store, keys: dict[str, int], timeout: float) -> list[bytes]:
    """Each key has the rank that sets it. It polls, since a store's own wait ignores Ctrl-C."""
    start = time.monotonic()
    while not store.check(list(keys)):
        waited = time.monotonic() - start
        if waited > timeout:
            missing = [rank for key, rank in keys.items() if not store.check([key])]
            raise Timeout(f"ranks {missing} did not come within {timeout:g} s")
        time.sleep(min(0.05, 0.0002 + waited / 10))
    return store.multi_get(list(keys))


def meet(
    store: Store, rank: int, size: int, timeout: float, parameters: Mapping[str, object] | None = None
) -> tuple[_session.Session, list[int], int]:
    """Returns the job that all are in, which may be new, each rank's PE, and a tag for their group."""
    # A store may outlive a group, and be given to the next.
    meeting = (store.add(f"oxshmem/{size}", 1) - 1) // size
    prefix = f"oxshmem/{size}/{meeting}"
    store.set(f"{prefix}/{rank}", json.dumps(_own()))
    members = [
        _Member(*json.loads(it)) for it in _get(store, {f"{prefix}/{it}": it for it in range(size)}, timeout)
    ]
    failed = {it.token for it in members if it.has_failed}
    tokens = {None if it.token in failed else it.token for it in members}
    tag, session = members[0].tag, _session.current()
    if len(tokens) > 1:
        raise Error(
            "these ranks are not all in one oxshmem job, and a process can be in only one: "
            "first make a group of all ranks with the oxshmem backend"
        )
    if session and tokens != {None}:
        return session, [it.pe for it in members], tag

    parameters = {"shmem_join_timeout": f"{max(timeout, 1):.0f}s", **(parameters or {})}
    if len({it.network for it in members}) == 1:
        parameters = {"shmem_join_interface": "=lo"} | parameters
    with _session.lock:
        if session:
            session.abandon()
        if rank == 0:
            unique = b""
            try:
                unique = _native.unique_id(_session.pairs(parameters))
            finally:
                store.set(f"{prefix}/id", "id " + unique.hex())
        unique = bytes.fromhex(_get(store, {f"{prefix}/id": 0}, timeout)[0].decode().removeprefix("id "))
        if not unique:
            raise Error("rank 0 could not make the job's id")
        session = _session.Session(parameters, (unique, rank, size))
        session.token, session.timeout = str(tag), timeout
    return session, list(range(size)), tag
