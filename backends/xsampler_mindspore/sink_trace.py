from __future__ import annotations

import collections
from typing import Any, Sequence

import numpy as np

from xsampler import Step

from . import internals


class SinkTrace:
    """Records columns of what was really loaded, where the training loop never sees a batch.

    In sink mode, batches go straight to the card. `watch` adds a last stage to the dataset, which keeps a copy of the
    columns until their step is trained. Pass this as `trace=` of `SamplerCallback`, or call `record` after each step.

    Args:
        trace: An `xsampler.Trace`.
        column: The name of the column to record. Or a list of names, which the trace then records too. A small column,
            such as the labels, costs least.
    """

    def __init__(self, trace: Any, column: str | Sequence[str]) -> None:
        self._trace, self._named = trace, not isinstance(column, str)
        self._columns = [column] if isinstance(column, str) else list(column)
        self._loaded: collections.deque[list[np.ndarray]] | None = None

    def watch(self, dataset: Any) -> Any:
        """The dataset to train on. Call it after every other stage."""
        return dataset.map(_Recorder(self), input_columns=self._columns, num_parallel_workers=1)

    def record(self, step: Step) -> None:
        """Append a step, with the values of the next batch that was loaded. Call it for every step, in order."""
        if not self._loaded:
            raise RuntimeError(
                "With MS_INDEPENDENT_DATASET, another process loads the batches. Unset it while you use SinkTrace."
                if internals.is_independent()
                else "No loaded batch is left to record. Train on the dataset that watch(dataset) returns."
            )
        values = self._loaded.popleft()
        self._trace.record(step, dict(zip(self._columns, values)) if self._named else values[0])


class _Recorder:
    """The stage that copies the columns.

    The recorder in the user's dataset keeps nothing, because probes run it too. Each real pipeline gets a new one from
    `started`.
    """

    def __init__(self, owner: SinkTrace, loaded: collections.deque[list[np.ndarray]] | None = None) -> None:
        self._owner, self._loaded = owner, loaded

    def __deepcopy__(self, memo: dict[int, Any]) -> _Recorder:
        return self

    def started(self) -> _Recorder:
        self._owner._loaded = collections.deque()
        return _Recorder(self._owner, self._owner._loaded)

    def __call__(self, *columns: np.ndarray) -> tuple[np.ndarray, ...]:
        if self._loaded is not None:
            self._loaded.append([column.copy() for column in columns])
        return columns


def start_recorders(stage: Any) -> None:
    if hasattr(stage, "operations"):
        stage.operations = [op.started() if isinstance(op, _Recorder) else op for op in stage.operations]
