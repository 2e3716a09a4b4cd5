"""Rank 1 of 2, which resumes if it can, and kills itself one step after its last checkpoint."""

import os
import signal
import sys
from pathlib import Path

import xsampler as xs
from tests.catalog import OwnIndices
from tests.launch.sides import SIDES, append, lines

PLAN = xs.Shuffled(160, 4)


class Logged(OwnIndices):
    workers = 2

    def __init__(self, path):
        super().__init__(PLAN.dataset_size)
        self.path = path

    def __getitem__(self, index):
        append(self.path, index)
        return super().__getitem__(index)


def main(side, out, leg, epochs, last_saved):
    sampler = side.sampler(PLAN)
    for state in lines(out / "states")[-1:]:
        sampler.restore(side.through_file(state, out / "state"))
    for _ in sampler.epochs(epochs):
        for step, batch in side.batches(Logged(out / f"loaded-{leg}-{sampler.epoch}"), sampler):
            append(out / f"consumed-{leg}", batch)
            if 20 * step.epoch + step.index > last_saved:
                os.kill(os.getpid(), signal.SIGKILL)
            append(out / "states", step.checkpoint())


if __name__ == "__main__":
    main(SIDES[sys.argv[1]](), Path(sys.argv[2]), *map(int, sys.argv[3:]))
