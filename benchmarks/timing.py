"""Timing that is fair on a noisy machine: the two sides take turns, and the median of their ratios counts."""

import collections
import gc
import statistics
import time

N, CLASSES, BATCH = 1_281_167, 1000, 256


def consume(batches):
    collections.deque(batches, maxlen=0)


def seconds(call, *arguments):
    gc.collect()
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def compare(ours, theirs, rounds):
    """Each is a function of the epoch, so that nothing is remembered between rounds. Epoch 0 only warms up."""
    times = [(seconds(ours, epoch), seconds(theirs, epoch)) for epoch in range(rounds + 1)][1:]
    return (*map(statistics.median, zip(*times)), statistics.median(other / own for own, other in times))


def ms(duration):
    return f"{1000 * duration:,.{0 if duration >= 0.01 else 1}f} ms"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def report_pairs(cases, rounds, only):
    header("Case", "Beside", "Its time", "Ours is this many times as fast")
    for name, peer, ours, theirs in cases:
        if only in name:
            _, other, ratio = compare(ours, theirs, rounds)
            row(name, peer, ms(other), f"{ratio:,.{0 if ratio >= 20 else 1 if ratio >= 5 else 2}f}")
