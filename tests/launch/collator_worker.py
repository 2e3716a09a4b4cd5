"""PackedCollator's check under DDP and FSDP. Each process asserts for itself."""

import os

import pytest
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import xsampler as xs
from tests.language_models import LENGTHS, SAMPLES, tiny_model
from tests.launch.sides import Torch
from xsampler_torch.huggingface import PackedCollator

PLAN = xs.Packed(LENGTHS, 24, rows=2)


def sharded(model):
    mesh = init_device_mesh("cpu", (2,))
    for layer in model.base_model.layers:
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def losses(model, collator, rank):
    optimizer, found = torch.optim.SGD(model.parameters(), lr=0.1), []
    for _ in range(3):
        loss = model(**collator([SAMPLES[index] for index in PLAN.batch(0, rank)])).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        found.append(loss.item())
    return found


def main(rank):
    collator, ddp = PackedCollator(PLAN, model=tiny_model()), torch.nn.parallel.DistributedDataParallel
    wanted = losses(ddp(tiny_model()), collator, rank)
    assert wanted[2] < wanted[0]
    model = ddp(tiny_model())
    if rank == 0:  # The other rank need not take part.
        collator.check(model)
    assert losses(model, collator, rank) == wanted
    model = sharded(tiny_model())
    assert losses(model, PackedCollator(PLAN, model=model), rank) == pytest.approx(wanted, abs=1e-4)
    with pytest.raises(ValueError, match=r"wrong loss.*sliding window"):
        PackedCollator(PLAN, model=sharded(tiny_model("mistral")), mask_dtype=torch.float32)


if __name__ == "__main__":
    side = Torch()
    side.init()
    main(torch.distributed.get_rank())
    side.end()
    os._exit(0)  # DTensor's caches hold the process group for ever, and its threads could abort a normal exit.
