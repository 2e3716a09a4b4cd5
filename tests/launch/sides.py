"""Each framework behind the same few calls, for the scripts that launchers start."""

import gc
import json
import os

import numpy as np


class Torch:
    def __init__(self):
        import torch.distributed.nn  # Before the process group is made, or it holds that group for ever.

        import xsampler_torch

        self.torch, self.sampler = torch, xsampler_torch.BatchSampler

    def init(self):
        self.torch.distributed.init_process_group("gloo")

    def batches(self, source, sampler):
        loader = self.torch.utils.data.DataLoader(
            source, batch_sampler=sampler, num_workers=getattr(source, "workers", 0)
        )
        return ((step, batch.tolist()) for step, batch in sampler.steps(loader))

    def gather(self, values, sampler):
        by_rank = [self.torch.empty(len(values), dtype=self.torch.int64) for _ in range(sampler.world_size)]
        self.torch.distributed.all_gather(by_rank, self.torch.tensor(values))
        return by_rank

    def group(self, rank):
        return [self.torch.distributed.new_group(list(range(first, 8, 2))) for first in (0, 1)][rank % 2]

    def through_file(self, state, path):
        self.torch.save({"sampler": state}, path)
        return self.torch.load(path)["sampler"]

    def end(self):
        """Call it once no model or sampler holds a process group."""
        self.torch.distributed.barrier()
        gc.collect()
        self.torch.distributed.destroy_process_group()


class MindSpore:
    def __init__(self):
        import mindspore

        import xsampler_mindspore

        self.ms, self.xm, self.sampler = mindspore, xsampler_mindspore, xsampler_mindspore.BatchSampler

    def init(self):
        self.ms.set_context(mode=self.ms.GRAPH_MODE)
        self.ms.communication.init()

    def batches(self, source, sampler):
        dataset = self.xm.batched_dataset(source, "index", sampler, num_parallel_workers=getattr(source, "workers", 1))
        return ((step, row[0].asnumpy().tolist()) for step, row in sampler.steps(dataset))

    def gather(self, values, sampler):
        return [np.array(row) for row in self.xm.ranks.gather(values, None)]

    def model_eval(self):
        """`Model.eval` on 21 samples: on one shard, and on all shards with exact metrics."""
        import xsampler

        ms, xm, plan = self.ms, self.xm, xsampler.Sequential(21, 2)
        source = [(np.float32([n % 4, 1.5]), np.array(n % 3 // 2, np.int32)) for n in range(21)]
        loss = ms.nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")

        def results(sampler, wrap):
            metrics = {"accuracy": ms.train.Accuracy(), "loss": ms.train.Loss(), "counts": ms.train.ConfusionMatrix(2)}
            model = ms.train.Model(ms.nn.Flatten(), loss, metrics={k: wrap(m, sampler) for k, m in metrics.items()})
            found = model.eval(xm.batched_dataset(source, ["x", "y"], sampler), dataset_sink_mode=False)
            return {name: np.asarray(value).tolist() for name, value in found.items()}

        one = results(xm.BatchSampler(plan, num_shards=1, shard_id=0), lambda metric, sampler: metric)
        return [one, results(xm.BatchSampler(plan), xm.exact_metric)]

    def group(self, rank):
        name = f"parity-{rank % 2}"
        self.ms.communication.create_group(name, list(range(rank % 2, 8, 2)))
        return name

    def through_file(self, state, path):
        self.ms.save_checkpoint(self.ms.nn.Dense(1, 1), f"{path}.ckpt", append_dict=state)
        return self.ms.load_checkpoint(f"{path}.ckpt")

    def end(self):
        pass


SIDES = {"torch": Torch, "mindspore": MindSpore}


def append(path, value):
    """In one write, so that neither SIGKILL nor another process can tear it."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.write(file, f"{json.dumps(value)}\n".encode())
    os.close(file)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
