"""The job that the three recipes run. Sample `i` holds `i`, so each rank can write down what it trained on."""

import argparse
import gc
from pathlib import Path

import torch
import torch.distributed.nn  # Before the process group is made, so that the job can end cleanly.

import xsampler as xs

EPOCHS = 3
DATASET = [{"x": torch.tensor([float(index)])} for index in range(40)]


def plan(seed):
    return xs.Shuffled(DATASET, batch_size=4, seed=seed)


class Model(torch.nn.Module):
    def __init__(self, out):
        super().__init__()
        self.layer, self.out = torch.nn.Linear(1, 1), out

    def forward(self, x):
        with open(self.out / f"rank-{torch.distributed.get_rank()}.txt", "a") as file:
            print(x[:, 0].int().tolist(), file=file)
        return {"loss": self.layer(x / 40).square().mean()}


def options(description, accumulates=False):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=Path, help="the run's folder; a run that has a checkpoint there is resumed")
    parser.add_argument("--stop", type=int, help="stop after this step of the whole run, as if interrupted")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the trainer and of the plan")
    if accumulates:
        parser.add_argument("--accumulate", type=int, default=1, help="the steps in an update")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    return args


def end():
    """Gloo's threads can abort the process if they outlive Python. They end when nothing holds the group any more."""
    torch.distributed.barrier()
    gc.collect()  # A trainer and its model refer to each other.
    torch.distributed.destroy_process_group()
