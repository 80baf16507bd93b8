"""Training gives Gloo's losses."""

import pytest
import torch
import torch.distributed as dist
from jobs import DEVICE, in_group
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset


def losses(model: nn.Module, batches: list[list[torch.Tensor]] | DataLoader) -> list[float]:
    optimizer, seen = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5), []
    for inputs, targets in batches:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs.to(DEVICE)), targets.to(DEVICE))
        loss.backward()
        optimizer.step()
        seen.append(loss.item())
    return seen


def data(rank: int) -> TensorDataset:
    inputs = torch.randn(96, 50, generator=torch.Generator().manual_seed(rank))
    return TensorDataset(inputs, inputs[:, :3] * 2)


def model(seed: int) -> nn.Sequential:
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Linear(50, 301), nn.Tanh(), nn.Linear(301, 401), nn.LayerNorm(401), nn.Linear(401, 3)
    ).to(DEVICE)


def both_ways(rank: int, group: dist.ProcessGroup) -> list[float]:
    batches = list(DataLoader(data(rank), 16))
    # Ranks start apart, so that the first broadcast matters.
    replicated = DistributedDataParallel(model(rank), process_group=group, bucket_cap_mb=0.1)
    sharded, mesh = model(0), DeviceMesh.from_group(group, DEVICE)
    for part in (sharded[0], sharded[2], sharded):
        fully_shard(part, mesh=mesh)
    return losses(replicated, batches) + losses(sharded, batches)


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_replicated_and_sharded(size: int, nodes: int) -> None:
    def body(rank: int) -> None:
        ours, gloo = both_ways(rank, dist.group.WORLD), both_ways(rank, dist.new_group(backend="gloo"))
        assert ours == pytest.approx(gloo, rel=1e-4)
        # Alone it would come out otherwise.
        assert ours[6:] != pytest.approx(losses(model(0), list(DataLoader(data(rank), 16))), rel=1e-2)

    in_group(body, size, nodes=nodes)


@pytest.mark.parametrize(("context", "nodes"), [("fork", 1), ("fork", 2), ("spawn", 1)])
def test_a_loader_s_workers_do_no_harm(context: str, nodes: int) -> None:
    def body(rank: int) -> None:
        plain = DataLoader(data(rank), 16)
        with_workers = DataLoader(data(rank), 16, num_workers=1, multiprocessing_context=context)
        seen = [losses(DistributedDataParallel(model(0)), it) for it in (plain, with_workers, plain)]
        assert seen[0] == seen[1] == seen[2]

    in_group(body, 2, nodes=nodes)
