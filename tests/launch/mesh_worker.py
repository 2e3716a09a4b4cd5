"""Four processes, of which each two share a model. Each writes down its batches.

Accelerate accepts a ParallelismConfig only on cards, which we lack. So that one check is switched off.
"""

import sys
from pathlib import Path

import accelerate
import pytest
import torch
from torch.distributed.device_mesh import init_device_mesh

import xsampler as xs
import xsampler_torch as xt
from tests.language_models import SAMPLES, tiny_model
from tests.launch.hf_worker import Trainer, settings
from tests.launch.sides import Torch, append

PLAN = xs.Shuffled(12, 2)


def main(out):
    process, mesh = torch.distributed.get_rank(), init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    sampler = xt.BatchSampler(PLAN, group=mesh["dp"])
    sampler.check_ranks(), sampler.check_ranks(all_processes=True)
    append(out / f"{process}.txt", list(sampler))
    with pytest.raises(ValueError, match="mesh of 2 dimensions"):
        xt.BatchSampler(PLAN, group=mesh)

    seeded_by_part = xt.BatchSampler(xs.Shuffled(12, 2, seed=process % 2), group=mesh["dp"])
    seeded_by_part.check_ranks()
    with pytest.raises(RuntimeError, match="seed is 1 in process 1 and 0 in process 0"):
        seeded_by_part.check_ranks(all_processes=True)

    def batches(**sizes):
        accelerate.state.AcceleratorState._reset_state()
        arguments = settings(str(out), parallelism_config=accelerate.ParallelismConfig(dp_shard_size=2, **sizes))
        trainer = Trainer(tiny_model(), arguments, None, SAMPLES[:12], plan=PLAN)
        return list(trainer.get_train_dataloader().batch_sampler)

    accelerate.ParallelismConfig._validate_accelerator = lambda *_: None
    append(out / f"{process}.txt", batches(tp_size=2))
    append(out / f"{process}.txt", batches(cp_size=2))
    with pytest.raises(ValueError, match="Ulysses"):
        batches(sp_size=2)


if __name__ == "__main__":
    side = Torch()
    side.init()
    main(Path(sys.argv[1]))
    side.end()
