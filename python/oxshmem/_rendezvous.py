"""How processes that share a key-value store come to be PEs of one job."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from . import _native, _session
from ._errors import Error, Timeout


class Store(Protocol):
    """What is needed of a torch.distributed.Store."""

    def set(self, key: str, value: str, /) -> None: ...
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


def _turns(timeout: float) -> Iterator[None]:
    """For polling, since a store's own wait ignores Ctrl-C."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) <= timeout:
        yield
        time.sleep(min(0.05, 0.0002 + waited / 10))


def _peek(store: Store, key: str) -> str | None:
    return store.multi_get([key])[0].decode() if store.check([key]) else None


def _gather(store: Store, rank: int, size: int, timeout: float) -> list[_Member]:
    """A store may have an earlier attempt's keys. So rank 0 names this one, and each looks for itself."""
    own, name = _own(), None
    if rank == 0:
        store.set("oxshmem", str(own.tag))
    for _ in _turns(timeout):
        if (latest := _peek(store, "oxshmem")) != name:
            name = latest
            store.set(f"oxshmem/{name}/{rank}", json.dumps(own))
        if rank == 0 and store.check(keys := [f"oxshmem/{name}/{it}" for it in range(size)]):
            store.set(f"oxshmem/{name}/all", json.dumps([json.loads(it) for it in store.multi_get(keys)]))
        members = [_Member(*it) for it in json.loads(_peek(store, f"oxshmem/{name}/all") or "[]")]
        if own in members:
            return members
    missing = [it for it in range(size) if not store.check([f"oxshmem/{name}/{it}"])]
    raise Timeout(
        f"ranks {missing if name and missing else [0]} did not come within the timeout of {timeout:g} s"
    )


def _share_id(store: Store, key: str, rank: int, timeout: float, parameters: Mapping[str, object]) -> bytes:
    if rank == 0:
        unique = b""
        try:
            unique = _native.unique_id(_session.pairs(parameters))
        finally:
            store.set(key, json.dumps(unique.hex()))
    text = next(filter(None, (_peek(store, key) for _ in _turns(timeout))), '""')
    if unique := bytes.fromhex(json.loads(text)):
        return unique
    raise Error("rank 0 could not make the job's id")


def meet(
    store: Store, rank: int, size: int, timeout: float, parameters: Mapping[str, object] | None = None
) -> tuple[_session.Session, list[int], int]:
    """Returns the job that all are in, which may be new, each rank's PE, and a tag for their group."""
    members = _gather(store, rank, size, timeout)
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
        unique = _share_id(store, f"oxshmem/{tag}/id", rank, timeout, parameters)
        session = _session.Session(parameters, (unique, rank, size))
        session.token, session.timeout = str(tag), timeout
    return session, list(range(size)), tag
