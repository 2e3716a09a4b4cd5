"""Chunked beside megatron-core's index build, and how well too_long="split" fills rows."""

import time
import tracemalloc

import numpy as np
from timing import compare, header, ms, row, seconds

import xsampler as xs

WIDTH = 4096


def documents(count):
    lengths, random = np.empty(count, np.int32), np.random.RandomState(0)
    for start in range(0, count, 10**6):
        lengths[start : start + 10**6] = np.ceil(random.lognormal(6, 1, min(10**6, count - start)))
    return lengths


def megatron_build(lengths):
    """The three indices that GPTDataset builds for one epoch, without writing them to its cache."""
    from megatron.core.datasets import gpt_dataset, helpers

    random, tokens = np.random.RandomState(0), int(lengths.sum(dtype=np.int64))
    order = gpt_dataset._build_document_index(np.arange(len(lengths), dtype=np.int32), 1, random, False)
    samples = helpers.build_sample_idx(lengths, order, WIDTH, 1, tokens)
    return order, samples, gpt_dataset._build_shuffle_index(len(samples) - 1, len(samples) - 1, random)


def first_batch(lengths):
    stream = xs.Stream(xs.Chunked(lengths, WIDTH))
    next(iter(stream))
    return stream


def beside_megatron(count, rounds):
    lengths = documents(count)
    ours, theirs, ratio = compare(lambda _: first_batch(lengths), lambda _: megatron_build(lengths), rounds)
    tracemalloc.start()
    stream = first_batch(lengths)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    alone = seconds(lambda: [stream.plan.batch(0, number) for number in range(1000)]) / 1000
    start = time.perf_counter()
    rows = len(list(zip(range(5000), stream)))
    streamed = (time.perf_counter() - start) / rows
    memory = f"{held / count:.1f}", f"{peak / count:.1f}"
    row(
        f"{count:,}",
        ms(ours),
        ms(theirs),
        f"{ratio:.0f}",
        *memory,
        f"{streamed * 1000:.2f} ms",
        f"{alone * 1000:.2f} ms",
    )


def report(rounds, only):
    columns = "To the first batch", "megatron-core", "Times as fast", "Bytes held a document", "At the peak"
    header("Documents", *columns, "A row in a stream", "A row alone")
    for count in (10**7, 10**8):
        if only in f"{count:,}":
            beside_megatron(count, min(rounds, 3 if count < 10**8 else 1))
    header("Row", "Samples that are too long", 'Fill with "split"', "Fill if they are left out")
    lengths = documents(10**6)
    for width in (512, 2048, 8192):
        fitting = lengths[lengths <= width]
        fills = [one.sum() / (len(xs.Packed(one, width, too_long="split")) * width) for one in (lengths, fitting)]
        row(f"{width:,}", f"{1 - len(fitting) / len(lengths):.1%}", *(f"{fill:.2%}" for fill in fills))
