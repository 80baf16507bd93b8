"""The backend for torch.distributed. Importing PyTorch calls `register`, by an entry point."""

from datetime import timedelta
from typing import Any

NAME = "oxshmem"


def _create(store: Any, rank: int, size: int, timeout: timedelta) -> object:
    from .group import ProcessGroup

    return ProcessGroup(store, rank, size, timeout)


def register() -> None:
    import torch.distributed

    if torch.distributed.is_available():
        torch.distributed.Backend.register_backend(NAME, _create, devices=["cpu", "cuda"])
