"""Each epoch draws the samples in proportion to their last loss. If it is killed, it goes on exactly."""

import argparse
import os
import signal
from pathlib import Path

import digits
import torch
from torch.utils.data import DataLoader, TensorDataset

import xsampler as xs
import xsampler_torch as xt


def train(path, kill_at):
    images, labels = map(torch.from_numpy, digits.splits()[0])
    torch.manual_seed(0)
    model = torch.nn.Linear(64, 10)
    optimiser = torch.optim.SGD(model.parameters(), 0.5)
    # `weights` made this epoch's plan, and `losses` will make the next one's. A checkpoint needs both.
    saved = torch.load(path) if path.exists() else {"weights": torch.ones(len(labels))}
    weights, losses = saved["weights"], saved.get("losses", saved["weights"]).clone()
    sampler = xt.BatchSampler(xs.Weighted(weights, batch_size=32))
    if "sampler" in saved:
        model.load_state_dict(saved["model"])
        sampler.restore(saved["sampler"])

    loader = DataLoader(TensorDataset(images, labels), batch_sampler=sampler)
    for _ in sampler.epochs(4):
        if sampler.start_step == 0:
            weights = losses + 0.1
            sampler.set_plan(xs.Weighted(weights, batch_size=32))  # On several ranks, all-reduce the losses first.
        for step, (x, y) in sampler.steps(loader):
            each = torch.nn.functional.cross_entropy(model(x), y, reduction="none")
            optimiser.zero_grad()
            each.mean().backward()
            optimiser.step()
            losses[step.indices] = each.detach()
            print(f"step {step.global_index}: {each.mean().item()!r}", flush=True)
            state = {"model": model.state_dict(), "weights": weights, "losses": losses, "sampler": step.checkpoint()}
            torch.save(state, path.with_suffix(".tmp"))
            path.with_suffix(".tmp").replace(path)
            if step.global_index == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="if this file exists, the run is resumed")
    parser.add_argument("--kill-at", type=int, help="die by SIGKILL after this step")
    args = parser.parse_args()
    train(args.checkpoint, args.kill_at)
