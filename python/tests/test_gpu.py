"""What needs a real GPU."""

from pathlib import Path

import oxshmem
import pytest
import torch
import torch.distributed as dist
from jobs import DEVICE, in_group, in_job, run

pytestmark = pytest.mark.skipif(DEVICE == "cpu", reason="it needs a GPU")
# About 50 ms.
SLOW_KERNEL = 100_000_000


def test_calls_are_ordered_with_the_caller_s_stream() -> None:
    def body(rank: int) -> None:
        with torch.cuda.stream(torch.cuda.Stream()):
            for count, is_async in [(8, False), (8, True), (1 << 20, False), (1 << 20, True)]:
                data = torch.zeros(2 * count, device="cuda")[:: 1 + is_async]
                torch.cuda._sleep(SLOW_KERNEL)
                data += rank + 1
                if work := dist.all_reduce(data, async_op=is_async):
                    work.wait()
                assert (data == 3).all()

    in_group(body, 2)


def test_a_group_can_be_bound_to_a_device(tmp_path: Path) -> None:
    def body(rank: int) -> list[int]:
        device = torch.device("cuda", 0)
        dist.init_process_group(
            "oxshmem", f"file://{tmp_path}/store", rank=rank, world_size=2, device_id=device
        )
        dist.barrier()
        dist.all_reduce(data := torch.tensor([rank + 1], device=device), group=dist.new_group())
        return data.tolist()

    assert run(body, 2) == [[3], [3]]


def test_a_stream_s_calls() -> None:
    def body(pe: int) -> None:
        halo, flag = oxshmem.zeros(50_000, "float32", "cuda"), oxshmem.zeros(1, "uint64", "cuda")
        both, swapped = (oxshmem.zeros((2, 50_000), "float32", "cuda") for _ in range(2))
        own, got = torch.from_dlpack(halo), torch.empty(50_000, device="cuda")
        with torch.cuda.stream(torch.cuda.Stream()):
            stream = oxshmem.current_stream()
            torch.cuda._sleep(SLOW_KERNEL)
            stream.put(halo, torch.full_like(own, pe + 1), 1 - pe, signal=flag)
            stream.wait_until(flag, ">=", 1)
            seen = [own.clone()]
            stream.all_gather(both, halo)
            stream.all_to_all(swapped, both)
            stream.reduce_scatter(halo, swapped, "max")
            stream.all_reduce(halo)
            stream.broadcast(swapped, 1)
            stream.signal(flag, 1 - pe, 2, "add")
            stream.barrier()
            stream.get(got, swapped[0], 1 - pe)
            seen += [torch.from_dlpack(both), own, got]
            assert [it.unique().tolist() for it in seen] == [[2 - pe], [1, 2], [4], [1]]
        assert flag.tolist() == [3]

    in_job(body, 2)


def test_cupy_and_triton_use_the_memory() -> None:
    def body(pe: int) -> None:
        import cupy
        from kernels import greet

        shared = oxshmem.zeros(2, "int32", "cuda")
        greet[(1,)](torch.tensor(shared.pointers(), device="cuda"), 1 - pe, 10 + pe)
        torch.cuda.synchronize()
        shared[1:].put(cupy.full(1, 20 + pe, "int32"), 1 - pe)
        oxshmem.barrier()
        assert cupy.from_dlpack(shared).tolist() == [11 - pe, 21 - pe]

    in_job(body, 2)
