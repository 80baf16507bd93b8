"""Seeded calls of every kind give what Gloo gives."""

import random
from collections.abc import Callable
from typing import Any

import oxshmem
import pytest
import torch
import torch.distributed as dist
from jobs import DEVICE, in_group

Op = dist.ReduceOp
INTEGERS = [torch.uint8, torch.int8, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


class Case:
    """Every rank draws the same choices and its own numbers, which are too small to be rounded."""

    def __init__(
        self, seed: int, rank: int, size: int, longest: int, *, is_ours: bool, is_symmetric: bool
    ) -> None:
        self.draw, self.numbers = random.Random(seed), torch.Generator().manual_seed(seed * size + rank)
        # Ranks differ in their layouts too.
        self.layouts = random.Random(seed * size + rank)
        self.rank, self.size, self.is_ours, self.is_symmetric = rank, size, is_ours, is_ours and is_symmetric
        self.dtype = self.draw.choice([*INTEGERS, *FLOATS, torch.bool, torch.complex64])
        self.rows = self.draw.choice([0, 1, 2, self.draw.randrange(100), *[self.draw.randrange(longest)] * 3])
        self.root, self.is_async = self.draw.randrange(size), self.draw.random() < 0.4
        ops = [Op.SUM] if self.dtype.is_complex else [Op.SUM, Op.PRODUCT, Op.MIN, Op.MAX]
        self.op = self.draw.choice(ops + ([Op.BAND, Op.BOR, Op.BXOR] if self.dtype in INTEGERS else []))

    def tensor(self, rows: int | None = None) -> torch.Tensor:
        shape = (self.rows if rows is None else rows, 3)
        values = torch.randint(0, 2 if self.dtype == torch.bool else 4, shape, generator=self.numbers).to(
            self.dtype
        )
        if not self.is_ours:
            return values
        if self.is_symmetric and rows in (None, self.rows * self.size):
            return torch.from_dlpack(oxshmem.empty(shape, self.dtype, DEVICE)).copy_(values)
        values = values.to(DEVICE)
        return self.layouts.choice(
            [values, values, values.T.contiguous().T, values.repeat(2, 1)[::2].copy_(values)]
        )

    def each(self) -> list[torch.Tensor]:
        return [self.tensor() for _ in range(self.size)]

    def splits(self) -> tuple[list[int], list[int]]:
        table = [[self.draw.randrange(self.rows + 1) for _ in range(self.size)] for _ in range(self.size)]
        return [row[self.rank] for row in table], table[self.rank]


# Each gives a call, its arguments and the tensors that it defines.
Call = tuple[Callable[..., Any], list[Any], list[torch.Tensor]]


def broadcast(case: Case) -> Call:
    return dist.broadcast, [data := case.tensor(), case.root], [data]


def all_reduce(case: Case) -> Call:
    return dist.all_reduce, [data := case.tensor(), case.op], [data]


def all_reduce_coalesced(case: Case) -> Call:
    return dist.all_reduce_coalesced, [data := [case.tensor(), case.tensor(5)], case.op], data


def reduce(case: Case) -> Call:
    return dist.reduce, [data := case.tensor(), case.root, case.op], [data] * (case.rank == case.root)


def all_gather(case: Case) -> Call:
    return dist.all_gather, [dests := case.each(), source := case.tensor()], [*dests, source]


def all_gather_into_tensor(case: Case) -> Call:
    return dist.all_gather_into_tensor, [dest := case.tensor(case.rows * case.size), case.tensor()], [dest]


def all_gather_coalesced(case: Case) -> Call:
    dests = [[case.tensor(), case.tensor(2)] for _ in range(case.size)]
    return (
        dist.all_gather_coalesced,
        [dests, [case.tensor(), case.tensor(2)]],
        [it for pair in dests for it in pair],
    )


def gather(case: Case) -> Call:
    dests = case.each() * (case.rank == case.root)
    return dist.gather, [case.tensor(), dests or None, case.root], dests


def scatter(case: Case) -> Call:
    sources = case.each() * (case.rank == case.root)
    return dist.scatter, [dest := case.tensor(), sources or None, case.root], [dest]


def reduce_scatter(case: Case) -> Call:
    return dist.reduce_scatter, [dest := case.tensor(), case.each(), case.op], [dest]


def reduce_scatter_tensor(case: Case) -> Call:
    return (
        dist.reduce_scatter_tensor,
        [dest := case.tensor(), source := case.tensor(case.rows * case.size), case.op],
        [dest, source],
    )


def all_to_all_single(case: Case) -> Call:
    dest, source = case.tensor(case.rows * case.size), case.tensor(case.rows * case.size)
    return dist.all_to_all_single, [dest, source], [dest, source]


def uneven_all_to_all_single(case: Case) -> Call:
    (takes, gives), case.is_symmetric = case.splits(), False
    return (
        dist.all_to_all_single,
        [dest := case.tensor(sum(takes)), case.tensor(sum(gives)), takes, gives],
        [dest],
    )


def all_to_all(case: Case) -> Call:
    dests, sources = case.each(), case.each()
    if case.is_ours:
        return dist.all_to_all, [dests, sources], dests
    # Not every release of Gloo takes lists.
    whole = torch.cat(dests)
    return dist.all_to_all_single, [whole, torch.cat(sources)], list(whole.view(case.size, case.rows, 3))


def messages(case: Case) -> Call:
    """Round a ring, with the receives in another order than the sends."""
    sources, dests, step = case.each(), case.each(), 1 + case.root % (case.size - 1)
    order = case.draw.sample(range(case.size), case.size)

    def call(group: Any, async_op: bool) -> None:
        sends = [dist.isend(it, (case.rank + step) % case.size, group, tag) for tag, it in enumerate(sources)]
        for tag in order:
            dist.recv(dests[tag], (case.rank - step) % case.size, group, tag)
        for send in sends:
            send.wait()

    return call, [], dests


CALLS = [
    broadcast,
    all_reduce,
    all_reduce_coalesced,
    reduce,
    all_gather,
    all_gather_into_tensor,
    all_gather_coalesced,
    gather,
    scatter,
    reduce_scatter,
    reduce_scatter_tensor,
    all_to_all_single,
    uneven_all_to_all_single,
    all_to_all,
    messages,
]
# Gloo takes complex numbers only where torch.distributed makes real ones of them.
REAL_ONLY = (reduce, gather, reduce_scatter, reduce_scatter_tensor)
SMALL_BUFFERS = {
    "OXSHMEM_MCA_shmem_comm_chunk": "4K",
    "OXSHMEM_MCA_shmem_comm_device_buffer": "64K",
    "OXSHMEM_MCA_shmem_comm_device_least": "256",
}


@pytest.mark.parametrize(
    ("size", "nodes", "longest", "env", "is_symmetric"),
    [
        (2, 1, 200_000, {}, False),
        (3, 1, 9_000, SMALL_BUFFERS, False),
        (4, 1, 9_000, SMALL_BUFFERS, False),
        (3, 1, 30_000, SMALL_BUFFERS, True),
        (3, 2, 30_000, SMALL_BUFFERS, False),
        (3, 2, 30_000, SMALL_BUFFERS, True),
    ],
)
def test_every_call(size: int, nodes: int, longest: int, env: dict[str, str], is_symmetric: bool) -> None:
    def body(rank: int) -> None:
        gloo = dist.new_group(backend="gloo")
        if is_symmetric:
            oxshmem.init()
        for seed in range(size * 1000, size * 1000 + 8 * len(CALLS)):
            make, results = CALLS[seed % len(CALLS)], []
            for group in (None, gloo):
                case = Case(seed, rank, size, longest, is_ours=group is None, is_symmetric=is_symmetric)
                if make in REAL_ONLY and case.dtype.is_complex:
                    case.dtype = torch.float32
                call, arguments, defined = make(case)
                if work := call(*arguments, group=group, async_op=case.is_async):
                    work.wait()
                results.append([it.cpu() for it in defined])
            what = f"{make.__name__} of {case.rows} rows of {case.dtype}, {case.op}, seed {seed}"
            assert all(torch.equal(*pair) for pair in zip(*results, strict=True)), what
        oxshmem.finalize()

    in_group(body, size, nodes=nodes, env=env)
