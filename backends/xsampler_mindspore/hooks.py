"""The few functions of MindSpore that are wrapped, because it has no hook there. `internals` says where they are.

In a pipeline with one of our samplers, the wrappers check the stages, follow `set_init_step` and keep random ops
random. Everywhere else they change nothing.
"""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable

from . import internals, random_ops, ranks
from .cursor import Cursor
from .pipeline import branches
from .resampled import Segment
from .samplers import BatchSampler


class _NextPipeline(threading.local):
    """What `_parse` has decided for the pipeline that this thread builds next."""

    parsing = False
    seed: int | None = None
    init_step: int | None = None


_next = _NextPipeline()


def _parse(original: Callable[..., Any], last: Any, *arguments: Any, **options: Any) -> Any:
    """Prepare a pipeline that ends with the stage `last`. It is MindSpore's own copy, so we may change it."""
    if _next.parsing:
        return original(last, *arguments, **options)
    found = list(branches(last, (Cursor, Segment)))
    cursors = [(cursor, stages) for cursor, stages in found if isinstance(cursor, Cursor)]
    skips = [cursor.join(stages, alone=len(found) == 1) for cursor, stages in cursors]
    _next.init_step, _next.seed, _next.parsing = skips[0] if skips else None, random_ops.vary(found), True
    try:
        return original(last, *arguments, **options)
    finally:
        _next.parsing = False


def _build(original: Callable[..., Any], consumer: Any, tree: Any, *step_and_size: int) -> Any:
    if step_and_size and _next.init_step is not None:
        step_and_size = (_next.init_step, *step_and_size[1:])
    seed, _next.seed, _next.init_step = _next.seed, None, None
    return random_ops.under_seed(seed, original, consumer, tree, *step_and_size)


def _length(original: Callable[..., Any], loader: Any) -> Any:
    """The length of a torch-style loader.

    The sampler itself must have no `len()`, since `GeneratorDataset` would give every epoch that length.
    """
    sampler = internals.loader_parts(loader).sampler
    return sampler.steps_per_epoch if isinstance(sampler, BatchSampler) else original(loader)


def _auto_parallel(original: Callable[..., Any], network: Any, *arguments: Any, **options: Any) -> None:
    original(network, *arguments, **options)
    ranks.AUTO_PARALLEL.add(network)


def install() -> None:
    wrappers: dict[str, Callable[..., Any]] = {
        "set the seed": random_ops.set_seed,
        "call an op": random_ops.call_op,
        "walk a pipeline": _parse,
        "build a pipeline": _build,
        "measure a loader": _length,
        "make a network parallel": _auto_parallel,
    }
    for purpose, places in internals.methods_to_wrap().items():
        for owner, name in places:
            setattr(owner, name, _wrapped(getattr(owner, name), wrappers[purpose]))
    ranks.AUTO_PARALLEL.update(internals.auto_parallel_networks())


def _wrapped(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(original)(lambda *arguments, **options: wrapper(original, *arguments, **options))
