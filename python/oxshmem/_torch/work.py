"""What a call returns."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

import torch
from torch import Tensor

from .. import _native
from .._errors import Error
from .worker import Pending

NO_TIMEOUT = timedelta(0)


def seconds(timeout: timedelta | None) -> float | None:
    return timeout.total_seconds() if timeout is not None and timeout > NO_TIMEOUT else None


class Work(torch.distributed.Work):
    """A collective. It is complete unless it is `pending`."""

    def __init__(self, tensors: list[Tensor], pending: Pending | None = None) -> None:
        super().__init__()
        self._tensors, self._pending = tensors, pending

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        if self._pending:
            self._pending.wait(seconds(timeout))
        return True

    def is_completed(self) -> bool:
        return self._pending is None or self._pending.done()

    def exception(self) -> BaseException | None:
        return self._pending.exception() if self._pending and self._pending.done() else None

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[Tensor]:
        return self._tensors

    def synchronize(self) -> None:
        """No stream has to wait: a call is complete on the GPU before it is on the host."""

    def _when_done(self, callback: Callable[[], None]) -> None:
        if self._pending:
            self._pending.when_done(callback)
        else:
            callback()

    def get_future(self) -> "torch.futures.Future[list[Tensor]]":
        # Only an exception from a callback is an error to PyTorch's C++ code.
        done: torch.futures.Future[None] = torch.futures.Future()
        outcome = done.then(lambda _: self.wait() and self._tensors)
        self._when_done(lambda: done.set_result(None))
        return outcome  # type: ignore[return-value]


class Message(Work):
    """A send or a receive, which the runtime moves along by itself."""

    def __init__(
        self, tensor: Tensor, group: _native.Group, timeout: float, finish: Callable[["Message"], None]
    ) -> None:
        super().__init__([tensor])
        self.request = 0
        self._group, self._timeout, self._finish = group, timeout, finish
        self._lock = threading.Lock()
        self._peer: int | None = None
        self._error: Error | None = None

    def _ask(self, question: Callable[[], int | None]) -> None:
        if self._peer is None and self._error is None:
            try:
                self._peer = question()
            except Error as error:
                self._error = error
            if self._peer is not None or self._error:
                self._finish(self)

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        with self._lock:
            self._ask(lambda: self._group.wait(self.request, seconds(timeout) or self._timeout))
        if self._error:
            raise self._error
        return True

    def is_completed(self) -> bool:
        # A thread that has the lock is waiting for it.
        if self._lock.acquire(blocking=False):
            try:
                self._ask(lambda: self._group.test(self.request))
            finally:
                self._lock.release()
        return self._peer is not None or self._error is not None

    def exception(self) -> BaseException | None:
        return self._error

    def source_rank(self) -> int:
        if self._peer is None:
            raise Error("the receive is not complete; wait for it first")
        return self._peer

    _source_rank = source_rank

    def _when_done(self, callback: Callable[[], None]) -> None:
        def wait() -> None:
            with suppress(Error):
                self.wait()
            callback()

        threading.Thread(target=wait, name="oxshmem-message", daemon=True).start()
