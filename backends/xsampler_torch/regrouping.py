"""Whether a user's batch sampler keeps the batches of the `Sampler` that it reads."""

from __future__ import annotations

import contextlib
import copy
import itertools
from typing import Any

from xsampler.backend import BaseStream, generators

_SAMPLES_TRIED = 10**6


def check_keeps_batches(reader: Any, stream: BaseStream, dataset: Any) -> None:
    """Try a copy of the batch sampler on a copy of the stream, and put the global generators back."""
    trial, known = copy.copy(reader), {id(stream): copy.copy(stream), id(dataset): dataset}
    for name, value in vars(reader).items():
        with contextlib.suppress(TypeError, RuntimeError):  # A lock or a shared value cannot be copied, and is shared.
            vars(trial)[name] = copy.deepcopy(value, known)
    generators.while_borrowed(lambda: _compare(trial, stream))


def _compare(trial: Any, stream: BaseStream) -> None:
    planned = itertools.islice(stream.share().lists(), max(1, _SAMPLES_TRIED // stream.feed.step_size()))
    for number, (wanted, batch) in enumerate(zip(planned, trial), stream.start_step):
        indices = [entry[0] if isinstance(entry, (tuple, list)) else entry for entry in batch]
        if all(hasattr(index, "__index__") for index in indices) and sorted(indices) != sorted(wanted):
            raise ValueError(
                f"{type(trial).__name__} moves samples between batches, first at step {number}. So step.indices "
                "would be wrong, and a resume would lose samples. Let the plan do the grouping: pass "
                "batch_sampler=BatchSampler(Regrouped(plan, keys))."
            )
