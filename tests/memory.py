"""Measuring memory."""

import gc
import tracemalloc

import pytest


def traced(call):
    """The bytes that the result holds, the peak on the way to it, and the result. It makes the call twice.

    The first call pays for imports, and the collection resets the collector's counts and Python's spare objects. So
    the figures do not depend on which tests ran before.
    """
    call()
    gc.collect()
    tracemalloc.start()
    try:
        result = call()
        gc.collect()
        return (*tracemalloc.get_traced_memory(), result)
    finally:
        tracemalloc.stop()


def peak_of(call):
    """The result, and the most bytes that the call held at once."""
    _, peak, result = traced(call)
    return result, peak


def peak_of_refusal(call, message):
    """The most bytes that the call held before it raised an error with this message."""

    def refused():
        with pytest.raises((TypeError, ValueError), match=message):
            call()

    return peak_of(refused)[1]
