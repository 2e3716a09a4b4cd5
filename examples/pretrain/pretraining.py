"""What the two pretraining scripts share: the blend, the ramp, the first weights, and a checkpoint that both read."""

import argparse
import json
import os
import signal
from pathlib import Path

import numpy as np

import xsampler as xs

MAX_TOKENS, ROWS, VOCABULARY, WIDTH, LEARNING_RATE = 64, 2, 256, 16, 2.0
RAMP = {0: 4, 6: 8}  # batches in an update, on all processes together


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=Path, help="the run's folder; a run that has a checkpoint there is resumed")
    parser.add_argument("files", nargs="+", help=f"the prefixes of token files, whose tokens are below {VOCABULARY}")
    parser.add_argument("--updates", type=int, default=20)
    parser.add_argument("--kill-at", type=int, help="die by SIGKILL inside this update, to try a resume")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    return args


def blend(prefixes):
    files = [xs.TokenFile(prefix) for prefix in prefixes]
    children = [xs.Chunked(file.lengths, MAX_TOKENS, rows=ROWS) for file in files]
    return xs.Interleaved(children, proportions="sqrt"), xs.Concatenated(files)


def collate(pieces):
    """The tokens, their positions, and the token that each must predict."""
    rows = xs.pack(pieces, MAX_TOKENS, rows=ROWS, labels=True)
    return rows["tokens"][:, :-1], rows["positions"][:, :-1], rows["labels"][:, 1:]


def weight_of(step):
    """Each predicted token of an update counts the same, and a filler counts for nothing."""
    predicted = sum(draw.span.stop - draw.span.start - 1 for draw in step.update_indices)
    return bool(step.num_real) / predicted


def start(out, sampler):
    """The weights to begin with. If there is a checkpoint, this restores the sampler too."""
    if (out / "last.npz").exists():
        with np.load(out / "last.npz") as saved:
            sampler.restore(json.loads(saved["sampler"].item()))
            return [saved[f"arr_{number}"] for number in range(3)]
    shapes, random = [(VOCABULARY, WIDTH), (MAX_TOKENS, WIDTH), (WIDTH, VOCABULARY)], np.random.RandomState(0)
    return [random.normal(0, 0.3, shape).astype(np.float32) for shape in shapes]


def before_step(args, step):
    if step.update == args.kill_at and step.ends_update and step.rank == 0:
        os.kill(os.getpid(), signal.SIGKILL)


def after_update(args, step, loss, weights):
    if step.rank == 0:
        with open(args.out / "losses.csv", "a") as file:
            print(step.update, step.epoch, repr(loss), step.world_size, sep=",", file=file)
        np.savez(args.out / "next.npz", *weights, sampler=json.dumps(step.checkpoint()))
        os.replace(args.out / "next.npz", args.out / "last.npz")
