"""Finding out whether a pass over someone's sampler ends, without holding what it gives."""

from __future__ import annotations

import dis
import itertools
import math
import operator
import time
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from ..system.stack import warn
from .limits import MAX_BATCH_SIZE, MAX_LISTED_SAMPLES

_ENTRIES_AT_ONCE = 1 << 12
_QUIET_SECONDS = 5.0
_WAY_OUT = "Cut an endless sampler to one epoch with itertools.islice, and give a long one a correct __len__."


def check_can_end(entries: Iterator[Any]) -> None:
    if _cannot_end(entries):
        raise ValueError("sampler is endless, so it has no epoch. Cut it to one epoch with itertools.islice.")


def counted_to_end(entries: Iterator[Any], count: int, indices: int, most: int) -> int:
    """The number of entries in the whole pass, which has given `count` entries with `indices` indices so far."""
    sizes, ended, warn_at = _sizes(entries), False, time.monotonic() + _QUIET_SECONDS
    while count <= most and indices <= MAX_LISTED_SAMPLES:
        if ended:
            return count
        if time.monotonic() >= warn_at:
            warn(f"sampler has not ended after {indices:,} indices, and xsampler is still counting them. {_WAY_OUT}")
            warn_at = math.inf
        some = list(itertools.islice(sizes, _ENTRIES_AT_ONCE))
        count, indices, ended = count + len(some), indices + sum(some), len(some) < _ENTRIES_AT_ONCE
    raise ValueError(f"sampler had not ended after {indices:,} indices. {_WAY_OUT}")


def _sizes(entries: Iterator[Any]) -> Iterator[int]:
    """The number of indices in each entry."""
    for entry in entries:
        if isinstance(entry, Iterator):  # Reading such a batch may be what moves the sampler on.
            yield len(list(itertools.islice(entry, MAX_BATCH_SIZE)))
        else:
            yield from map(operator.length_hint, itertools.chain([entry], entries), itertools.repeat(1))
            return


def _cannot_end(entries: Iterator[Any]) -> bool:
    """True only where it is certain: for the endless tools of itertools, and for a generator that never returns."""
    if type(entries) is itertools.repeat:
        return operator.length_hint(entries, -1) < 0
    if not isinstance(entries, GeneratorType):
        return type(entries) in (itertools.count, itertools.cycle)
    reachable = True
    for instruction in dis.get_instructions(entries.gi_code):
        # Before Python 3.10, a return that nothing leads to is left behind the last jump of `while True`.
        reachable = instruction.opname != "JUMP_ABSOLUTE" and (reachable or instruction.is_jump_target)
        if reachable and instruction.opname.startswith("RETURN") and instruction.opname != "RETURN_GENERATOR":
            return False
    return True
