"""Real training with accumulated gradients, in either framework. Each rank writes down its samples and the losses."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np

import xsampler as xs
from tests.launch.sides import SIDES, append

RAMP = {0: 4, 3: 8}
SOURCES = [xs.Shuffled(size, 3, seed=size) for size in (40, 100, 17, 60)]
BLENDS = {
    "ramp": lambda: xs.Shuffled(100, 3),  # 34 batches: the last update has 6 in epoch 0 and 2 in epoch 1
    "three": lambda: xs.Interleaved(SOURCES[:3], proportions=[5, 3, 2], num_batches=40),
    "four": lambda: xs.Interleaved(SOURCES, proportions=[1, 2, 3, 4], num_batches=56),
}
X = np.random.RandomState(0).randn(217, 5).astype(np.float32)
DATA = [(np.array(index), row, np.tanh(row[:1] * row[1:2])) for index, row in enumerate(X)]


def torch_model(weights, sampler):
    import torch

    model = torch.nn.Linear(5, 1, bias=False)
    model.weight.data = torch.from_numpy(weights)  # The two share their memory.
    parallel, optimiser = torch.nn.parallel.DistributedDataParallel(model), torch.optim.SGD(model.parameters(), 0.2)
    total = torch.zeros(())

    def train(step, x, y):
        loss = (parallel(x).tanh() - y)[: step.num_real].square().sum() / len(step.update_indices)
        (loss * step.world_size).backward()
        total.add_(loss.detach())
        if step.ends_update:
            optimiser.step()
            optimiser.zero_grad()
            torch.distributed.all_reduce(total)
            loss = total.item()
            total.zero_()
            return loss

    return torch.utils.data.DataLoader(DATA[: sampler.plan.dataset_size], batch_sampler=sampler), train


def mindspore_model(weights, sampler):
    import mindspore as ms

    import xsampler_mindspore as xm

    class Summed(ms.nn.Cell):
        def __init__(self):
            super().__init__()
            self.all_reduce = ms.ops.AllReduce()

        def construct(self, values):
            return self.all_reduce(values)

    def loss_of(own, x, y, real):
        return ((ms.ops.tanh(ms.ops.matmul(x, own.T)) - y) ** 2 * real).sum()

    with_gradient, summed, total = ms.value_and_grad(loss_of), Summed(), np.zeros(6, np.float32)

    def train(step, x, y):
        real = (np.arange(len(x)) < step.num_real).astype(np.float32)[:, None] / len(step.update_indices)
        loss, gradient = with_gradient(ms.Tensor(weights), x, y, ms.Tensor(real))
        total[:] += np.append(gradient.asnumpy(), loss.asnumpy())
        if step.ends_update:
            sums = summed(ms.Tensor(total.copy())).asnumpy()
            weights[:] -= 0.2 * sums[:5]
            total.fill(0)
            return float(sums[5])

    return xm.batched_dataset(DATA[: sampler.plan.dataset_size], ["index", "x", "y"], sampler), train


def main(side, framework, out, blend, updates, kill_at):
    side.init()
    sampler, weights = side.sampler(BLENDS[blend](), batches_per_update=RAMP), np.full((1, 5), 0.3, np.float32)
    if (out / "last.json").exists():
        saved = json.loads((out / "last.json").read_text())
        weights[:] = saved["weights"]
        sampler.restore(saved["sampler"], reblend=saved["blend"] != blend)
    if os.environ.get("MS_ROLE") == "MS_SCHED":
        return
    sampler.check_ranks()
    loader, train = {"torch": torch_model, "mindspore": mindspore_model}[framework](weights, sampler)
    for step, (indices, x, y) in sampler.run(loader, updates=updates):
        append(out / "samples", [step.update, step.index, step.rank, indices.tolist()[: step.num_real]])
        loss = train(step, x, y)
        if step.update == kill_at:  # after the first step of this update
            os.kill(os.getpid(), signal.SIGKILL)
        if step.ends_update and step.rank == 0:
            append(out / "losses", [step.update, step.epoch, loss])
            saved = {"weights": weights.tolist(), "sampler": step.checkpoint(), "blend": blend}
            (out / "last.json").write_text(json.dumps(saved))


if __name__ == "__main__":
    side = SIDES[sys.argv[1]]()
    main(side, sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))
    side.end()
