"""Runs a function as the ranks of a job, in forked processes."""

import ctypes
import faulthandler
import multiprocessing
import os
import tempfile
import traceback
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import oxshmem
import pytest
import torch
import torch.distributed as dist

# "cuda" on a machine that has a GPU, for the same tests on its tensors.
DEVICE = os.environ.get("TEST_DEVICE", "cpu")
DEADLINE = 120
_NEW_NETWORK = 0x40000000
_FORK = multiprocessing.get_context("fork")
_directory = ""


class Died(Exception):
    pass


def _enter(host: str) -> None:
    """Moves to one of the hosts that tests/rigs/cluster/run makes."""
    with open(f"/run/netns/{host}") as namespace:
        assert ctypes.CDLL(None).setns(namespace.fileno(), _NEW_NETWORK) == 0
    os.environ["GLOO_SOCKET_IFNAME"] = "eth0"


def run(body: Callable[[int], Any], size: int, *, nodes: int = 1, env: Mapping[str, str] = {}) -> list[Any]:
    """Returns what each rank's call of `body` does, or `Died` for one that ended without returning."""

    def main(rank: int, results: Any) -> None:
        faulthandler.dump_traceback_later(DEADLINE, exit=True, file=2)
        os.environ.update({"GLOO_SOCKET_IFNAME": "lo", "UCX_NET_DEVICES": "lo", **env})
        if nodes > 1:
            os.environ["UCX_NET_DEVICES"] = "eth0"
            _enter(f"node{1 + rank % nodes}")
        torch.set_num_threads(1)
        try:
            results.send((True, body(rank)))
        except BaseException:
            results.send((False, f"rank {rank}: {traceback.format_exc()}"))
            raise SystemExit(1) from None

    if nodes > 1 and not os.path.exists("/run/netns/node1"):
        assert DEVICE != "cpu", "run the tests inside tests/rigs/cluster/run"
        pytest.skip("this GPU's machine has no cluster of namespaces")
    global _directory
    with tempfile.TemporaryDirectory() as _directory:
        started, outcomes = [], []
        for rank in range(size):
            reader, writer = _FORK.Pipe(duplex=False)
            started.append((_FORK.Process(target=main, args=(rank, writer)), reader))
            started[-1][0].start()
            writer.close()
        for process, reader in started:
            try:
                outcomes.append(reader.recv())
            except EOFError:
                outcomes.append((True, Died))
            finally:
                process.join()
    failures = [text for has_returned, text in outcomes if not has_returned]
    assert not failures, "\n".join(failures)
    for (process, _), (_, value) in zip(started, outcomes, strict=True):
        assert value is Died or process.exitcode == 0
    return [value for _, value in outcomes]


def join(rank: int, size: int, backend: str = "oxshmem", timeout: float = 60, store: str = "first") -> None:
    method = f"file://{_directory}/{store}"
    dist.init_process_group(backend, method, timedelta(seconds=timeout), world_size=size, rank=rank)


def in_group(body: Callable[[int], Any], size: int, *, backend: str = "oxshmem", **options: Any) -> list[Any]:
    """The same, within a default process group. None may die."""

    def main(rank: int) -> Any:
        join(rank, size, backend)
        result = body(rank)
        if backend == "gloo":
            dist.barrier()
        dist.destroy_process_group()
        return result

    results = run(main, size, **options)
    assert Died not in results
    return results


def in_job(body: Callable[[int], Any], size: int, **options: Any) -> list[Any]:
    """The same, after `oxshmem.init`."""

    def main(pe: int) -> Any:
        oxshmem.init()
        result = body(pe)
        oxshmem.finalize()
        return result

    return in_group(main, size, **options)
