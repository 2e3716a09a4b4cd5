"""Runs that were changed on the way. Their checkpoints have format 4."""

from pathlib import Path

import xsampler as xs
from tests.catalog import LABELS
from tests.pinned.streams import digest

PINS = Path(__file__).parent / "changes.json"
LENGTHS = [1 + k * k % 23 for k in range(90)]


def blend(size, proportions):
    children = [xs.Shuffled(size, 2), xs.Chunked(LENGTHS[:size], 16, seed=1), xs.Shuffled(30, 2, seed=2)]
    return xs.Interleaved(children, proportions=proportions, num_batches=40)


# The plan before the change, and the plan after it.
CHANGES = {
    "more samples": (xs.Shuffled(60, 4), xs.Shuffled(75, 4)),
    "another batch size": (xs.Shuffled(60, 4), xs.Shuffled(60, 7)),
    "more packed samples": (xs.Packed(LENGTHS[:70], 32), xs.Packed(LENGTHS, 32)),
    "more documents": (xs.Chunked(LENGTHS[:70], 16), xs.Chunked(LENGTHS, 16)),
    "other rows": (xs.Chunked(LENGTHS, 16), xs.Chunked(LENGTHS, 12, rows=2)),
    "a grown blend": (blend(60, [3, 1, 1]), blend(90, [1, 2, 1])),
    "stand-ins": (xs.PerClass(LABELS, 2, 2), xs.PerClass(LABELS, 2, 2)),
}


def sampler(plan):
    return xs.Stream(plan, rank=1, world_size=2, seeded=True)


def changed(name):
    """The state after a skip, the change and a ban."""
    old, new = map(sampler, CHANGES[name])
    list(old.run(steps=2))
    old.skip(1)
    new.restore(old.checkpoint(), adapt=True)
    new.ban(range(0, 60, 7))
    return new.checkpoint()


def after(name, state):
    """The rest of the run with its seeds, and what all ranks have trained in it."""
    stream = sampler(CHANGES[name][1])
    stream.restore(state)
    steps = [[step.update, step.num_real, batch, step.seeds] for step, batch in stream.run(epochs=2)]
    trained = [list(entry[:4]) for update in range(steps[-1][0]) for entry in stream.explain(update=update)]
    return {"steps": digest(steps), "trained": digest(trained)}
