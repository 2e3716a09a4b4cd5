"""Measuring memory."""

import tracemalloc

import pytest


def peak_of(call):
    """The result, and the most bytes that the call held at once."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peak_of_refusal(call, message):
    """The most bytes that the call held before it raised an error with this message."""

    def refused():
        with pytest.raises((TypeError, ValueError), match=message):
            call()

    return peak_of(refused)[1]
