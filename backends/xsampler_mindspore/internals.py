"""Questions about MindSpore's objects that only its private names answer."""

from __future__ import annotations

import copy
import functools
import gc
import importlib
import inspect
import json
import os
import threading
import time
import weakref
from typing import Any, Callable, Iterator

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore.dataset.engine import datasets, iterators
from mindspore.dataset.transforms import transforms

from xsampler.backend import State

STATE = "xsampler_state"
OP_TYPES = (transforms.TensorOperation, transforms.PyTensorOperation)


def classes(module: str, *names: str) -> tuple[type, ...]:
    """Classes that only some versions have."""
    try:
        return tuple(getattr(importlib.import_module(module), name) for name in names)
    except ModuleNotFoundError:
        return ()


DATA_LOADERS = classes("mindspore.dataset.dataloader.dataloader", "DataLoader", "_Iterator")
AUTO_PARALLEL = classes("mindspore.parallel.auto_parallel", "AutoParallel")


def is_data_loader(thing: object) -> bool:
    """Whether it is MindSpore's torch-style DataLoader, or an iterator over one."""
    return issubclass(type(thing), DATA_LOADERS)


def is_loader(thing: object) -> bool:
    return issubclass(type(thing), (ds.Dataset, iterators.Iterator, *DATA_LOADERS))


def pipeline_of(loader: Any) -> Any:
    """The dataset that an iterator runs, the loader itself if it is a dataset, or None."""
    last = getattr(loader, "_Iterator__ori_dataset", loader)
    return last if isinstance(last, ds.Dataset) else None


def samplers_of(stage: Any) -> list[Any]:
    """What a dataset may hold as its sampler. MindSpore wraps a plain iterable in a sampler of its own."""
    outer = getattr(stage, "sampler", None)
    return [getattr(stage, "batch_sampler", None), outer, getattr(outer, "sampler", None), vars(stage).get("source")]


def keep_no_size(iterator: Any) -> None:
    """Keep a resumed, shorter epoch from becoming the dataset's size.

    An iterator stores the length of its first epoch in its dataset. So we give it a copy of the dataset.
    """
    iterator._Iterator__ori_dataset = copy.copy(iterator._Iterator__ori_dataset)


def fix_length(reader: Any, rows: int) -> None:
    """Correct the count that MindSpore took of a reader's sampler, if this version `freezes_length`."""
    reader.sampler.num_samples = reader.source_len = rows


def is_debugging() -> bool:
    return bool(ds.config.get_debug_mode())


def is_independent() -> bool:
    """Whether MindSpore runs each pipeline in a forked process."""
    return os.environ.get("MS_INDEPENDENT_DATASET", "").lower() == "true" and not is_debugging()


def forgives_errors() -> bool:
    """Whether `.map` skips or replaces a row that it fails on."""
    return ds.config.get_error_samples_mode() != ds.config.ErrorSamplesMode.RETURN and not is_debugging()


def worker_functions(stage: Any) -> list[Any]:
    """The list of functions that a parsed stage's worker processes will call. It is empty if it has none."""
    functions: list[Any] = getattr(getattr(stage, "process_pool", None), "operations", [])
    return functions


def claim_workers(stage: Any) -> None:
    """Mark a parsed stage's workers for `end_workers_together`."""
    stage.process_pool.of_xsampler = True


def end_workers_together(stop_monitor: Callable[[Any], None], pool: Any) -> None:
    """From 2.7 on, MindSpore ends an epoch's workers one by one, and sleeps 0.5 s for each. 2.7.0 waits 5 s more."""
    ours = hasattr(pool, "of_xsampler") and pool.ppid == os.getpid() and getattr(pool, "eof_workers", None)
    if ours:
        pool.eof_clean_process.set()
    stop_monitor(pool)  # This comes first, since the monitor ends the whole job if a worker exits badly.
    for signal in pool.eof_workers if ours else ():
        signal.set()
    deadline = time.monotonic() + 0.5
    for worker in pool.workers if ours else ():
        worker.join(max(0.0, deadline - time.monotonic()))


def reads_seed_unguarded(reader: Any) -> bool:
    """Whether a reader's shards come from a sampler that reads the dataset seed on a C++ thread, in each epoch."""
    sampler = getattr(reader, "sampler", None)
    sharded = False
    while sampler is not None and not isinstance(sampler, (ds.SubsetRandomSampler, ds.WeightedRandomSampler)):
        sharded |= isinstance(sampler, ds.DistributedSampler) and sampler.num_shards > 1
        sampler = getattr(sampler, "child_sampler", None)
    return sharded and sampler is not None and not isinstance(reader, ds.MindDataset)


def is_helper_thread() -> bool:
    """Whether the user's code started this thread. A pipeline's threads come from C++, or are of MindSpore's class."""
    kind = type(threading.current_thread())
    return not kind.__module__.startswith("mindspore.") and kind.__name__ not in ("_MainThread", "_DummyThread")


def init_step_of(dataset: Any) -> int:
    """`set_init_step` came with MindSpore 2.2."""
    return int(dataset.get_init_step()) if hasattr(dataset, "get_init_step") else 0


def feeds_a_queue(stages: list[Any]) -> bool:
    """Whether the pipeline is, or has been, sent to a card in sink mode."""
    return any(isinstance(one, datasets.TransferDataset) or hasattr(one, "__transfer_dataset__") for one in stages)


def start_again(reader: Any, init_step: int) -> None:
    """Give an iterator, or a card's queue, a new pipeline that has this `set_init_step` and no last epoch."""
    dataset = pipeline_of(reader)
    before = getattr(dataset, "_global_step", None)
    dataset._global_step = init_step
    try:
        if reader is dataset:
            reader.release()
            reader.send(-1)
        else:
            reader.__del__()
            iterators.Iterator.__init__(reader, dataset, -1, reader._output_numpy, reader._do_copy)
    finally:
        dataset._global_step = before


def callbacks_in(options: dict[str, Any]) -> list[Any]:
    """The callbacks among the options of `Model._train`."""
    return list(ms.train.Model._transform_callbacks(options.get("callbacks")))


def save_with(model_checkpoint: Any, state: State | None) -> None:
    """Make a `ModelCheckpoint` put this state in its next files, beside its `append_info`."""
    own = {name: value for name, value in model_checkpoint._append_dict.items() if name != STATE}
    model_checkpoint._append_dict = {**own, STATE: as_tensor(state)} if state else own


def as_tensor(state: State) -> Any:
    """The bytes of a state's JSON. A safetensors file holds only arrays, and so do the tools that merge checkpoints."""
    return ms.Tensor(np.frombuffer(json.dumps(state).encode(), np.uint8).copy())


def from_tensor(tensor: Any) -> Any:
    return json.loads(tensor.asnumpy().tobytes())


def is_built(dataset: Any) -> bool:
    """Whether `Model.build` has started this dataset's pipeline."""
    return hasattr(dataset, "_dataset_helper")


def takes_chunks_for_epochs() -> bool:
    """Whether this is a MindSpore before 2.2, which loads too few epochs after a resume in sink mode.

    It subtracts `initial_epoch` from the number of epochs to load, although `initial_epoch` counts chunks.
    """
    return tuple(map(int, ms.__version__.split(".")[:2])) < (2, 2)


def with_reader_on(dataset: Any, sampler: Any) -> Any:
    """A copy of a pipeline without branches, whose reader has another sampler."""
    twin = reader = copy.copy(dataset)
    twin.parent = []
    while reader.children:
        child = copy.copy(reader.children[0])
        # MindSpore's link to a parent is weak. A cycle would keep each epoch's worker processes alive.
        reader.children, child.parent, reader.dataset_size = [child], [weakref.ref(reader)], None
        reader = child
    reader.sampler, reader.dataset_size = sampler, None
    vars(reader).pop("_decrypt_file_cleaner", None)  # Freeing the copy must not delete the original's decrypted files.
    return twin


def release_files(reader: Any) -> Any:
    """Make a `MindDataset` open its files again for the next `reader[i]`. Return the object that has them open."""
    return vars(reader).pop("mindrecord_op", None)


def auto_parallel_networks() -> list[Any]:
    return [thing for kind in AUTO_PARALLEL for thing in gc.get_referrers(kind) if type(thing) is kind]


def cards_of(auto_parallel: Any) -> int:
    return int(auto_parallel._device_num)


# These are taken before they are wrapped. `ds.config.set_seed` would also seed Python and NumPy.
dataset_seed: Callable[[], int] = ds.config._config.get_seed
set_dataset_seed: Callable[[int], None] = ds.config._config.set_seed


def forget_built_op(op: Any) -> None:
    """Some ops are built at their first direct call and kept, so a later seed would not reach them."""
    if getattr(op, "callable_op_", None) is not None:
        op.callable_op_ = None


def is_built_in(function: object) -> bool:
    """Whether a function in `.map` is MindSpore's or ours. None of those may be wrapped."""
    modules = (kind.__module__ for kind in type(function).__mro__)
    return any(module.startswith(("mindspore.", "xsampler_mindspore.")) for module in modules)


@functools.lru_cache(maxsize=None)
def freezes_length() -> bool:
    """Whether this version measures a sampler once, and then cuts every epoch to that length, as 2.0 does."""

    class Unsized:
        def __iter__(self) -> Iterator[int]:
            yield 0

    return getattr(ds.GeneratorDataset([(0,)], ["x"], sampler=Unsized()).sampler, "num_samples", None) is not None


def has_batch_sampler() -> bool:
    return "batch_sampler" in inspect.signature(ds.GeneratorDataset.__init__).parameters
