"""The few functions of MindSpore that are wrapped, because it has no hook there.

In a pipeline with one of our samplers, the wrappers check the stages, follow `Model.train`, `set_init_step` and
a recovery, count the rows and keep random ops random. Everywhere else they only keep our seeds out of sight.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import threading
import weakref
from typing import Any, Callable

import mindspore as ms
import mindspore.dataset as ds
from mindspore.dataset.engine import datasets, iterators

from xsampler.backend import generators

from . import dataset_seed, evaluation, internals, random_ops, ranks, training, varied
from .cursor import Cursor, next_row
from .pipeline import branches
from .resampled import Segment
from .samplers import BatchSampler


class _ThisThread(threading.local):
    parsing = False


# The seed and the first step that each parsed tree must be built with. None leaves MindSpore's own value. They are kept
# for each tree, because MindSpore may parse another, to learn the size, before it builds this one.
_DECIDED: weakref.WeakKeyDictionary[Any, tuple[int | None, int | None]] = weakref.WeakKeyDictionary()
_ORIGINALS: dict[tuple[Any, str], Any] = {}
_this_thread = _ThisThread()


def _parse(original: Callable[..., Any], last: Any, *arguments: Any, **options: Any) -> Any:
    """Prepare a pipeline that ends with the stage `last`. It is MindSpore's own copy, so we may change it."""
    if _this_thread.parsing:
        return original(last, *arguments, **options)
    found = list(branches(last, (Cursor, Segment)))
    cursors = [(cursor, stages) for cursor, stages in found if isinstance(cursor, Cursor)]
    skips = [cursor.join(stages, alone=len(found) == 1) for cursor, stages in cursors]
    last.xsampler_cursors = [cursor for cursor, _ in cursors]
    seed = varied.vary(found)
    _this_thread.parsing = True
    try:
        tree = original(last, *arguments, **options)
    finally:
        _this_thread.parsing = False
    varied.vary_workers(found)
    _DECIDED[tree] = seed, skips[0] if skips else None
    if any(internals.reads_seed_unguarded(stages[0]) for _, stages in found):
        dataset_seed.UNGUARDED.add(tree)
    return tree


def _build(original: Callable[..., Any], consumer: Any, tree: Any, *step_and_size: int) -> Any:
    seed, init_step = _DECIDED.get(tree, (None, None))
    if step_and_size and init_step is not None:
        step_and_size = (init_step, *step_and_size[1:])
    seed = dataset_seed.this_thread.seed if seed is None else seed
    return dataset_seed.under_seed(seed, original, consumer, tree, *step_and_size)


def _length(original: Callable[..., Any], loader: Any) -> Any:
    """The length of a torch-style loader.

    The sampler itself must have no `len()`, since `GeneratorDataset` would give every epoch that length.
    """
    sampler = loader.index_sampler
    return sampler.steps_per_epoch if isinstance(sampler, BatchSampler) else original(loader)


def _auto_parallel(original: Callable[..., Any], network: Any, *arguments: Any, **options: Any) -> None:
    original(network, *arguments, **options)
    ranks.AUTO_PARALLEL.add(network)


def install() -> None:
    engine, config = iterators.cde, type(ds.config._config)
    op_bases = (
        internals.OP_TYPES[0],
        *internals.classes("mindspore.dataset.transforms.c_transforms", "TensorOperation"),
        *internals.classes("mindspore.dataset.vision.c_transforms", "ImageTensorOperation"),
    )
    wrap(dataset_seed.read_seed, "get_seed", config)
    wrap(dataset_seed.read_seed, "parse", datasets.ShuffleDataset, ds.MindDataset)
    wrap(dataset_seed.read_seed, "Init", engine.PythonSaveToDisk)
    _wrap_if_there(dataset_seed.read_seed, "Build", engine.GeneratorNode, engine.MindDataNode)
    wrap(dataset_seed.run_op, "__call__", engine.Execute)
    wrap(dataset_seed.set_seed, "set_seed", config)
    wrap(dataset_seed.set_all_seeds, "set_seed", ds.config)
    wrap(random_ops.call_op, "__call__", *op_bases)

    wrap(_parse, "parse_tree", ds.Dataset)
    wrap(_build, "Init", engine.PythonIteratorConsumer, engine.PythonPullBasedIteratorConsumer, engine.ToDevice)
    wrap(next_row, "__next__", iterators.Iterator)
    wrap(_length, "__len__", *internals.DATA_LOADERS)
    _wrap_if_there(internals.end_workers_together, "_abort_monitor", datasets._PythonMultiprocessing)

    wrap(training.train, "_train", ms.train.Model)
    wrap(training.reset, "_reset", iterators.Iterator, datasets.TransferDataset)
    _wrap_if_there(training.recover, "_calc_cb_initial_step", importlib.import_module("mindspore.train.model"))
    wrap(evaluation.evaluate, "_eval_process", ms.train.Model)
    wrap(evaluation.evaluate, "_eval_dataset_sink_process", ms.train.Model)
    wrap(_auto_parallel, "__init__", *internals.AUTO_PARALLEL)

    generators.from_backends["mindspore"] = dataset_seed.GENERATOR
    ranks.AUTO_PARALLEL.update(internals.auto_parallel_networks())


def uninstall() -> None:
    """For `check_parity`, in a program that has not imported this package."""
    for (owner, name), original in _ORIGINALS.items():
        setattr(owner, name, original)
    generators.from_backends.pop("mindspore", None)


def wrap(wrapper: Callable[..., Any], name: str, *owners: Any) -> None:
    """Send each call of these owners' function to the wrapper, with the original as its first argument."""
    for owner in owners:
        original = _ORIGINALS.setdefault((owner, name), inspect.getattr_static(owner, name))
        is_bound = isinstance(original, (classmethod, staticmethod))
        setattr(owner, name, _wrapped(original.__get__(None, owner) if is_bound else original, wrapper))


def _wrap_if_there(wrapper: Callable[..., Any], name: str, *owners: Any) -> None:
    wrap(wrapper, name, *(owner for owner in owners if hasattr(owner, name)))


def _wrapped(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(original)(lambda *arguments, **options: wrapper(original, *arguments, **options))
