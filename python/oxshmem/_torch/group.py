"""The process group. PyTorch calls these methods by name, from Python and from C++."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from .._errors import ArgumentError, Error
from .._rendezvous import meet
from . import NAME
from .overloads import overloaded
from .steps import SparseSum, Step, dense, rows, span
from .work import Message, Work, seconds
from .worker import Worker

_T = TypeVar("_T")
_GPU_CLASS = "hip" if torch.version.hip else "cuda"
_SUM = torch.distributed.ReduceOp.SUM
# PyTorch's classes of options, or None for the defaults.
Options = Any


def _only(items: Sequence[_T]) -> _T:
    if len(items) != 1:
        raise ArgumentError(
            f"the oxshmem backend takes one tensor from each process, and was given {len(items)}"
        )
    return items[0]


def _op(options: Options) -> Any:
    return _SUM if options is None else options.reduceOp


class ProcessGroup(torch.distributed.ProcessGroup):
    def __init__(self, store: torch.distributed.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]
        self._store, self._rank, self._timeout = store, rank, timeout.total_seconds()
        self._name = self._description = ""
        self._worker = Worker(self._fail)
        # The sends and receives under way, with the memory that the runtime is using.
        self._messages: dict[Message, Tensor] = {}
        self._side_streams: dict[int, torch.cuda.Stream] = {}
        self._session, pes, tag = meet(store, rank, size, self._timeout)
        self._group = self._session.open_group(pes, tag, self._timeout, self)

    def __repr__(self) -> str:
        return f"<oxshmem process group, rank {self._rank} of {self._group.size}>"

    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def get_group_store(self) -> torch.distributed.Store:
        return self._store

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), torch.device("cuda")]

    def _get_backend(self, device: torch.device) -> Any:
        """A group that is written in Python has none, but `init_process_group` asks if given a device."""
        return SimpleNamespace(supports_splitting=False, supports_coalescing=False)

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout.total_seconds()

    def close(self) -> None:
        self._worker.stop()
        self._session.close_group(self._group)

    shutdown = close

    def _fail(self) -> None:
        with suppress(Error):
            self._group.abort()

    def abort(self) -> None:
        self._fail()
        self.close()

    def _streams(self, tensors: Sequence[Tensor]) -> list[torch.Stream]:
        """The current one of each GPU that has any of them."""
        ordinals = {it.get_device() for it in tensors if it.is_cuda}
        for ordinal in ordinals:
            self._session.open_device((_GPU_CLASS, ordinal))
        # It takes a fraction of the time that torch.cuda.current_stream does.
        return [torch.accelerator.current_stream(ordinal) for ordinal in ordinals]

    def _side_stream(self, ordinal: int) -> torch.cuda.Stream:
        if ordinal not in self._side_streams:
            self._side_streams[ordinal] = torch.cuda.Stream(ordinal)  # type: ignore[no-untyped-call]
        return self._side_streams[ordinal]

    def _start(self, options: Options, result: list[Tensor], *steps: Step | SparseSum) -> Work:
        group, timeout = self._group, (options and seconds(options.timeout)) or self._timeout
        streams = self._streams([it for step in steps for it in step.dests + step.sources])
        if not getattr(options, "asyncOp", True) and not self._worker.unfinished:
            for stream in streams:
                stream.synchronize()
            for step in steps:
                step.run(group, timeout)
            return Work(result)

        events = [stream.record_event() for stream in streams]
        # The caller's stream goes on meanwhile, so what is left to do must not queue up behind that.
        side = self._side_stream(streams[0].device.index) if streams else None
        is_inference = torch.is_inference_mode_enabled()

        def run() -> None:
            for event in events:
                event.synchronize()
            for step in steps:
                if side is None and not is_inference:
                    step.run(group, timeout)
                    continue
                with torch.inference_mode(is_inference), torch.cuda.stream(side):
                    if step.run(group, timeout) and side:
                        side.synchronize()

        return Work(result, self._worker.submit(run))

    @overloaded(c10d.BarrierOptions, 0)
    def barrier(self, opts: Options) -> Work:
        return self._start(opts, [], Step("barrier", []))

    @overloaded(c10d.BroadcastOptions, 1, "root")
    def broadcast(self, tensors: list[Tensor], opts: Options) -> Work:
        root = opts.rootRank
        return self._start(
            opts, tensors, Step("broadcast", [_only(tensors)], root=root, writes=root != self._rank)
        )

    @overloaded(c10d.AllreduceOptions, 1, "op")
    def allreduce(self, tensors: list[Tensor], opts: Options) -> Work:
        _only(tensors)
        return self.allreduce_coalesced(tensors, opts)

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Options = None) -> Work:
        op = _op(opts)
        return self._start(
            opts,
            tensors,
            *[SparseSum(it, op) if it.is_sparse else Step("all_reduce", [it], op=op) for it in tensors],
        )

    @overloaded(c10d.ReduceOptions, 1, "root", "op")
    def reduce(self, tensors: list[Tensor], opts: Options) -> Work:
        root = opts.rootRank
        return self._start(
            opts,
            tensors,
            Step("reduce", [_only(tensors)], root=root, op=_op(opts), writes=root == self._rank),
        )

    def _each(self, tensors: list[Tensor]) -> list[Tensor]:
        if len(tensors) != self._group.size:
            raise ArgumentError(
                f"it takes a list of {self._group.size} tensors, one a rank, and was given {len(tensors)}"
            )
        return tensors

    @overloaded(c10d.AllgatherOptions, 2)
    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Options) -> Work:
        return self._start(opts, _only(outputs), Step("all_gather", self._each(outputs[0]), [_only(inputs)]))

    def allgather_coalesced(
        self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Options = None
    ) -> Work:
        pairs = zip(zip(*outputs, strict=True), inputs, strict=True)
        steps = [Step("all_gather", self._each(list(dests)), [source]) for dests, source in pairs]
        return self._start(opts, [it for of_rank in outputs for it in of_rank], *steps)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Options = None) -> Work:
        return self._start(opts, [output], Step("all_gather", [output], [input]))

    def all_gather_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Options = None
    ) -> Work:
        return self._start(
            opts,
            outputs,
            *[Step("all_gather", [dest], [source]) for dest, source in zip(outputs, inputs, strict=True)],
        )

    @overloaded(c10d.GatherOptions, 2, "root")
    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Options) -> Work:
        dests = self._each(_only(outputs)) if opts.rootRank == self._rank else []
        return self._start(opts, dests, Step("gather", dests, [_only(inputs)], opts.rootRank))

    @overloaded(c10d.ScatterOptions, 2, "root")
    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Options) -> Work:
        sources = self._each(_only(inputs)) if opts.rootRank == self._rank else []
        return self._start(opts, outputs, Step("scatter", [_only(outputs)], sources, opts.rootRank))

    @overloaded(c10d.ReduceScatterOptions, 2, "op")
    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Options) -> Work:
        return self._start(
            opts, outputs, Step("reduce_scatter", [_only(outputs)], self._each(_only(inputs)), op=_op(opts))
        )

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Options = None) -> Work:
        return self._start(opts, [output], Step("reduce_scatter", [output], [input], op=_op(opts)))

    def reduce_scatter_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Options = None
    ) -> Work:
        pairs = zip(outputs, inputs, strict=True)
        return self._start(
            opts, outputs, *[Step("reduce_scatter", [dest], [source], op=_op(opts)) for dest, source in pairs]
        )

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Options = None) -> Work:
        return self._start(opts, outputs, Step("all_to_all", self._each(outputs), self._each(inputs)))

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_splits: list[int],
        input_splits: list[int],
        opts: Options = None,
    ) -> Work:
        step, size = Step("all_to_all", [output], [input]), self._group.size
        step.spans = rows(step.dests[0], output_splits, size), rows(step.sources[0], input_splits, size)
        return self._start(opts, [output], step)

    # Their names before PyTorch 2.13.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def _post(self, tensor: Tensor, rank: int | None, tag: int, *, sends: bool) -> Work:
        data = dense(tensor)
        if data.is_cuda:
            self._streams([data])[0].synchronize()

        def finish(message: Message) -> None:
            if not sends and data is not tensor and message.is_success():
                tensor.data.copy_(data)
            self._messages.pop(message, None)

        # Those that nobody waits for would pile up.
        if len(self._messages) % 256 == 255:
            for earlier in list(self._messages):
                earlier.is_completed()
        message, group = Message(tensor, self._group, self._timeout, finish), self._group
        self._messages[message] = data
        try:
            message.request = (
                group.send(span(data), rank, tag)
                if sends and rank is not None
                else group.receive(span(data), rank, tag)
            )
        except Error:
            del self._messages[message]
            raise
        return message

    def send(self, tensors: list[Tensor], rank: int, tag: int) -> Work:
        return self._post(_only(tensors), rank, tag, sends=True)

    def recv(self, tensors: list[Tensor], rank: int, tag: int) -> Work:
        return self._post(_only(tensors), rank, tag, sends=False)

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self._post(_only(tensors), None, tag, sends=False)
