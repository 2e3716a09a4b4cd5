"""Running a PyTorch job that knows nothing of xsampler, with every loader watched."""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib.util
import json
import os
import re
import signal
import weakref
from typing import Any, NoReturn

from ..arguments import MAX_SAMPLES, integer
from ..plans._foreign import length_of
from ..stream.ranks import World
from ..verify.trace_file import explained, holds_a_trace, path_of
from ..verify.watching import Recorder


def run(arguments: argparse.Namespace) -> NoReturn:
    """Run a PyTorch job unchanged, and record the batches of each of its loaders."""
    folder, keep, command = arguments.folder, arguments.keep, arguments.job
    if not command:
        raise ValueError("The command is missing. Write: xsampler record FOLDER -- python train.py")
    folder = os.path.abspath(os.path.expanduser(folder))
    os.makedirs(folder, exist_ok=True)
    if holds_a_trace(folder) or any(holds_a_trace(os.path.join(folder, name)) for name in os.listdir(folder)):
        raise ValueError(f"{folder!r} holds another recording. Record into another folder, or remove that one.")
    specs = {name: importlib.util.find_spec(name) for name in ("xsampler", "xsampler_torch")}
    homes = {name: os.path.dirname(os.path.dirname(str(spec.origin))) for name, spec in specs.items() if spec}
    settings = {"folder": folder, "keep": integer("--keep", keep, 0, MAX_SAMPLES), "homes": homes}
    paths = [os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup"), os.environ.get("PYTHONPATH")]
    variables = {"XSAMPLER_RECORD": json.dumps(settings), "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    # Python ignores these two signals, and the job would inherit that.
    before = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGPIPE, signal.SIGXFSZ)}
    try:  # This process becomes the job. So its output, its signals and its exit status need no passing on.
        os.execvpe(command[0], command, {**os.environ, **variables})
    except OSError as error:
        for number, handler in before.items():
            signal.signal(number, handler)
        raise OSError(f"Cannot run {command[0]!r}: {error.strerror}. Pass a program, as in: python train.py") from None


def watch_every_loader(folder: str, keep: int) -> None:
    """For each of the job's processes, once it has imported torch."""
    watching: Any = importlib.import_module("xsampler_torch.watching")
    known: dict[tuple[Any, ...], tuple[Any, Recorder]] = {}

    def recorder_for(loader: Any) -> Recorder:
        # A trainer may build a new loader for each pass. It is the same one if it reads the same dataset the same way.
        dataset = loader.dataset
        batching = getattr(loader.batch_sampler, "batch_sampler", loader.batch_sampler)  # Accelerate wraps it.
        sampler = loader.sampler if batching is None else getattr(batching, "sampler", batching)
        try:
            world = watching.find_world()
        except RuntimeError:  # The job reads data before it joins its group. Nobody can pass a rank here.
            world = World(0, 1)
        shuffle, size = getattr(sampler, "shuffle", None) is True, getattr(batching, "batch_size", None)
        way = f"{type(sampler).__name__}, shuffle={shuffle}, batch_size={size}, world_size={world.size}"
        key = id(dataset), way, world.rank
        if key not in known or known[key][0]() is not dataset:
            name = re.sub(r"\W", "", type(dataset).__name__)
            if not isinstance(dataset, watching.torch.utils.data.IterableDataset) and length_of(dataset):
                name += f"-{len(dataset)}"
            held = weakref.ref(dataset) if hasattr(dataset, "__weakref__") else lambda: dataset
            claim = functools.partial(_claimed, os.path.join(folder, name), way, world.rank)
            known[key] = held, Recorder(claim, keep, lambda: world)
        return known[key][1]

    watching.recorders.append(recorder_for)
    watching.install()


def _claimed(name: str, way: str, rank: int) -> str:
    """The first of the folders `name`, `name-2`, ... that is for this way to load, and lacks this rank.

    One rank may have a loader that the others lack. So each appends its way to a file, whose first line decides.
    """
    number = 0
    while True:
        number += 1
        folder = f"{name}-{number}" if number > 1 else name
        with explained(folder), contextlib.suppress(FileExistsError):
            os.makedirs(folder, exist_ok=True)
            with open(os.path.join(folder, ".claims"), "a+", encoding="utf-8") as claims:
                claims.write(f"{way}\n")
                claims.seek(0)
                if claims.readline() != f"{way}\n":
                    continue
            with open(path_of(folder, rank), "x"):
                return folder
