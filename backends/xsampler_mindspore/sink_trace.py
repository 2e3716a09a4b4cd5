from __future__ import annotations

import collections
from typing import Any

import numpy as np

from xsampler.backend import Step


class SinkTrace:
    """Records a column of what was really loaded, where the training loop never sees a batch.

    In sink mode, batches go straight to the card. `watch` adds a last stage to the dataset, which keeps a copy of one
    column until its step is trained. Pass this as `trace=` of `SamplerCallback`, or call `record` after each step.

    Args:
        trace: An `xsampler.Trace`.
        column: The name of the column to record. A small one, such as the labels, costs least.
    """

    def __init__(self, trace: Any, column: str) -> None:
        self._trace, self._column = trace, column
        self._loaded: collections.deque[np.ndarray] | None = None

    def watch(self, dataset: Any) -> Any:
        """The dataset to train on. Call it after every other stage."""
        return dataset.map(_Recorder(self), input_columns=[self._column], num_parallel_workers=1)

    def record(self, step: Step) -> None:
        """Append a step, with the values of the next batch that was loaded. Call it for every step, in order."""
        if not self._loaded:
            raise RuntimeError("No loaded batch is left to record. Train on the dataset that watch(dataset) returns.")
        self._trace.record(step, self._loaded.popleft())


class _Recorder:
    """The stage that copies the column.

    The recorder in the user's dataset keeps nothing, because probes run it too. Each real pipeline gets a new one from
    `started`.
    """

    def __init__(self, owner: SinkTrace, loaded: collections.deque[np.ndarray] | None = None) -> None:
        self._owner, self._loaded = owner, loaded

    def __deepcopy__(self, memo: dict[int, Any]) -> _Recorder:
        return self

    def started(self) -> _Recorder:
        self._owner._loaded = collections.deque()
        return _Recorder(self._owner, self._owner._loaded)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self._loaded is not None:
            self._loaded.append(values.copy())
        return values


def start_recorders(stage: Any) -> None:
    if hasattr(stage, "operations"):
        stage.operations = [op.started() if isinstance(op, _Recorder) else op for op in stage.operations]
