"""One collective on tensors of any layout, as a call of the runtime's."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any, cast

import torch
from torch import Tensor

from .. import _dtypes, _native
from .._errors import ArgumentError

_OPERATORS = {
    "SUM": "sum",
    "AVG": "sum",
    "PREMUL_SUM": "sum",
    "PRODUCT": "prod",
    "MIN": "min",
    "MAX": "max",
    "BAND": "and",
    "BOR": "or",
    "BXOR": "xor",
}
_NAMES = {
    int(value): name for name, value in cast(Any, torch.distributed.ReduceOp.RedOpType).__members__.items()
}


def dense(tensor: Tensor) -> Tensor:
    """The tensor itself if its memory is just its elements in order, and otherwise such a copy."""
    if tensor.layout is not torch.strided:
        raise ArgumentError(
            f"only all_reduce takes a sparse tensor, in COO form, and this call has {tensor.layout}"
        )
    if not (tensor.is_cpu or tensor.is_cuda):
        raise ArgumentError(f"the oxshmem backend takes tensors on cpu and cuda, and not on {tensor.device}")
    if hasattr(tensor, "trigger_wait"):
        # The result of a functional collective has no memory of its own.
        tensor = tensor.trigger_wait()
    if tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg()):
        return tensor
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def span(tensor: Tensor) -> tuple[int, int]:
    return tensor.data_ptr(), tensor.nbytes


def rows(tensor: Tensor, splits: Sequence[int], size: int) -> list[tuple[int, int]]:
    """A run of rows for each rank. With no splits they are equal."""
    count, splits = len(tensor), list(map(int, splits))
    if not splits and count % size:
        raise ArgumentError(f"{count} rows cannot be split equally among {size} ranks")
    splits = splits or [count // size] * size
    if len(splits) != size or min(splits) < 0 or sum(splits) != count:
        raise ArgumentError(f"the splits {list(splits)} do not share {count} rows among {size} ranks")
    sizes = [split * (tensor.nbytes // max(count, 1)) for split in splits]
    return list(zip(accumulate(sizes, initial=tensor.data_ptr()), sizes, strict=False))


def _name_of(op: Any) -> str:
    """It is a ReduceOp, or the bare type of one."""
    return str(_NAMES[int(getattr(op, "op", op))])


@cache
def _reduction(dtype: torch.dtype, name: str) -> tuple[int, int]:
    if name not in _OPERATORS:
        raise ArgumentError(f"ReduceOp.{name} is not supported")
    return _dtypes.reduction(_dtypes.BY_NAME.get(str(dtype).removeprefix("torch.")), _OPERATORS[name])


class Step:
    """Making one starts any copies that it needs, on the caller's stream."""

    __slots__ = ("averages", "dests", "how", "name", "root", "sources", "spans", "written")

    def __init__(
        self,
        name: str,
        dests: Sequence[Tensor],
        sources: Sequence[Tensor] = (),
        root: int = 0,
        op: Any = None,
        *,
        writes: bool = True,
    ) -> None:
        self.name, self.root = name, root
        self.dests, self.sources = list(map(dense, dests)), list(map(dense, sources))
        self.written = dests if writes else ()
        self.how: tuple[int, int] | None = None
        self.averages = False
        if sources and len({it.dtype for it in (*dests, *sources)}) > 1:
            raise ArgumentError(f"the tensors of one {name} differ in their dtypes")
        if op is not None:
            operator = _name_of(op)
            self.how, self.averages = _reduction(dests[0].dtype, operator), operator == "AVG"
            if operator == "PREMUL_SUM":
                if not (dests[0].is_floating_point() or dests[0].is_complex()):
                    raise ArgumentError(f"ReduceOp.PREMUL_SUM takes no {dests[0].dtype}")
                # Its factor is part of what is pickled, in every release.
                factor = op.__getstate__()[1]
                scaled = self.sources or self.dests
                scaled[:] = [(it.detach() * factor).to(it.dtype) for it in scaled]
        self.spans = list(map(span, self.dests)), list(map(span, self.sources))

    def run(self, group: _native.Group, timeout: float) -> bool:
        """Returns whether it has left work on the current stream."""
        group.run(self.name, self.root, self.how, *self.spans, timeout)
        has_worked = False
        for tensor, result in zip(self.written, self.dests, strict=False):
            if self.averages:
                is_exact = result.is_floating_point() or result.is_complex()
                result.data.div_(group.size, rounding_mode=None if is_exact else "trunc")
            if result is not tensor:
                # As a collective's own write does, it leaves autograd's version alone.
                tensor.data.copy_(result)
            has_worked |= self.averages or result is not tensor
        return has_worked


class SparseSum:
    """Every rank gets the entries of all, and adds them up."""

    def __init__(self, tensor: Tensor, op: Any) -> None:
        if op is not None and _name_of(op) != "SUM":
            raise ArgumentError("a sparse all_reduce takes only ReduceOp.SUM")
        self.tensor, own = tensor, tensor.detach().coalesce()
        self.sources = [own.indices().T.contiguous(), own.values().contiguous()]
        self.dests: list[Tensor] = []

    def run(self, group: _native.Group, timeout: float) -> bool:
        counts = torch.empty(group.size, dtype=torch.int64)
        Step("all_gather", [counts], [torch.tensor([len(self.sources[0])])]).run(group, timeout)
        indices, values = (it.new_empty((int(counts.sum()), *it.shape[1:])) for it in self.sources)
        for whole, own in zip((indices, values), self.sources, strict=True):
            group.run("all_gather", 0, None, rows(whole, counts.tolist(), group.size), [span(own)], timeout)
        total = torch.sparse_coo_tensor(indices.T, values, self.tensor.shape, check_invariants=False)
        with torch.no_grad():
            self.tensor.copy_(total.coalesce())
        return True
