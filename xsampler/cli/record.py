"""Running a PyTorch job that knows nothing of xsampler, with every loader watched."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import signal
import weakref
from typing import Any, NoReturn

from ..arguments import MAX_SAMPLES, integer
from ..verify.trace_file import holds_a_trace
from ..verify.watching import Recorder


def run(folder: str, keep: int, command: list[str]) -> NoReturn:
    """This process becomes the job. So its output, its signals and its exit status need no passing on."""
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
    try:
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
        key = id(dataset), type(sampler), getattr(sampler, "shuffle", None), getattr(batching, "batch_size", None)
        if key not in known or known[key][0]() is not dataset:
            name = re.sub(r"\W", "", type(dataset).__name__)
            if not isinstance(dataset, watching.torch.utils.data.IterableDataset) and watching.length_of(dataset):
                name += f"-{len(dataset)}"
            held = weakref.ref(dataset) if hasattr(dataset, "__weakref__") else lambda: dataset
            known[key] = held, Recorder(os.path.join(folder, name), keep, watching.find_world, numbered=True)
        return known[key][1]

    watching.recorders.append(recorder_for)
    watching.install()
