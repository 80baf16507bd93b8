"""Times torch.distributed's calls on Gloo and on oxshmem, by turns in one job. Run it under torchrun."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook

Call = Callable[[Any], object]
SIZES = {"4K": 4 << 10, "64K": 64 << 10, "1M": 1 << 20, "32M": 32 << 20, "64M": 64 << 20}


def calls(size: int, device: str) -> dict[str, Call]:
    """`size` is the bytes that a rank gives in all, or in a scatter or a reduce-scatter gets."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    one, other, whole = (torch.zeros(count * size // 4, device=device) for count in (1, 1, ranks))
    each, halves = list(whole.clone().chunk(ranks)), one.bfloat16().repeat(2)

    def ping_pong(group: Any) -> None:
        turns: list[Callable[..., object]] = [dist.send, dist.recv]
        for call in turns[:: -1 if rank else 1] if rank < 2 else ():
            call(one, 1 - rank, group)

    def asynchronous(group: Any) -> None:
        work: Any = dist.all_reduce(one, group=group, async_op=True)
        work.wait()

    return {
        "all_reduce": lambda group: dist.all_reduce(one, group=group),
        "all_reduce bfloat16": lambda group: dist.all_reduce(halves, group=group),
        "all_reduce float16": lambda group: dist.all_reduce(halves.view(torch.float16), group=group),
        "all_reduce async": asynchronous,
        "broadcast": lambda group: dist.broadcast(one, 0, group),
        "reduce": lambda group: dist.reduce(one, 0, group=group),
        "all_gather": lambda group: dist.all_gather(each, one, group),
        "all_gather_into_tensor": lambda group: dist.all_gather_into_tensor(whole, one, group),
        "reduce_scatter_tensor": lambda group: dist.reduce_scatter_tensor(one, whole, group=group),
        "all_to_all_single": lambda group: dist.all_to_all_single(other, one, group=group),
        "gather": lambda group: dist.gather(one, None if rank else each, 0, group),
        "scatter": lambda group: dist.scatter(one, None if rank else each, 0, group),
        # Gloo sends only from host memory.
        **({"send and recv": ping_pong} if device == "cpu" else {}),
        "barrier": lambda group: dist.barrier(group),
    }


def training_step(groups: list[Any], device: str, *, has_views: bool) -> Call:
    """Of 64 MiB of weights and a batch of one. With no group it leaves out the reduction."""

    def model(group: Any) -> Any:
        layers = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(4)))
        return torch.nn.parallel.DistributedDataParallel(
            layers.to(device), process_group=group, gradient_as_bucket_view=has_views
        )

    models, batch = {group: model(group) for group in [*groups, None]}, torch.ones(1, 2048, device=device)
    models[None].register_comm_hook(None, noop_hook)
    optimizers = {group: torch.optim.SGD(it.parameters(), lr=1e-9) for group, it in models.items()}

    def step(group: Any) -> None:
        optimizers[group].zero_grad(set_to_none=False)
        models[group](batch).sum().backward()
        optimizers[group].step()

    return step


def seconds(call: Call, group: Any, repeats: int) -> float:
    """For one call, on the slowest rank."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(repeats):
        call(group)
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
    taken = torch.tensor([(time.perf_counter() - start) / repeats])
    dist.all_reduce(taken, dist.ReduceOp.MAX)
    return taken.item()


def compare(name: str, call: Call, groups: list[Any], floor: Call, turns: int) -> None:
    contenders = [(call, group) for group in groups] + [(floor, None)]
    repeats = [max(2, min(2000, int(0.04 / min(seconds(*it, 2), seconds(*it, 2))))) for it in contenders]
    rounds = [
        [seconds(*it, count) for it, count in zip(contenders, repeats, strict=True)] for _ in range(turns)
    ]
    gloo, ours, copy = (1e6 * statistics.median(it) for it in zip(*rounds, strict=True))
    if dist.get_rank() == 0:
        print(f"{name:30}{gloo:10.1f}{ours:10.1f}{gloo / ours:8.2f}{copy:10.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["4K", "64K", "1M", "32M"])
    parser.add_argument("--only", nargs="+", metavar="ROW", help="such as all_reduce, or step")
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()

    dist.init_process_group("oxshmem")
    groups = [dist.new_group(backend="gloo"), dist.group.WORLD]
    if dist.get_rank() == 0:
        print(f"{'microseconds':30}{'Gloo':>10}{'oxshmem':>10}{'ratio':>8}{'floor':>10}")

    def copy_of(size: int) -> Call:
        dest, source = torch.zeros(2, size, dtype=torch.uint8, device=options.device)
        return lambda _: dest.copy_(source)

    for size in options.sizes:
        for name, call in calls(SIZES[size], options.device).items():
            if name in (options.only or [name]) and (name != "barrier" or size == options.sizes[0]):
                compare(f"{name} {size}", call, groups, copy_of(SIZES[size]), options.turns)
    for name in ("step", "step with bucket views"):
        if name in (options.only or [name]):
            step = training_step(groups, options.device, has_views=name != "step")
            compare(name, step, groups, step, options.turns)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
