"""Mistakes and deaths are exceptions, after which the process can go on."""

import os
import signal
import threading
import time
from datetime import timedelta
from pathlib import Path

import oxshmem
import pytest
import torch
import torch.distributed as dist
from jobs import DEVICE, Died, in_group, in_job, join, run


def ones(count: int = 4, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.ones(count, dtype=dtype, device=DEVICE)


def ranks_in(group: dist.ProcessGroup | None = None) -> float:
    dist.all_reduce(data := ones(100_000), group=group)
    return data[-1].item()


def test_ranks_that_disagree_all_hear_of_it_and_go_on() -> None:
    def body(rank: int) -> None:
        odd = rank == 2
        for call, words in [
            (lambda: dist.all_reduce(ones(4 + odd)), "all_reduce of 16 bytes"),
            (lambda: dist.all_reduce(ones(dtype=torch.int32 if odd else torch.float32)), "SUM of I32"),
            (lambda: dist.all_reduce(ones(), dist.ReduceOp.MAX if odd else dist.ReduceOp.SUM), "MAX of F32"),
            (lambda: dist.broadcast(ones(), int(odd), async_op=True).wait(), "with root 1"),
            (lambda: dist.barrier() if odd else dist.broadcast(ones(), 0), "calls barrier"),
            (
                lambda: dist.gather(ones(4 + odd), [ones() for _ in range(3)] if rank == 0 else None),
                "ranks disagree",
            ),
        ]:
            with pytest.raises(oxshmem.ArgumentError, match=words):
                call()
            assert ranks_in() == 3
        if rank == 0:
            dist.send(ones(5), 1)
        elif rank == 1:
            with pytest.raises(ValueError, match="sends 20 bytes with tag 0, and the receive is for 16"):
                dist.recv(ones(), 0)
        for call, words in [
            (lambda: dist.all_reduce(ones(), dist.ReduceOp.BAND), "float32 has no reduction by and"),
            (lambda: dist.all_reduce(ones(dtype=torch.int64), dist._make_nccl_premul_sum(0.5)), "takes no"),
            (lambda: dist.all_to_all_single(ones(), ones()), "4 rows cannot be split"),
            (lambda: dist.all_gather([ones(12)], ones()), "a list of 3 tensors"),
            (lambda: dist.group.WORLD.send([ones()], 7, 0), "rank 7 is out of range"),
        ]:
            with pytest.raises(ValueError, match=words):
                call()
        assert ranks_in() == 3

    in_group(body, 3)


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_time_out_ends_its_group_alone(nodes: int) -> None:
    def body(rank: int) -> None:
        for call in (ranks_in, lambda group: dist.recv(ones(), 1, group)):
            group = dist.new_group()
            group.set_timeout(timedelta(seconds=0.2))
            if rank == 0:
                with pytest.raises(oxshmem.Timeout, match="waiting for rank 1: the timeout of 200ms"):
                    call(group)
            dist.barrier()
            with pytest.raises(
                oxshmem.Error, match="cannot be used any more" if rank == 0 else "rank 0 has given up"
            ):
                group.set_timeout(timedelta(seconds=30))
                ranks_in(group)
            assert ranks_in(dist.new_group()) == 2
        dist.destroy_process_group()
        join(rank, 2, store="second")
        assert ranks_in() == 2

    in_group(body, 2, nodes=nodes)


def test_a_rank_that_ends_after_a_time_out_leaves_the_others_their_groups() -> None:
    def body(rank: int) -> float:
        lost, sound = dist.new_group([0, 1]), dist.new_group([1, 2])
        if rank == 0:
            lost.set_timeout(timedelta(seconds=0.1))
            with pytest.raises(oxshmem.Timeout):
                dist.barrier(lost)
            return 0
        time.sleep(0.6 + rank / 5)
        return ranks_in(sound)

    assert in_group(body, 3, nodes=3) == [0, 2, 2]


def test_a_death_is_seen_after_rank_0_has_left() -> None:
    def body(rank: int) -> None:
        join(rank, 3)
        group = dist.new_group([1, 2])
        if rank == 2:
            time.sleep(0.5)
            os._exit(1)
        if rank == 1:
            with pytest.raises(oxshmem.Error, match="has died"):
                dist.barrier(group)

    assert run(body, 3) == [None, None, Died]


def test_a_forked_child_s_asynchronous_call_raises() -> None:
    def body(_: int) -> int:
        dist.barrier(async_op=True).wait()
        if child := os.fork():
            return os.waitpid(child, 0)[1]
        signal.alarm(20)
        try:
            dist.barrier(async_op=True).wait()
        except oxshmem.Error:
            dist.destroy_process_group()
            os._exit(0)
        os._exit(1)

    assert in_group(body, 2) == [0, 0]


def test_a_rank_that_never_comes_is_named() -> None:
    def body(rank: int) -> None:
        with pytest.raises(oxshmem.Timeout, match=r"ranks \[1\] did not come"):
            join(rank, 2, timeout=0.2)

    run(body, 1)


@pytest.mark.parametrize(
    ("victim", "nodes", "spml"), [(0, 1, ""), (2, 1, ""), (0, 3, ""), (2, 2, ""), (2, 3, "shm,ucx")]
)
def test_the_survivors_of_a_death_make_a_new_group(victim: int, nodes: int, spml: str) -> None:
    def body(rank: int) -> float:
        join(rank, 3)
        assert ranks_in() == 3
        if rank == victim:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGKILL)).start()
        with pytest.raises(oxshmem.Error) as failure:
            while True:
                ranks_in()
        assert not isinstance(failure.value, oxshmem.Timeout)
        with pytest.raises(RuntimeError, match="cannot be used any more"):
            dist.all_reduce(ones(), async_op=True).get_future().wait()
        dist.destroy_process_group()
        join(rank - (rank > victim), 2, store="second")
        return ranks_in()

    results = run(body, 3, nodes=nodes, env={"OXSHMEM_MCA_spml": spml})
    assert results == [Died if rank == victim else 2 for rank in range(3)]


def test_a_rank_that_leaves_early_is_named() -> None:
    def body(rank: int) -> None:
        join(rank, 2)
        if rank == 1:
            with pytest.raises(oxshmem.Error, match="rank 0 has left the group"):
                ranks_in()

    run(body, 2)


def interrupt_soon() -> list[None]:
    """The thread runs only if the wait has let go of the interpreter."""
    ticks: list[None] = []

    def tick() -> None:
        for _ in range(20):
            time.sleep(0.005)
            ticks.append(None)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=tick).start()
    return ticks


def test_ctrl_c_interrupts_every_wait() -> None:
    def body(rank: int) -> None:
        groups, flag = [dist.new_group() for _ in range(3)], oxshmem.zeros(1, "int64")
        waits = [
            lambda: ranks_in(groups[0]),
            lambda: dist.recv(ones(), 1, groups[1]),
            lambda: dist.barrier(groups[2], async_op=True).wait(),
            lambda: flag.wait_until("==", 1),
        ]
        for wait in waits * (rank == 0):
            ticks = interrupt_soon()
            with pytest.raises(KeyboardInterrupt):
                wait()
            assert len(ticks) == 20
        dist.barrier()

    def joining(_: int) -> None:
        interrupt_soon()
        with pytest.raises(KeyboardInterrupt):
            oxshmem.init(oxshmem.unique_id({"shmem_join_interface": "=lo"}), 0, 2)
        oxshmem.init()
        assert oxshmem.n_pes() == 1

    in_job(body, 2)
    run(joining, 1)


def test_a_signal_s_handler_can_destroy_the_group() -> None:
    def body(rank: int) -> float:
        def handler(*_: object) -> None:
            dist.destroy_process_group()
            raise SystemExit

        join(rank, 2)
        with pytest.raises(SystemExit if rank == 0 else oxshmem.Error):
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, 0.1 * (rank == 0))
            dist.recv(ones(), 1 - rank)
        if rank == 1:
            dist.destroy_process_group()
        join(rank, 2, store="second")
        return ranks_in()

    assert run(body, 2) == [2, 2]


def test_a_handler_that_destroys_one_group_gives_up_the_job() -> None:
    def body(rank: int) -> None:
        join(rank, 2)
        group = dist.new_group()
        if rank == 0:
            dist.irecv(ones(), 1, group)
            signal.signal(signal.SIGALRM, lambda *_: dist.destroy_process_group(group))
            signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(oxshmem.Error) as failure:
            dist.recv(ones(), 1 - rank)
        assert not isinstance(failure.value, oxshmem.Timeout)

    assert run(body, 2) == [None, None]


def test_a_store_may_have_the_keys_of_earlier_attempts(tmp_path: Path) -> None:
    """Under torchrun it lasts from one restart to the next."""

    def attempt(rank: int, delay: float = 0, timeout: float = 60) -> float:
        time.sleep(delay)
        store = dist.FileStore(str(tmp_path / "store"), -1)
        dist.init_process_group("oxshmem", None, timedelta(seconds=timeout), 2, rank, store)
        return ranks_in()

    def alone(_: int) -> None:
        with pytest.raises(oxshmem.Timeout):
            attempt(0, timeout=0.05)

    run(alone, 1)
    for late in (0, 0, 1):
        assert run(lambda rank, late=late: attempt(rank, 0.1 * (rank == late)), 2) == [2, 2]


def test_no_signal_is_taken() -> None:
    def caught() -> list[str]:
        with open("/proc/self/status") as status:
            return [line for line in status if line.startswith(("SigCgt", "SigIgn"))]

    def body(rank: int) -> bool:
        # The C library takes two signals of its own with the first thread.
        threading.Thread(target=int).start()
        before = caught(), os.popen("env").read()
        join(rank, 2)
        return ranks_in() == 2 and (caught(), os.popen("env").read()) == before

    assert run(body, 2) == run(body, 2, nodes=2) == [True, True]
