"""The shorter forms that a process group's methods have, such as `group.broadcast(tensor, root=0)`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from torch import Tensor

from .work import Work

Method = Callable[..., Work]
_FIELDS = {"root": "rootRank", "op": "reduceOp", "timeout": "timeout"}
# In the order of the arguments.
_TENSORS = (
    "tensor",
    "tensors",
    "output",
    "output_tensor",
    "output_tensors",
    "input",
    "input_tensor",
    "input_tensors",
)


def overloaded(options: type, lists: int, *names: str) -> Callable[[Method], Method]:
    """The method takes so many lists and its options. A caller may give the values of `names` instead."""

    def wrap(method: Method) -> Method:
        @wraps(method)
        def call(group: object, *arguments: Any, opts: Any = None, **named: Any) -> Work:
            if arguments and isinstance(arguments[-1], options):
                return method(group, *arguments)
            tensors = (*arguments[:lists], *[named.pop(it) for it in _TENSORS if it in named])
            opts = opts or options()
            if any(isinstance(it, Tensor) for it in tensors):
                tensors = tuple([it] for it in tensors)
            for name, value in (
                dict(zip((*names, "timeout"), arguments[lists:], strict=False)) | named
            ).items():
                if value is not None:
                    setattr(opts, _FIELDS[name], value)
            return method(group, *tensors, opts)

        return call

    return wrap
