"""What the two training examples share: their options, their plans and their log."""

import argparse
from pathlib import Path

import xsampler as xs

LEARNING_RATE, MOMENTUM = 0.05, 0.9


def options(description, devices):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=Path, help="the run's folder; a run that has a checkpoint there is resumed")
    parser.add_argument("--device", choices=devices, default=devices[0])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--merge", type=int, default=1, help="2 keeps the global batch on half the cards")
    parser.add_argument("--save-every", type=int, default=25, help="steps between checkpoints")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    return args


def plans(train_labels, test_labels, seed):
    train_plan = xs.Balanced(train_labels, batch_size=16, num_batches=80, seed=seed)
    return train_plan, xs.Sequential(test_labels, batch_size=32)


def log_loss(out, step, loss):
    with open(out / "losses.csv", "a") as file:
        print(step.epoch, step.index, repr(loss), sep=",", file=file)


def report(plan, predictions_by_rank, labels):
    right = (xs.in_dataset_order(plan, predictions_by_rank) == labels).sum()
    print(f"accuracy: {right} of {len(labels)}", flush=True)
