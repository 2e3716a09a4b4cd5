"""`Model.eval` on several shards. It knows nothing of fillers, and each card would report only its own shard."""

from __future__ import annotations

import io
from typing import Any, Callable, Iterable

import mindspore as ms
import numpy as np

from xsampler.backend import shown, unwrapped

from . import ranks
from .pipeline import samplers_in
from .samplers import BatchSampler, Sampler, check_sampler


def exact_metric(metric: Any, sampler: BatchSampler | Sampler) -> Any:
    """A metric for `Model` that gives every card the result that one card gets on the whole dataset.

    In each step, the cards exchange what the metric is given. Each card then updates `metric` with all shards' samples,
    in the plan's order and without the fillers. So all cards must evaluate together.

    Args:
        metric: Any `mindspore.train.Metric`. Its inputs need one row for each sample. An input for the whole batch,
            such as the mean loss, works too, unless a batch has both real samples and fillers.
        sampler: The sampler of the dataset that is evaluated. Its `tail` must be "even", "pad" or "pad_full". With
            "even", it gives whole filler batches from now on, as with "pad".
    """
    if not isinstance(metric, ms.train.Metric):
        raise TypeError(f"metric must be a Metric, got {shown(metric)}. Pass one such as mindspore.train.Accuracy().")
    check_sampler(sampler)
    if sampler.tail not in ("even", "pad", "pad_full"):
        raise ValueError(
            f"With tail={sampler.tail!r}, samples would be left out, or cards would wait for each other for ever. "
            'Build the sampler with tail="even" or "pad_full". exact_metric leaves out the fillers.'
        )
    sampler.feed.keep_batches_whole()  # A metric such as Loss weighs each batch, so they must be one card's.
    return (_ExactLoss if isinstance(metric, ms.train.Loss) else _Exact)(metric, sampler)


class _Exact(ms.train.Metric):  # type: ignore[misc]
    def __init__(self, metric: Any, sampler: BatchSampler | Sampler) -> None:
        self._metric, self.sampler = metric, sampler
        super().__init__()
        self.clear()

    def clear(self) -> None:
        self._steps = 0
        self._metric.clear()

    def set_indexes(self, indexes: list[int]) -> _Exact:
        self._metric.set_indexes(indexes)
        return self

    def update(self, *inputs: Any) -> None:
        if ranks.is_scheduler():
            self._metric.update(*inputs)
            return
        for real, size, arrays in self._of_all_shards([np.asarray(unwrapped(value)) for value in inputs]):
            if 0 < real < size and any(array.shape[:1] != (size,) for array in arrays):
                raise ValueError(
                    f"A batch has {real} real samples and {size - real} fillers, but {type(self._metric).__name__} "
                    f"gets the shapes {[array.shape for array in arrays]}, so the fillers cannot be cut off. Give it "
                    'one row for each sample, as a loss with reduction="none" does. Or use tail="even" and merge=1.'
                )
            if real:
                self._metric.update(*(ms.Tensor(array[:real] if real < size else array) for array in arrays))

    def eval(self) -> Any:
        return self._metric.eval()

    def _of_all_shards(self, arrays: list[np.ndarray]) -> Iterable[tuple[int, int, list[np.ndarray]]]:
        """For each shard, this step's number of real samples, its number of samples, and the metric's inputs."""
        sampler = self.sampler
        step = sampler.step(sampler.start_step + self._steps)
        self._steps += 1
        if step.world_size == 1:
            return [(step.num_real, len(step.indices), arrays)]
        if not ranks.is_initialised():
            raise RuntimeError(
                f"exact_metric cannot reach the other {step.world_size - 1} shards. Call "
                "mindspore.communication.init() first."
            )
        message, by_shard = io.BytesIO(), {}
        np.savez(message, np.array([step.rank, step.num_real, len(step.indices)]), *arrays)
        for received in ranks.gather_bytes(message.getvalue(), sampler.group):
            (shard, real, size), *theirs = np.load(io.BytesIO(received)).values()
            by_shard[int(shard)] = int(real), int(size), theirs  # Several cards may share a shard.
        if sorted(by_shard) != list(range(step.world_size)):
            raise RuntimeError(f"The cards hold only the shards {sorted(by_shard)} of {step.world_size}. Run them all.")
        return [by_shard[shard] for shard in range(step.world_size)]


class _ExactLoss(_Exact, ms.train.Loss):  # type: ignore[misc]
    """`Model` gives the loss only to a metric of this class."""


def evaluate(original: Callable[..., Any], model: Any, valid_dataset: Any, *arguments: Any, **options: Any) -> Any:
    """Raise if an exact metric has another sampler than the dataset, or if any other metric would count fillers."""
    metrics, samplers = model._metric_fns or {}, samplers_in(valid_dataset)
    for name, metric in metrics.items():
        if isinstance(metric, _Exact):
            if metric.sampler not in samplers:
                raise ValueError(
                    f"The metric {name!r} was made for another sampler object than this dataset's. Pass exact_metric "
                    "the sampler of the dataset that is evaluated."
                )
            metric.sampler.feed.check_loader(valid_dataset)
    plain = [name for name, metric in metrics.items() if not isinstance(metric, _Exact)]
    if plain and any(sampler.share().has_fillers for sampler in samplers):
        raise ValueError(
            f"The last step is completed with fillers, and the metrics {plain} would count them as samples. Wrap each "
            "in xsampler_mindspore.exact_metric(metric, sampler), which gives the result of one card."
        )
    return original(model, valid_dataset, *arguments, **options)
