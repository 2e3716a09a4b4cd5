"""What it costs to take a step with `run`, to find an update, to list its samples, and to change a blend."""

import statistics

from timing import compare, consume, header, ms, row, seconds

import xsampler as xs

RAMP = {1000 * stage: 16 * (stage + 1) for stage in range(32)}


def far_update(_):
    stream = xs.Stream(xs.Shuffled(10**8, 8), world_size=16, batches_per_update=RAMP)
    stream.skip(10**6)
    assert next(stream.run(updates=10**6 + 1))[0].update == 10**6


def blend(children, shift):
    return xs.Interleaved(children, proportions=[1 + (number + shift) % 7 for number in range(len(children))])


def report(rounds, only):
    children = [xs.Shuffled(10**6 + number, 8, seed=number) for number in range(1000)]
    old, new = xs.Stream(blend(children, 0), world_size=8), blend(children[::-1], 3)
    old.skip(10**6)
    state = old.checkpoint()

    def reblend(_):
        stream = xs.Stream(new, world_size=8)
        stream.restore(state, reblend=True)
        stream.step(stream.start_step).indices  # noqa: B018

    header("Case", "Time")
    cases = {
        "`skip(10**6)` under a ramp of 32 stages, and the next batch": far_update,
        "`reblend` over 1,000 children, and the next batch": reblend,
        "a checkpoint of those 1,000 children": lambda number: old.step(old.start_step + number).checkpoint(),
    }
    for name, call in cases.items():
        if only in name:
            row(name, ms(statistics.median(seconds(call, number) for number in range(rounds))))

    steps = 200_000
    small = xs.Sequential(steps, 1)
    looped, bare, _ = compare(
        lambda _: consume(xs.Stream(small).run(epochs=1)), lambda _: consume(xs.Stream(small)), rounds
    )
    header("Case", "Time for each step")
    row("what `run` adds to reading the batches", f"{1e6 * (looped - bare) / steps:.2f} µs")

    plan = xs.Shuffled(10**8, 256)
    stream = xs.Stream(plan, world_size=8, batches_per_update=512)
    whole = xs.Stream(plan, merge=512)
    own, made, ratio = compare(
        lambda number: stream.step(64 * number).update_indices, lambda number: whole.step(number).indices, rounds
    )
    header("An update of 512 batches of 256", "`update_indices`", "Making its batches in one call", "Ratio")
    row("`Shuffled`", ms(own), ms(made), f"{1 / ratio:.2f}")
