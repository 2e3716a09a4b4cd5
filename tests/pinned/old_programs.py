"""Programs that pass no `version` and no `tail`, and whose children in a config have no seed.

Release 0.3.0 ran this file to write `old_programs.json` and `trace_old_program`. Do not add those arguments here.
"""

import hashlib
import json
from pathlib import Path

import xsampler as xs

PINS = Path(__file__).with_suffix(".json")
TRACE = PINS.with_name("trace_old_program")
LABELS = [k * k % 5 for k in range(60)]


class Backwards(xs.WrappingPlan):
    def __init__(self, labels):
        super().__init__("backwards", xs.Balanced(labels, 4))

    def rewrite(self, batches, epoch, numbers):
        return batches.with_indices(self.dataset_size - 1 - batches.indices)


class Holder(xs.Plan):
    """A user's wrapper that keeps its child under a name of its own."""

    def __init__(self, plan):
        self.kept = {"open": [plan.open_epoch]}
        super().__init__("holder", {"inner": plan}, dataset_size=60, num_batches=len(plan), batch_size=4, repeats=True)

    def for_epoch(self, epoch):
        return self.kept["open"][0](epoch).take


def balanced(**options):
    return xs.Balanced(LABELS, 4, **options)


def mixture():
    return xs.Mixture([40, 20], 4, proportions=lambda epoch: [1, 1 + epoch], num_batches=6)


def configured(*more, **options):
    children = [{"type": "Shuffled", "n": 30, "batch_size": 4}, {"type": "Balanced", "batch_size": 4}, *more]
    return xs.from_config({"type": "Interleaved", "seed": 7, "plans": children, **options}, labels=LABELS)


PLANS = {
    "balanced": balanced,
    "scheduled": mixture,
    "per class": lambda: xs.PerClass(LABELS, 2, 2),
    "wrapped": lambda: xs.MultiScale(xs.Tiled(xs.Remapped(balanced(), range(60), dataset_size=60), 2), [1, 2]),
    "own wrappers": lambda: Holder(Backwards(LABELS)),
    "both versions": lambda: xs.Zipped([balanced(version=2, seed=1), balanced()]),
    "blend": lambda: xs.Interleaved([balanced(), xs.Shuffled(30, 4)]),
    "config": configured,
}
# The plan that saves the state, the plan that restores it, and the arguments of `restore`.
PROGRAMS = {
    **{name: (make, make, {}) for name, make in PLANS.items()},
    "reblend": (
        PLANS["blend"],
        lambda: xs.Interleaved([mixture(), xs.Shuffled(30, 4), balanced()], proportions=[1, 1, 3]),
        {"reblend": True},
    ),
    "config reblend": (
        configured,
        lambda: configured({"type": "Shuffled", "n": 9, "batch_size": 4}, proportions=[1, 2, 3]),
        {"reblend": True},
    ),
    "another plan": (balanced, lambda: xs.PerClass(LABELS, 2, 2), {"strict": False}),
    "no version": (balanced, lambda: xs.Shuffled(60, 4), {"strict": False}),
}


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def stream(plan):
    return xs.Stream(plan, seeded=True)


def restored(plan, state, **options):
    sampler = stream(plan)
    sampler.restore(state, **options)
    return sampler


def read(sampler, **limit):
    return [[[int(draw), draw.seed] for draw in batch] for _, batch in sampler.run(**limit)]


def went_on(name, state, restarts=False):
    """The rest of a program, which changes its plan twice. With `restarts`, it saves and restores before each part."""
    _, make, options = PROGRAMS[name]
    sampler = restored(make(), state, **options)
    batches = read(sampler, steps=7)
    for epochs, later in [(2, lambda: xs.Shuffled(60, 4)), (3, lambda: balanced(seed=5)), (4, None)]:
        if restarts:
            sampler = restored(make(), sampler.checkpoint())
        batches += read(sampler, epochs=epochs)
        if later:
            make = later
            sampler.set_plan(make())
    return batches


def record(sampler, folder, steps):
    trace = xs.Trace(folder)
    for step, _ in sampler.run(steps=steps):
        trace.record(step)


if __name__ == "__main__":
    assert xs.__version__ == "0.3.0" and balanced().fingerprint == balanced(version=1).fingerprint
    pins = {}
    for name, (make, *_) in PROGRAMS.items():
        state = stream(make()).step(3).checkpoint()
        pins[name] = {"state": state, "after it": digest(went_on(name, state))}
    PINS.write_text(json.dumps(pins, indent=1) + "\n")
    record(stream(balanced()), TRACE, 6)
