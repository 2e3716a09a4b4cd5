"""One of two processes that make the usual mistakes, and some moves that only look like them."""

import itertools
import sys
from pathlib import Path

import accelerate
import lightning
import torch.distributed as dist
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_torch as xt
from tests.launch.sides import Torch, append

DATA = range(96)


def outcome(call):
    try:
        return call()
    except (RuntimeError, ValueError) as error:
        return str(error)


def train(sampler, how="run"):
    """The number of steps. Each has a collective, as DDP's has."""
    if isinstance(sampler, xt.Sampler):
        loader = DataLoader(DATA, sampler.batch_size, sampler=sampler, num_workers=1)
    else:
        loader = DataLoader(DATA, batch_sampler=sampler)
    return len([dist.barrier() for _ in (sampler.run(loader, epochs=2) if how == "run" else loader)])


def comparisons(rank):
    def plan(seed):
        return xs.Shuffled(DATA, 4, seed=seed)

    def restored(seed, ranks):
        sampler = xt.BatchSampler(plan(seed))
        if rank in ranks:
            sampler.restore(sampler.step(2).checkpoint())
        return sampler

    def after_reading_alone():
        sampler = xt.BatchSampler(plan(50))
        state = sampler.step(2).checkpoint()
        if rank == 0:
            list(DataLoader(DATA, batch_sampler=sampler))
        sampler.restore(state)
        return train(sampler)

    def restored_after_an_equal_one():
        train(restored(21, set()))
        sampler = restored(21, {0})
        steps = sampler.run(DataLoader(DATA, batch_sampler=sampler), epochs=1)
        for _ in itertools.islice(steps, 2):
            dist.barrier()
        result = outcome(lambda: len(list(steps)))
        dist.barrier()
        return result

    def beside_a_sampler_of_one_rank():
        if rank == 0:
            train_alone = xt.BatchSampler(plan(61))
            list(train_alone.run(epochs=1))
        return train(xt.BatchSampler(plan(60))), train(xt.BatchSampler(plan(62)))

    class Named(xs.OrderedPlan):
        def __init__(self):
            super().__init__("named", {"split": rank, "world_size": 1}, dataset_size=8, num_samples=8, batch_size=2)

        def order(self, epoch):
            return lambda positions: positions

    return {
        "right": outcome(lambda: train(restored(1, {0, 1}))),
        "seed": outcome(lambda: train(xt.BatchSampler(plan(10 + rank)))),
        "seed in a plain loop": outcome(lambda: train(xt.Sampler(plan(12 + rank)), "plain")),
        "restore": outcome(lambda: train(restored(20, {0}))),
        "restore after an equal sampler": outcome(restored_after_an_equal_one),
        "rank": outcome(lambda: train(xt.BatchSampler(plan(30), rank=0, world_size=2))),
        "not sharded": outcome(lambda: train(xt.BatchSampler(plan(40 + rank), rank=0, world_size=1))),
        "alone": outcome(after_reading_alone),
        "one more sampler": outcome(beside_a_sampler_of_one_rank),
        "named": outcome(xt.BatchSampler(Named()).check_ranks),
        "stream": outcome(lambda: xs.Stream(plan(0))),
        "torch's order": outcome(lambda: train(xt.BatchSampler(xs.TorchShuffled(DATA, 4)))),
    }


class Accuracy(lightning.LightningModule):
    def validation_step(self, batch):
        self.log("accuracy", (batch < 32).float().mean(), sync_dist=True, batch_size=len(batch))
        self.log("count", float(len(batch)), sync_dist=True, reduce_fx="sum", batch_size=1)


def in_lightning(size, batch_size):
    options = {"accelerator": "cpu", "devices": 2, "strategy": "ddp", "logger": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(use_distributed_sampler=False, **options)
    loader = DataLoader(range(size), batch_sampler=xt.BatchSampler(xs.Sequential(size, batch_size)))
    return trainer.validate(Accuracy(), loader, verbose=False)[0]


def in_accelerate(size, one_by_one, **options):
    accelerator = accelerate.Accelerator(cpu=True)
    sampler = (xt.Sampler if one_by_one else xt.BatchSampler)(xs.Sequential(size, 32), **options)
    how = {"sampler": sampler, "batch_size": 32} if one_by_one else {"batch_sampler": sampler}
    loader = prepare_data_loader(DataLoader(range(size), **how), "cpu", num_processes=1, process_index=0)
    lists = [index for batch in loader for index in accelerator.gather_for_metrics(batch.tolist())]
    tensors = [accelerator.gather_for_metrics({"rows": batch[:, None].expand(-1, 3)})["rows"] for batch in loader]
    return lists, [int(row[2]) for batch in tensors for row in batch]


if __name__ == "__main__":
    side = Torch()
    side.init()
    results = comparisons(dist.get_rank())
    results["lightning"] = [outcome(lambda a=a: in_lightning(*a)) for a in ((96, 32), (65, 32), (65, 20))]
    cases = [(104, True, "even"), (105, False, "even"), (65, True, "even"), (103, True, "pad_full")]
    results["accelerate"] = [in_accelerate(size, one_by_one, tail=tail) for size, one_by_one, tail in cases]
    append(Path(sys.argv[1], f"{dist.get_rank()}.json"), results)
    side.end()
