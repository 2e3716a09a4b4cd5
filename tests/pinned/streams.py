"""What is pinned of each plan. Inputs are made by arithmetic, so that they cannot change either."""

import hashlib
import itertools
import json
import warnings
from pathlib import Path

import numpy as np

import xsampler as xs
from tests.catalog import LABELS, PLANS, deferred, example, labels_of, lengths
from tests.catalog import streams as ranks_of
from tests.noisy import Noisy, with_noise
from tests.pinned.thresholds import AT_THRESHOLDS
from xsampler.algorithms.seeds import spread
from xsampler.algorithms.weighted_draws import log
from xsampler.backend import Position
from xsampler.draw import fields_of

HERE = Path(__file__).parent
PINS = HERE / "streams.jsonl"

# Large enough for every method: Feistel networks beside sorted tables, and more classes than slots.
LARGE = labels_of([9000, 5000, 4097, 4096, 300, *[1, 2, 7] * 400])
HUGE = {
    "shuffled-1e9": lambda: xs.Shuffled(10**9, 4, seed=2**64 - 1),
    "shuffled-2**62": lambda: xs.Shuffled(2**62, 4),
    "mixture-1e12": lambda: xs.Mixture([9 * 10**11, 10**11, 5000, 3], 4, proportions="sqrt", version=1),
    "weighted-wide": lambda: xs.Weighted([float(f"1e{k % 13 - 6}") for k in range(999)], 4, replacement=False),
    "bucketed-wide": lambda: xs.Bucketed([1 + k * k % 4999 for k in range(9000)], batch_size=7),
}
OPTIONS = {
    "grouped-drop": lambda: xs.Grouped([label % 3 for label in LABELS], 3, align=2, remainder="drop"),
    "grouped-by-key": lambda: xs.Grouped([(label % 2, 3) for label in LABELS], {(0, 3): 5, (1, 3): 2}, align=2),
    "torch-shuffled-drop": lambda: xs.TorchShuffled(74, 4, world_size=3, seed=1, drop_last=True),
    "bucketed-seconds": lambda: xs.Bucketed(np.array(lengths(LABELS)) / 4, max_tokens=3.5, align=2),
    "remapped-sized": lambda: xs.Remapped(xs.Shuffled(9, 2), range(1, 19, 2), dataset_size=30),
    "balanced-v2-cover": lambda: xs.Balanced(LABELS, 6, proportions="sqrt", num_batches="cover", version=2),
    "interleaved-cover": lambda: xs.Interleaved(
        [xs.Shuffled(30, 4), xs.Shuffled(9, 2)], proportions="uniform", num_batches="cover", align=2
    ),
    "chunked-rows": lambda: xs.Chunked(lengths(LABELS), 7, rows=3, seed=1),
    "multi-scale-short": lambda: xs.MultiScale(
        xs.Shuffled(74, 4), range(5), batch_size=dict(enumerate(range(1, 6))), align=2
    ),
    "multi-scale-children": lambda: xs.Interleaved(
        [xs.MultiScale(xs.Shuffled(25, 4), [1, 2], align=2), xs.MultiScale(xs.Shuffled(26, 4), [3], align=2)], align=2
    ),
    "multi-scale-zipped": lambda: xs.Zipped(
        [xs.MultiScale(xs.Shuffled(25, 4), [1, 2], align=2), xs.MultiScale(xs.Shuffled(40, 4), [3, 4], align=2)]
    ),
    "block-shuffled-child": lambda: xs.Interleaved([xs.BlockShuffled([7, 7, 7], 4, readers=4, window=1)], align=4),
    "regrouped-once": lambda: xs.Regrouped(xs.Shuffled(74, 4), [(label % 2, "a") for label in LABELS]),
    "distinct-weighted": lambda: xs.Distinct(xs.Weighted(lengths(LABELS), 2), range(74)),
    "block-shuffled-sorted": lambda: xs.BlockShuffled([40, 0, 25, 61, 33, 18], 8, readers=2, window=4, seed=1),
    "zipped-shared": lambda: xs.Zipped([xs.Shuffled(LABELS, 5), example("packed")], num_batches=8, shared=True),
}
NAMES = [*PLANS, *OPTIONS, "seeds-of-each-plan", *HUGE, *AT_THRESHOLDS, "mimo", "log", "seeds", "split", "schedules"]
NAMES += ["reblended", "skipped", "replayed", "even"]


def streams(plan, world_size, epoch=0, tail="pad", **options):
    """As a trainer leaves them after the earlier epochs. After `set_epoch`, a state would call those unknown."""
    ranks = ranks_of(plan, world_size, tail=tail, **options)
    for rank in ranks:
        rank.feed.go_to(Position(epoch))
    return ranks


def digest(value):
    return hashlib.sha256(json.dumps(with_fields(value)).encode()).hexdigest()[:16]


def with_fields(value):
    if isinstance(value, list):
        return value if set(map(type, value)) == {int} else list(map(with_fields, value))
    fields = fields_of(value)
    return [int(value), repr(sorted(fields.items()))] if fields else value


def dealt(plan):
    tails = ["pad", "drop", "uneven"] + ["pad_full"] * bool(plan.batch_size)
    merges = not any(objection.fatal and objection.option == "merge" for objection in plan.traits.objections)
    options = [{"tail": tail} for tail in tails] + [{"echo": 2}] + [{"merge": 2}] * merges
    return [[list(rank) for rank in streams(plan, size, 1, **o)] for size, o in itertools.product((2, 3), options)]


def sampled(plan):
    return [plan.batch(epoch, k) for epoch in (0, 2**40) for k in (0, len(plan) // 3, len(plan) - 1)]


def seeds_of(plan):
    return digest([[draw.seed for draw in batch] for batch in streams(plan, 1, 1, seeded=True)[0]])


def last_steps(plan):
    ranks = [rank for size in (3, 8) for rank in streams(plan, size, 1, tail="even")]
    return digest([[step.indices, step.num_real] for step in (rank.step(len(rank) - 1) for rank in ranks)])


def blended(proportions, num_batches):
    return xs.Interleaved([xs.Shuffled(10, 2), xs.Shuffled(30, 2)], proportions=proportions, num_batches=num_batches)


def observed(name):
    if name == "reblended":
        old, new = (
            xs.Stream(blended(*how), tail="pad", batches_per_update={0: 2, 3: 4}) for how in (([3, 1], 9), ([1, 3], 12))
        )
        list(old.run(updates=5))
        new.restore(old.checkpoint(), reblend=True)
        list(new.run(updates=6))
        return {"checkpoint": new.checkpoint(), "after it": [[step.update, b] for step, b in new.run(updates=12)]}
    if name == "skipped":
        stream = xs.Stream(blended([3, 1], 9), tail="pad", batches_per_update={0: 2, 3: 4})
        list(stream.run(updates=2))
        stream.skip(3)
        return {"checkpoint": stream.checkpoint(), "after it": [[step.update, b] for step, b in stream.run(updates=8)]}
    if name == "replayed":
        plan = xs.Replayed(HERE / "trace_3")
        checkpoint = streams(plan, 2, 1)[0].step(0).checkpoint()
        return {"batches": [list(plan.batches(0)), list(plan.batches(1))], "checkpoint": checkpoint}
    if name == "mimo":
        mimo, step = xs.Mimo(3, batch_repetitions=2, input_repetition=0.25, seed=5), streams(example("shuffled"), 3, 2)
        return {"positions": mimo.positions(4, step[1].step(3)).tolist()}
    if name == "seeds":
        step = streams(example("shuffled"), 3, 2, echo=2, merge=2, tail="pad_full")[0].step(7)
        dataset = xs.Augmented(xs.Seeded(xs.Augmented(Noisy(74), with_noise)), with_noise)
        sample = dataset[xs.Draw(1, step.seeds[0])].tolist()
        return {
            "seeds": step.seeds,
            "parts": [part.seed for part in step.parts],
            "sample": sample,
            "spread": [*spread(1, 2)],
        }
    if name == "split":
        ranks = streams(example("shuffled"), 2, 1, split=3)
        return {"batches": digest(list(map(list, ranks))), "checkpoint": ranks[0].step(1).checkpoint()}
    if name in OPTIONS:
        plan = OPTIONS[name]()
        batches = digest([list(plan.batches(epoch)) for epoch in (0, 1, 2, 1000)])
        return {"batches": batches, "seeds": seeds_of(plan), "checkpoint": streams(plan, 1, 1)[0].step(1).checkpoint()}
    if name == "seeds-of-each-plan":  # A later plan gets a pin of its own.
        return {plan: seeds_of(example(plan)) for plan in pinned().get(name, PLANS)}
    if name == "even":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return {plan: last_steps(example(plan)) for plan in pinned().get(name, PLANS)}
    if name == "schedules":
        children = [xs.Shuffled(10, 4), xs.Mixture([30, 9], 4, proportions=deferred, num_batches=3, version=2)]
        plan = xs.Interleaved(children, proportions=lambda epoch: [1, 1 + epoch])
        checkpoint = streams(plan, 2, 5)[0].step(0).checkpoint()
        return {"batches": digest([list(plan.batches(epoch)) for epoch in range(9)]), "checkpoint": checkpoint}
    if name == "log":  # Its last bit decides a draw too rarely for any batch to show it.
        return {"bits": digest([value.hex() for value in log(np.arange(1, 20_000) / 1024).tolist()])}
    if name in HUGE:
        return {"batches": sampled(HUGE[name]())}
    if name in AT_THRESHOLDS:
        return {"batches": digest(sampled(AT_THRESHOLDS[name]()))}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        plan, large, ranks = example(name), PLANS[name](LARGE, 64, 2**63), streams(example(name), 3, 1)
        return {
            "batches": list(plan.batches(0)),
            "later epochs": digest([list(plan.batches(epoch)) for epoch in (1, 2, 3, 1000)]),
            "dealt": digest(dealt(plan)),
            "large": digest([list(large.batches(epoch)) for epoch in (0, 1, 2)]),
            "checkpoint": ranks[0].step(0).checkpoint(),
            "after it": list(ranks[2])[1:],
        }


def pinned():
    return {pin.pop("name"): pin for pin in map(json.loads, PINS.read_text().splitlines())}
