from __future__ import annotations

import contextlib
from typing import Any, Iterator, Sequence

from xsampler import Step

from . import internals, ranks
from .watching import Tap, TrainedSteps, Watched


class SinkTrace:
    """Records our sampler's steps with what was really loaded, where the training loop never sees a batch.

    `SamplerCallback` does this by itself for a plain `Trace`. Pass it a `SinkTrace` to choose the columns, or to use
    `Model.build`. With `ms.data_sink`, call `record` after each step.

    Args:
        trace: An `xsampler.Trace`.
        column: The name of the column to record. Or a list of names, which the trace then records too. By default, it
            records all columns.
    """

    def __init__(self, trace: Any, column: str | Sequence[str] | None = None) -> None:
        self._trace, self._column = trace, column
        self._tap = Tap()

    def watch(self, dataset: Any) -> Any:
        """The dataset to train on. Call it after every other stage."""
        watched = Watched(dataset, self._tap)
        for name in [self._column] if isinstance(self._column, str) else self._column or ():
            if name not in watched.names:
                raise ValueError(f"The dataset has no column {name!r}. Pass some of {watched.names}.")
        return watched

    def record(self, step: Step) -> None:
        """Append a step, with the values of the next batch that was loaded. Call it for every step, in order."""
        batch, column = self._tap.take(), self._column
        if column is None:
            self._trace.record_loaded(step, batch)
        else:
            self._trace.record(step, batch[column] if isinstance(column, str) else {key: batch[key] for key in column})


@contextlib.contextmanager
def recording(dataset: Any, options: dict[str, Any]) -> Iterator[Any]:
    """Around `Model.train`: give the dataset to train on, and add to the callbacks in `options` what a trace needs."""
    callbacks = internals.callbacks_in(options)
    traces = [one.sink_trace for one in callbacks if isinstance(getattr(one, "sink_trace", None), SinkTrace)]
    if traces and not isinstance(dataset, Watched):
        if internals.is_built(dataset):
            raise ValueError(
                "Model.build has started the data, so its values cannot be recorded. Write trace = SinkTrace(trace) "
                "and dataset = trace.watch(dataset) before Model.build, and give the callback that trace."
            )
        if "xsampler_watched" not in vars(dataset):  # In sink mode, a later `Model.train` goes on with the same queue.
            watched = traces[0].watch(dataset)
            dataset.parent.pop()  # The user may still add a stage to the dataset.
            dataset.xsampler_watched = lambda: watched  # MindSpore deep-copies every attribute but a function.
        dataset = dataset.xsampler_watched()
    if not isinstance(dataset, Watched):
        yield dataset
        return
    recorder = dataset.tap.recorder
    if traces:  # The callback knows the indices too, so it does the recording.
        traces[0]._tap, dataset.tap.recorder = dataset.tap, None
    elif recorder and not ranks.is_scheduler():
        options["callbacks"] = [TrainedSteps(dataset), *callbacks]
    try:
        yield dataset
    finally:
        dataset.tap.recorder = recorder
