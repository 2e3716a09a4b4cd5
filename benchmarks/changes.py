"""What a ban, `adapt` and `explain` cost."""

import itertools
import statistics

import numpy as np
from timing import BATCH, N, compare, consume, header, ms, row, seconds

import xsampler as xs
import xsampler_torch as xt
from xsampler.backend import Position


def loaded(sampler):
    return xt.DataLoader(range(N), batch_sampler=sampler)


def bans(rounds):
    banned = np.random.RandomState(0).choice(N, 10_000, replace=False)
    header("An epoch of 1,281,167 samples", "Plain", "With 10,000 banned", "Slower by")
    loops = {"indices alone": lambda sampler: sampler, "a `DataLoader` over a `range`": loaded}
    for (name, loop), size in itertools.product(loops.items(), (32, BATCH)):

        def epoch(banned, loop=loop, size=size):
            consume(loop(xt.BatchSampler(xs.Shuffled(N, size), banned=banned)))

        plain, slow, ratio = compare(lambda _: epoch(()), lambda _: epoch(banned), rounds)
        row(f"{name}, batches of {size}", ms(plain), ms(slow), f"{ratio - 1:.0%}")


def adapting(rounds):
    lengths = np.random.RandomState(0).randint(1, 2000, 10**8, dtype=np.uint16)
    cases = {
        "`Chunked`, 100M documents, 1% more and longer rows": lambda new: xs.Chunked(
            lengths[: None if new else -(10**6)], 8192 if new else 4096
        ),
        "`Packed`, 2M samples, 1% more": lambda new: xs.Packed(lengths[: 2_000_000 if new else 1_980_000], 4096),
    }
    header("To the first batch, with building the plan", "Plain start", "`adapt`", "Ratio")
    for name, make in cases.items():
        old = xs.Stream(make(False))
        old.skip(len(old) // 2)
        state = old.checkpoint()

        def first_batch(state, make=make):
            stream = xs.Stream(make(True))
            if state:
                stream.restore(state, adapt=True)
            next(iter(stream))

        plain, slow, ratio = compare(lambda _: first_batch(None), lambda _, state=state: first_batch(state), rounds)
        row(name, ms(plain), ms(slow), f"{ratio:.1f}")


def after_changes(children):
    """A run on 64 ranks, after 200 reblends, skips and bans."""
    stream = None
    for number in range(200):
        if number % 3 == 0:
            state = stream and stream.checkpoint()
            plan = xs.Interleaved(children, proportions=[1 + (number + k) % 7 for k in range(len(children))])
            stream = xs.Stream(plan, world_size=64, batches_per_update={0: 64, 100: 256})
            if state:
                stream.restore(state, reblend=True)
        elif number % 3 == 1:
            stream.skip(1)
        else:
            stream.ban([number])
        consume(stream.run(updates=3 * (number + 1)))
    return stream


def explaining(rounds):
    lengths = np.random.RandomState(0).randint(1, 2000, 10**6)
    header("After 200 changes, on 64 ranks", "`explain(update=)`", "`explain(sample=)`")
    for name, make in {
        "`Shuffled`": lambda seed: xs.Shuffled(10**7, 8, seed=seed),
        "`Chunked`": lambda seed: xs.Chunked(lengths, 4096, seed=seed),
    }.items():
        stream = after_changes([make(seed) for seed in range(3)])
        one = statistics.median(seconds(lambda n, s=stream: s.explain(update=300 + 9 * n), n) for n in range(rounds))
        row(f"a blend of 3 {name}", ms(one), ms(seconds(lambda s=stream: s.explain(sample=777))))
    header("`explain(sample=)` in a long run", "Draws a second")
    plans = {"`Shuffled`": xs.Shuffled(10**7, 8), "`Chunked`": xs.Chunked(lengths, 4096)}
    plans["`Remapped(Chunked)`"] = xs.Remapped(plans["`Chunked`"], np.arange(10**6)[::-1], dataset_size=10**6)
    for name, plan in plans.items():
        for title, own in {name: plan, f"a blend of {name}": xs.Interleaved([plan, xs.Shuffled(10**6, 8)])}.items():
            stream = xs.Stream(own, world_size=64)
            stream.feed.go_to(Position(2))  # as a trainer leaves it after two epochs
            draws = 2 * len(own) * statistics.mean(len(own.batch(0, k)) for k in range(200))
            row(title, f"{draws / seconds(lambda s=stream: s.explain(sample=777)):,.0f}")


def report(rounds, only):
    for part in (bans, adapting, explaining):
        if only in part.__name__:
            part(rounds)
