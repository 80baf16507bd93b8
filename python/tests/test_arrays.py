"""Symmetric arrays and teams."""

import array
import gc
import os

import numpy
import oxshmem
import pytest
import torch
from jobs import DEVICE, in_job, join


@pytest.mark.parametrize("nodes", [1, 2])
def test_puts_gets_signals_and_atomics(nodes: int) -> None:
    def body(pe: int) -> None:
        right, left = (pe + 1) % 3, (pe - 1) % 3
        rows, words = oxshmem.zeros((3, 50_000), numpy.float32, DEVICE), oxshmem.zeros(3, int, DEVICE)
        rows[pe].put(torch.full((50_000,), pe + 1.0, device=DEVICE), right, signal=words[0], value=-5)
        assert words[0].wait_until("<", 0) == -5
        assert torch.from_dlpack(rows).sum(1).tolist() == [
            50_000 * (left + 1) * (row == left) for row in range(3)
        ]
        tickets = array.array("q", [words[1].fetch_add(1, 0)])
        oxshmem.world().all_gather(everyone := numpy.empty(3, "int64"), tickets)
        assert sorted(everyone) == [0, 1, 2]
        rows[pe][-2:].get(got := numpy.empty(2, "float32"), right)
        assert got.tolist() == [pe + 1] * 2
        word = words[-1]
        old = [
            word.swap(12, right),
            word.compare_swap(0, 1, right),
            word.compare_swap(12, 6, right),
            word.fetch_and(3, right),
        ]
        assert [*old, word.fetch_or(8, right), word.fetch_xor(-1, right), word.fetch(right)] == [
            0,
            12,
            12,
            6,
            2,
            10,
            -11,
        ]
        oxshmem.barrier()
        word.add(1, 0)
        rows[0][0].set(0.5, right)
        oxshmem.barrier()
        assert (word.tolist(0), rows[0][0].fetch(pe)) == ([-8], 0.5)
        with pytest.raises(oxshmem.Timeout):
            word.wait_until(">", 0, timeout=0.01)

    in_job(body, 3, nodes=nodes)


def test_a_neighbour_s_copy_is_a_view_and_a_far_one_s_is_not() -> None:
    def body(pe: int) -> None:
        shared = oxshmem.zeros((2, 2), torch.int16)
        assert [bool(it) for it in shared.pointers()] == [other % 2 == pe % 2 for other in range(3)]
        if pe == 0:
            numpy.asarray(shared.on(2))[0, 1] = 7
            torch.from_dlpack(shared.on(2)[1]).fill_(8)
            with pytest.raises(oxshmem.Error, match="PE 1 is not mapped"):
                shared.on(1)
        oxshmem.barrier()
        assert numpy.from_dlpack(shared).tolist() == ([[0, 7], [8, 8]] if pe == 2 else [[0, 0], [0, 0]])

    in_job(body, 3, nodes=2)


def test_nothing_dangles() -> None:
    def body(pe: int) -> None:
        first = oxshmem.zeros(1 << 20, "uint8", DEVICE)
        address, row = first.data_ptr(), first[:8]
        # One PE keeps the other's copy.
        kept = [torch.from_dlpack(first.on(1)).fill_(5)] if pe == 0 else []
        first.free()
        for call in (first.free, row.tolist, lambda: torch.from_dlpack(first), lambda: row.on(0)):
            with pytest.raises(oxshmem.Error, match="has been freed"):
                call()
        second = oxshmem.zeros(1 << 20, "uint8", DEVICE)
        assert second.data_ptr() != address and all(it.min() == 5 for it in kept)
        kept.clear()
        # An array that is merely dropped is reused too.
        assert [oxshmem.empty(1 << 20, "uint8", DEVICE).data_ptr() for _ in range(3)] == [address] * 3
        views = [
            torch.from_dlpack(second),
            torch.from_dlpack(second.on(1 - pe)),
            numpy.asarray(oxshmem.zeros(9, "uint8")),
        ]
        oxshmem.finalize()
        torch.distributed.destroy_process_group()
        with pytest.raises(oxshmem.Error, match="the job has ended"):
            second.tolist()
        del second
        gc.collect()
        assert [int(it.sum()) for it in views] == [0, 0, 0]
        join(pe, 2, store="second")

    in_job(body, 2)


def test_a_team_takes_any_array() -> None:
    def body(pe: int) -> None:
        if pe == 1:
            return
        with oxshmem.Team([2, 0]) as team:
            rank = team.rank
            assert rank == (pe == 0)
            team.broadcast(text := b"ab" if rank == 0 else bytearray(2), 0)
            team.all_reduce(most := numpy.array([rank, 5], "uint16"), "max")
            team.reduce(product := torch.full((1,), 2 + rank * 1j, device=DEVICE), 1, "prod")
            team.reduce_scatter(share := array.array("d", [0]), numpy.array([1.0, 2.0]))
            team.scatter(part := bytearray(1), b"xy" if rank else None, 1)
            team.gather(parts := bytearray(2), part, 0)
            team.all_to_all(
                mixed := bytearray(1 + 2 * rank),
                b"c" if rank == 0 else b"def",
                [[0, 1], [1, 2]][rank],
                [[0, 1], [1, 2]][rank],
            )
            assert (text, most.tolist(), share[0]) == (b"ab", [1, 5], 2 + 2 * rank)
            assert (product.item(), parts, mixed) == [(2, b"xy", b"d"), (4 + 2j, b"\0\0", b"cef")][rank]
            team.send(b"%d" % rank, 1 - rank, tag=-3)
            assert (team.recv(part, tag=-3), part) == (1 - rank, b"%d" % (1 - rank))
        with pytest.raises(oxshmem.Error, match="destroyed"):
            team.barrier()

    in_job(body, 3)


def test_mistakes_are_exceptions() -> None:
    def body(pe: int) -> None:
        shared = oxshmem.zeros(4, "int32")
        for call, words in [
            (lambda: oxshmem.empty(4 + 1000 * pe), "different sizes"),
            (lambda: oxshmem.empty(1 << 50), "an allocation fails"),
            (lambda: oxshmem.empty((2, -1)), "no array can have"),
            (lambda: oxshmem.empty(1, "float128"), "none of the types"),
            (lambda: oxshmem.empty(1, device="tpu"), "is no device"),
            (lambda: shared.put(bytes(16), 2), "PE 2 is out of range"),
            (lambda: shared.put(bytes(17), 0), "16 bytes, and the source 17"),
            (lambda: shared.put(numpy.zeros(4, "float32"), 0), "of int32, and the source of float32"),
            (lambda: shared.put(numpy.zeros(8, "int32")[::2], 0), "not contiguous"),
            (lambda: shared.get(bytes(16), 0), "read-only"),
            (lambda: shared.add(1, 0), r"such as array\[0\]"),
            (lambda: shared[0].add(1 << 32, 0), "no value of int32"),
            (lambda: shared[::2], "a step of 1"),
            (lambda: oxshmem.Team([0, 0]), "listed twice"),
            (oxshmem.init, "in a job already"),
        ]:
            with pytest.raises((oxshmem.Error, BufferError), match=words):
                call()
        if (child := os.fork()) == 0:
            try:
                numpy.asarray(shared)[:] = 1
                shared.put(bytes(16), 0)
            except oxshmem.Error as error:
                os._exit("was forked" not in str(error))
            os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        oxshmem.barrier()
        assert shared.tolist() == [0] * 4

    in_job(body, 2)
