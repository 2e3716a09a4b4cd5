from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Sequence

from ..arguments import shown
from ..draw import Draw
from .pack import is_array
from .repeatability import as_one_batch
from .wrapper import AroundOne

_COUNT = (
    "Build the plan from the lengths that this dataset returns, with any end-of-text token that it adds. List the "
    "datasets in the order of the plan's children."
)


class Sliced(AroundOne):
    """Wraps a dataset, and cuts each sample to its draw's `span`. An index with no span gets the whole sample.

    Args:
        dataset: Anything indexable. A sample is a sequence, or a dict or tuple that holds sequences of one length.
            Their other values, such as a number or a text, stay whole. Beside "input_ids", so does a list of messages.
            A sample with another array, such as an image, can only come whole.

    >>> dataset = Sliced([{"input_ids": [5, 6, 7], "labels": [-100, 6, 7], "source": "web"}])
    >>> dataset[Draw(0, seed=0, span=slice(1, 3))]
    {'input_ids': [6, 7], 'labels': [6, 7], 'source': 'web'}
    """

    follows_spans = True

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """A batch of samples."""
        return as_one_batch(lambda: [self._load(index) for index in indices])

    def _load(self, index: int) -> Any:
        if not isinstance(index, Draw) or index.span is None:
            return self.dataset[index]
        whole = index.with_index(index)
        whole.span = None  # A dataset that reads spans itself must not cut the sample too.
        sample = self.dataset[whole]
        if isinstance(sample, Mapping):
            return _each_cut(sample, index)
        if isinstance(sample, tuple) and any(map(_is_sequence, sample)):
            return tuple(_each_cut(dict(enumerate(sample)), index).values())
        return sample[span_in(index, len(sample))]


def span_in(index: object, length: int) -> slice:
    """The part of a sample of this length that an index asks for."""
    span: slice = getattr(index, "span", None) or slice(0, length)
    if span.stop is not None and span.stop > length:
        raise ValueError(
            f"The plan asks for tokens {span.start} to {span.stop} of sample {index}, which has only {length}. {_COUNT}"
        )
    planned = getattr(span.stop, "planned_length", length)
    if planned != length:
        raise ValueError(
            f"Sample {index} has {length} tokens, but the plan was built for {planned}, so tokens would be lost. "
            f"{_COUNT} To keep a plan that has checkpoints, make the dataset return the lengths that the plan has."
        )
    return span


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


def _each_cut(sample: Mapping[Any, Any], draw: Draw) -> dict[Any, Any]:
    lengths = {key: len(value) for key, value in sample.items() if _is_sequence(value)}
    if "input_ids" in lengths:
        tokens = lengths["input_ids"]
        if span_in(draw, tokens) == slice(0, tokens):
            return dict(sample)
        lengths = {key: length for key, length in lengths.items() if length == tokens or is_array(sample[key])}
    if len(set(lengths.values())) != 1:
        raise ValueError(
            f"Sample {draw} has sequences of the lengths {shown(lengths)}, so Sliced cannot tell which are its "
            "tokens. Keep only the sequences that have one value for each token. If the model needs the others, such "
            'as images, use Packed with too_long="drop", or with longer rows.'
        )
    span = span_in(draw, max(lengths.values()))
    return {key: value[span] if key in lengths else value for key, value in sample.items()}
