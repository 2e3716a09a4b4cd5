"""What the two training examples share: options, plans, augmentation, and a checkpoint that both can read."""

import argparse
import json
import os
import signal
from pathlib import Path

import numpy as np

import xsampler as xs

LEARNING_RATE, MOMENTUM = 0.05, 0.9


def options(description, devices):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=Path, help="the run's folder; a run that has a checkpoint there is resumed")
    parser.add_argument("--device", choices=devices, default=devices[0])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--merge", type=int, default=1, help="2 keeps the global batch on half the cards")
    parser.add_argument("--workers", type=int, default=1, help="loader workers for each card")
    parser.add_argument("--save-every", type=int, default=25, help="steps between checkpoints, within an epoch")
    parser.add_argument("--kill-at", type=int, help="die by SIGKILL after this step of the run, to try a resume")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    return args


def plans(train_labels, test_labels, seed):
    train_plan = xs.Balanced(train_labels, batch_size=16, num_batches=80, seed=seed)
    return train_plan, xs.Sequential(test_labels, batch_size=32)


def crop_and_flip(sample, rng):
    """Both are rare here, because a digit of 8 x 8 pixels does not survive much."""
    image, label = sample[0].reshape(8, 8), sample[1]
    top, left = rng.choice(3, size=2, p=[0.1, 0.8, 0.1])
    image = np.pad(image, 1)[top : top + 8, left : left + 8]
    return (image[:, ::-1] if rng.rand() < 0.1 else image).reshape(-1), label


def mixup(step, images, labels):
    """Mixed images and targets. Each of the plan's batches is mixed by itself, so that `merge` changes nothing."""
    images, targets = images.copy(), np.eye(10, dtype=np.float32)[labels]
    for part in step.parts:
        rng = part.rng()
        share, partners = rng.beta(0.2, 0.2), rng.permutation(len(labels[part.rows]))
        for rows in (images[part.rows], targets[part.rows]):
            rows[:] = share * rows + (1 - share) * rows[partners]
    return images, targets


def load(out):
    """The weights, the momenta and the sampler's state, or None if there is no checkpoint."""
    if not (out / "last.npz").exists():
        return None
    with np.load(out / "last.npz") as saved:
        arrays = [saved[f"arr_{number}"] for number in range(len(saved) - 1)]
        return arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :], json.loads(saved["sampler"].item())


def after_step(args, sampler, step, loss, arrays):
    """Log the loss of all cards together, and save. `arrays()` gives the weights, and then the momenta."""
    if step.rank == 0:
        with open(args.out / "losses.csv", "a") as file:
            print(step.epoch, step.index, repr(loss), step.world_size, sep=",", file=file)
        if (step.index + 1) % args.save_every == 0 or step.index + 1 == sampler.steps_per_epoch:
            np.savez(args.out / "next.npz", *arrays(), sampler=json.dumps(step.checkpoint()))
            os.replace(args.out / "next.npz", args.out / "last.npz")
        if step.global_index == args.kill_at:
            os.kill(os.getpid(), signal.SIGKILL)


def report(plan, predictions_by_rank, labels):
    right = (xs.in_dataset_order(plan, predictions_by_rank) == labels).sum()
    print(f"accuracy: {right} of {len(labels)}", flush=True)
