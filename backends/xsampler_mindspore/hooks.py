"""The few functions of MindSpore that are wrapped, because it has no hook there. `internals` says where they are.

In a pipeline with one of our samplers, the wrappers check the stages, follow `Model.train`, `set_init_step` and
a recovery, count the rows and keep random ops random. Everywhere else they only keep our seeds out of sight.
"""

from __future__ import annotations

import functools
import inspect
import threading
import weakref
from typing import Any, Callable, NamedTuple

from xsampler.backend import generators

from . import dataset_seed, evaluation, internals, random_ops, ranks, recovery, training, varied
from .cursor import Cursor, next_row
from .pipeline import branches
from .resampled import Segment
from .samplers import BatchSampler
from .sink_trace import recording

_OURS = (Cursor, Segment)


class _Decided(NamedTuple):
    """How a parsed pipeline must be built. None leaves MindSpore's own value."""

    seed: int | None = None
    init_step: int | None = None


class _ThisThread(threading.local):
    parsing = False


# It is kept for each tree, because MindSpore may parse another, to learn the size, before it builds this one.
_DECIDED: weakref.WeakKeyDictionary[Any, _Decided] = weakref.WeakKeyDictionary()
_ORIGINALS: dict[tuple[Any, str], Any] = {}
_this_thread = _ThisThread()


def _parse(original: Callable[..., Any], last: Any, *arguments: Any, **options: Any) -> Any:
    """Prepare a pipeline that ends with the stage `last`. It is MindSpore's own copy, so we may change it."""
    if _this_thread.parsing:
        return original(last, *arguments, **options)
    found = list(branches(last, _OURS))
    cursors = [(cursor, stages) for cursor, stages in found if isinstance(cursor, Cursor)]
    skips = [cursor.join(stages, alone=len(found) == 1) for cursor, stages in cursors]
    decided = _Decided(varied.vary(found), skips[0] if skips else None)
    _this_thread.parsing = True
    try:
        tree = original(last, *arguments, **options)
    finally:
        _this_thread.parsing = False
    varied.vary_workers(found)
    _DECIDED[tree] = decided
    if any(internals.reads_seed_unguarded(stages[0]) for _, stages in found):
        dataset_seed.UNGUARDED.add(tree)
    return tree


def _build(original: Callable[..., Any], consumer: Any, tree: Any, *step_and_size: int) -> Any:
    seed, init_step = _DECIDED.get(tree, _Decided())
    if step_and_size and init_step is not None:
        step_and_size = (init_step, *step_and_size[1:])
    seed = dataset_seed.this_thread.seed if seed is None else seed
    return dataset_seed.under_seed(seed, original, consumer, tree, *step_and_size)


def _length(original: Callable[..., Any], loader: Any) -> Any:
    """The length of a torch-style loader.

    The sampler itself must have no `len()`, since `GeneratorDataset` would give every epoch that length.
    """
    sampler = internals.loader_parts(loader).sampler
    return sampler.steps_per_epoch if isinstance(sampler, BatchSampler) else original(loader)


def _evaluate(original: Callable[..., Any], model: Any, valid_dataset: Any, *arguments: Any, **options: Any) -> Any:
    evaluation.check_metrics(internals.metrics_of(model), valid_dataset)
    return original(model, valid_dataset, *arguments, **options)


def _train(original: Callable[..., Any], model: Any, epochs: int, dataset: Any, **options: Any) -> Any:
    with recording(dataset, options) as watched:
        return training.train(original, model, epochs, watched, **options)


def _auto_parallel(original: Callable[..., Any], network: Any, *arguments: Any, **options: Any) -> None:
    original(network, *arguments, **options)
    ranks.AUTO_PARALLEL.add(network)


def install() -> None:
    wrappers: dict[str, Callable[..., Any]] = {
        "read the seed": dataset_seed.read_seed,
        "run an op": dataset_seed.run_op,
        "set the seed": dataset_seed.set_seed,
        "set all seeds": dataset_seed.set_all_seeds,
        "call an op": random_ops.call_op,
        "walk a pipeline": _parse,
        "build a pipeline": _build,
        "reset a pipeline": recovery.reset,
        "deliver a row": next_row,
        "end the workers": internals.end_workers_together,
        "measure a loader": _length,
        "train a model": _train,
        "recover a training": recovery.recover,
        "evaluate a model": _evaluate,
        "make a network parallel": _auto_parallel,
    }
    for purpose, places in internals.methods_to_wrap().items():
        for owner, name in places:
            original = _ORIGINALS.setdefault((owner, name), inspect.getattr_static(owner, name))
            setattr(owner, name, _wrapped(original, wrappers[purpose]))
    generators.from_backends["mindspore"] = dataset_seed.GENERATOR
    ranks.AUTO_PARALLEL.update(internals.auto_parallel_networks())


def uninstall() -> None:
    """For `check_parity`, in a program that has not imported this package."""
    for (owner, name), original in _ORIGINALS.items():
        setattr(owner, name, original)
    generators.from_backends.pop("mindspore", None)


def _wrapped(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(original)(lambda *arguments, **options: wrapper(original, *arguments, **options))
