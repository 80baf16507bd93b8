"""What the backend does beyond the results of single calls."""

import os
import threading
import time
from datetime import timedelta
from pathlib import Path

import numpy
import oxshmem
import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from jobs import DEVICE, in_group, join, run
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor


def full(value: float, count: int = 4) -> torch.Tensor:
    return torch.full((count,), float(value), device=DEVICE)


def total(value: float, group: dist.ProcessGroup | None = None, count: int = 4) -> float:
    dist.all_reduce(data := full(value, count), group=group)
    assert data.min() == data.max()
    return data[0].item()


def test_one_rank_is_a_group() -> None:
    assert in_group(lambda _: (total(3), dist.get_backend()), 1) == [(3, "oxshmem")]


def test_other_backends_are_as_they_were() -> None:
    assert in_group(lambda rank: total(rank + 1), 2, backend="cpu:gloo,cuda:gloo") == [3, 3]


def test_what_gloo_lacks_or_the_seeded_calls_leave_out() -> None:
    def body(rank: int) -> None:
        dist.all_reduce(mean := full(rank), dist.ReduceOp.AVG)
        dist.all_reduce(scaled := full(rank), dist._make_nccl_premul_sum(0.5))
        assert (mean.tolist(), scaled.tolist()) == ([1] * 4, [1.5] * 4)
        dist.all_gather(uneven := [full(-1, count) for count in range(3)], full(rank, rank))
        assert [it.tolist() for it in uneven] == [[], [1], [2, 2]]
        dist.reduce_scatter(
            share := full(0, rank * 70_000), [full(rank, count * 70_000) for count in range(3)]
        )
        assert torch.equal(share, full(3, rank * 70_000))
        sparse = torch.sparse_coo_tensor(
            [[0, rank + 1]], [1.0, 2.0], (5,), device=DEVICE, check_invariants=True
        )
        dist.all_reduce(sparse)
        assert sparse.to_dense().tolist() == [3, 2, 2, 2, 0]
        dist.all_gather_object(objects := [None] * 3, "x" * rank)
        assert objects == ["", "x", "xx"]
        assert functional.all_reduce(full(rank), "sum", dist.group.WORLD).tolist() == [3] * 4
        with torch.inference_mode():
            dist.all_reduce(column := full(rank, 8)[::2], async_op=True).wait()
        assert column.tolist() == [3] * 4
        dist.all_to_all_single(got := full(9, 3), full(rank, 3), numpy.ones(3, int), numpy.ones(3, int))
        assert got.tolist() == [0, 1, 2]
        version = (strided := full(rank, 8)[::2])._version
        dist.broadcast(strided, 2)
        assert (strided.tolist(), strided._version) == ([2] * 4, version)

    in_group(body, 3)


def test_a_group_s_methods_have_their_short_forms() -> None:
    def body(rank: int) -> None:
        group, data, both = dist.group.WORLD, full(rank + 1, 1), [full(0, 1), full(0, 1)]
        group.allgather(both, data).wait()
        group.reduce_scatter(data, both, dist.ReduceOp.PRODUCT).wait()
        group.allreduce(tensor=data, op=dist.ReduceOp.SUM).wait()
        group.reduce(data, 1).wait()
        group.gather(both, data, 0).wait()
        group.scatter(data, both[::-1], root=0).wait()
        group.barrier(timeout=timedelta(seconds=30)).wait()
        assert data.item() == [10, 5][rank]
        assert group.broadcast(data, 1).get_future().wait()[0].item() == 5

    in_group(body, 2)


def test_all_ranks_get_the_same_bits() -> None:
    def body(rank: int) -> list[int]:
        torch.manual_seed(rank)
        data = [torch.randn(count, device=DEVICE) for count in (100, 100_000)]
        for it in data:
            dist.all_reduce(it)
        return [it.view(torch.int32).sum().item() for it in data]

    first, *others = in_group(body, 3)
    assert others == [first, first]


def test_an_asynchronous_call_does_not_wait_for_the_others() -> None:
    def body(rank: int) -> None:
        if rank == 1:
            dist.recv(full(0), 0)
        work = dist.all_reduce(data := full(rank + 1), async_op=True)
        # Its callback waits for a call of its own, as PowerSGD's does.
        again = work.get_future().then(
            lambda it: dist.all_reduce(it.value()[0], async_op=True).get_future().wait()
        )
        if rank == 0:
            assert not work.is_completed()
            dist.send(full(0), 1)
        assert again.wait()[0].tolist() == data.tolist() == [6] * 4

    in_group(body, 2)


def test_callbacks_may_wait_for_calls_that_are_queued() -> None:
    def body(rank: int) -> None:
        if rank == 1:
            dist.recv(full(0), 0)
        works = [dist.all_reduce(full(1), async_op=True) for _ in range(300)]
        last = works[-1].get_future()
        chained = [it.get_future().then(lambda _: last.wait()) for it in works[:-1]]
        if rank == 0:
            dist.send(full(0), 1)
        assert {it.wait()[0][0].item() for it in chained} == {2}

    in_group(body, 2)


def test_a_checkpoint_is_saved_and_loaded(tmp_path: Path) -> None:
    def body(rank: int) -> list[float]:
        checkpoint.async_save({"weight": full(7, 2).view(1, 2)}, checkpoint_id=tmp_path).result()
        checkpoint.load(state := {"weight": full(0, 2).view(1, 2)}, checkpoint_id=tmp_path)
        model = torch.nn.Linear(2, 1, bias=False, device=DEVICE)
        options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
        set_model_state_dict(model, {} if rank else state, options=options)
        return model.weight[0].tolist()

    assert in_group(body, 2) == [[7, 7]] * 2


@pytest.mark.parametrize("nodes", [1, 2])
def test_messages_move_while_their_sender_does_something_else(nodes: int) -> None:
    def body(rank: int) -> None:
        data = full(rank, 4 << 20)
        if rank == 0:
            senders = {dist.recv(data, tag=7): data[-1].item() for _ in range(2)}
            assert senders == {1: 1, 2: 2}
            dist.barrier()
        else:
            work = dist.isend(data, 0, tag=7)
            dist.barrier()
            work.get_future().wait()
            assert work.is_completed()
        calls = [
            dist.P2POp(dist.isend, full(rank), (rank + 1) % 3),
            dist.P2POp(dist.irecv, got := full(9), (rank - 1) % 3),
        ]
        for work in dist.batch_isend_irecv(calls):
            work.wait()
        assert got.tolist() == [(rank - 1) % 3] * 4

    in_group(body, 3, nodes=nodes)


@pytest.mark.parametrize("nodes", [1, 2])
def test_groups_are_made_by_their_members_and_used_from_threads(nodes: int) -> None:
    def body(rank: int) -> list[float]:
        lists = [ranks for ranks in ([0, 1], [1, 2, 3], [0, 3]) if rank in ranks]
        groups = [dist.new_group(ranks) for ranks in ([0, 1], [1, 2, 3], [0, 3])]
        groups = [it for it in groups if it != dist.GroupMember.NON_GROUP_MEMBER]
        sums = [0.0] * len(groups)

        def use(index: int) -> None:
            sums[index] = sum(total(rank, groups[index], count) for count in (1, 100_000) * 10)

        threads = [threading.Thread(target=use, args=(index,)) for index in range(len(groups))]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert sums == [20 * sum(ranks) for ranks in lists]
        return sums

    def alone(rank: int) -> float | None:
        return total(rank, dist.new_group([1, 3], use_local_synchronization=True)) if rank % 2 else None

    in_group(body, 4, nodes=nodes)
    assert in_group(alone, 4, nodes=nodes) == [None, 4, None, 4]


def test_a_mesh_of_two_dimensions() -> None:
    def body(rank: int) -> list[float]:
        whole = torch.arange(16.0, device=DEVICE).view(4, 4)
        spread = distribute_tensor(whole, init_device_mesh(DEVICE, (2, 2)), [Shard(0), Shard(1)])
        return (spread @ spread).full_tensor()[3].tolist()

    assert in_group(body, 4) == [[344, 398, 452, 506]] * 4


def test_it_serves_groups_beside_another_default_backend() -> None:
    def body(rank: int) -> float:
        everyone, pair = dist.new_group(backend="oxshmem"), dist.new_group([0, 2], backend="oxshmem")
        return total(rank, everyone) + (total(rank, pair) if rank != 1 else 0)

    assert in_group(body, 3, backend="gloo") == [5, 3, 5]


def held() -> tuple[int, int, int]:
    with open("/proc/self/maps") as maps:
        return (
            maps.read().count("memfd:"),
            len(os.listdir("/proc/self/fd")),
            len(os.listdir("/proc/self/task")),
        )


@pytest.mark.parametrize("nodes", [1, 2])
def test_groups_and_jobs_give_back_what_they_took(nodes: int) -> None:
    def body(rank: int) -> None:
        after_jobs = []
        for number in range(3):
            join(rank, 2, store=str(number))
            after_groups = []
            for _ in range(10):
                group = dist.new_group()
                dist.all_reduce(full(1), group=group, async_op=True).wait()
                dist.destroy_process_group(group)
                dist.barrier()
                after_groups.append(held()[0])
            # The first to destroy a group keeps its mappings until the next is made.
            assert max(after_groups) <= min(after_groups) + 4, after_groups
            dist.destroy_process_group()
            # The hub ends once the other has left too.
            time.sleep(0.3)
            after_jobs.append(held())
        assert after_jobs[-1] == after_jobs[0] and after_jobs[0][0] == 0, after_jobs

    run(body, 2, nodes=nodes, env={"OXSHMEM_MCA_shmem_max_teams": "6"})


def test_the_program_and_the_backend_share_one_job() -> None:
    def body(rank: int) -> list[float]:
        join(rank, 2)
        oxshmem.init()
        shared = oxshmem.zeros(1, "float32", DEVICE)
        dist.destroy_process_group()
        join(rank, 2, store="second")
        shared.put(full(total(rank + 1), 1), 1 - rank)
        oxshmem.barrier()
        return shared.tolist()

    assert run(body, 2) == [[3], [3]]


def test_finalize_waits_and_frees_while_the_backend_keeps_the_job() -> None:
    def body(rank: int) -> None:
        addresses = set()
        for turn in range(1, 4):
            oxshmem.init()
            shared = oxshmem.zeros(1, "int64", DEVICE)
            addresses.add(shared.pointers()[rank])
            view = torch.from_dlpack(shared)
            time.sleep(0.1 * rank)
            shared.set(turn, 1 - rank)
            oxshmem.finalize()
            assert view.item() == turn
            del shared, view
        assert len(addresses) == 1

    in_group(body, 2)
