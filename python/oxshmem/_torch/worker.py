"""The threads that do a group's asynchronous calls."""

import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future

from .._errors import Error, Timeout


class Pending(Future[None]):
    def __init__(self, worker: "Worker", call: Callable[[], None]) -> None:
        super().__init__()
        self._worker, self.call = worker, call

    def wait(self, timeout: float | None) -> None:
        try:
            error = self.exception(timeout)
        except TimeoutError:
            raise Timeout(f"the call has not finished after {timeout} s") from None
        except BaseException:
            # As when a signal interrupts the call itself.
            self._worker.abort()
            raise
        if error:
            raise error

    def when_done(self, callback: Callable[[], None]) -> None:
        self.add_done_callback(lambda _: self._worker.step_aside(callback))


class Worker:
    """Runs one group's calls in their order, on one thread at a time. The first call starts it."""

    def __init__(self, abort: Callable[[], None]) -> None:
        self.abort = abort
        self.unfinished = 0
        self._calls: queue.SimpleQueue[Pending | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []
        # The thread that has the turn runs calls. Spare ones wait for it.
        self._turn = threading.Lock()
        self._leader: threading.Thread | None = None
        self._spares = 0
        # None once it has stopped. A forked child has none of the threads.
        self._process: int | None = os.getpid()

    def submit(self, call: Callable[[], None]) -> Pending:
        pending = Pending(self, call)
        if self._process != os.getpid():
            raise Error("the group has been destroyed, or this process was forked from one of its members")
        with self._lock:
            self.unfinished += 1
            self._calls.put(pending)
            if not self._threads:
                self._add_spare()
        return pending

    def step_aside(self, callback: Callable[[], None]) -> None:
        """Runs a callback, which may wait for later calls, while another thread does those."""
        if self._leader is threading.current_thread():
            self._leader = None
            with self._lock:
                if not self._spares:
                    self._add_spare()
            self._turn.release()
        callback()

    def _add_spare(self) -> None:
        self._spares += 1
        self._threads.append(threading.Thread(target=self._serve, name="oxshmem-worker", daemon=True))
        self._threads[-1].start()

    def _serve(self) -> None:
        thread = threading.current_thread()
        while self._turn.acquire():
            with self._lock:
                self._spares, self._leader = self._spares - 1, thread
            while self._leader is thread:
                if not self._run_next():
                    self._calls.put(None)
                    self._turn.release()
                    return
            with self._lock:
                self._spares += 1

    def _run_next(self) -> bool:
        pending, error = self._calls.get(), None
        if pending is None:
            return False
        try:
            pending.call()
        except Exception as failure:
            error = failure
        # It holds the tensors.
        del pending.call
        with self._lock:
            self.unfinished -= 1
        if error:
            pending.set_exception(error)
        else:
            pending.set_result(None)
        return True

    def stop(self) -> None:
        """Returns once the calls so far have finished."""
        if self._process != os.getpid():
            return
        if self._threads:
            self.submit(lambda: None).wait(None)
        self._process = None
        self._calls.put(None)
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()
