from __future__ import annotations

from collections.abc import Mapping
from numbers import Number
from typing import Any, Iterable

import numpy as np

from ..arguments import MAX_PACKED_TOKENS, flag, integer, shown, unwrapped

NO_LABEL = -100
MASKS = ("assistant_masks", "completion_mask", "loss_mask")  # the names that other libraries use
_READ = ("input_ids", "tokens", "labels", "attention_mask", "lengths", *MASKS)  # ms-swift adds "lengths".
_SPANS = " If the plan gives spans, wrap the dataset in Sliced."


def pack(
    sequences: Iterable[Any], max_tokens: int, *, rows: int = 1, pad_value: float = 0, labels: bool = False
) -> dict[str, np.ndarray]:
    """Collate a batch of `Packed` or `Chunked`, for either framework.

    Args:
        sequences: The samples, in the order of the batch. Each is a sequence of tokens, or a dict that has them as
            "input_ids" or "tokens". A dict may have "labels" too, with -100 for each token that is not to be learnt.
            Texts and single numbers in it are left out. Any other array of numbers, or an image, is an error.
        max_tokens: The plan's `max_tokens`.
        rows: The plan's `rows`.
        pad_value: The token that fills the rest of each row.
        labels: Whether to give `labels` too.

    Returns:
        Arrays of the shape `(rows, max_tokens)`. `tokens` has the sequences end to end. `positions` counts from 0 in
        each sequence. `segments` numbers the sequences of each row from 1, and is 0 for padding. `labels` has each
        sample's own labels or else its tokens, with -100 on padding and on each sequence's first token. They are not
        shifted, so the logits at place `i` must predict `labels[i + 1]`.

    >>> {name: array.tolist() for name, array in pack([[7, 8], [9]], max_tokens=4).items()}
    {'tokens': [[7, 8, 9, 0]], 'positions': [[0, 1, 0, 0]], 'segments': [[1, 1, 2, 0]]}
    >>> pack([{"input_ids": [7, 8]}, {"input_ids": [4, 5, 6], "labels": [-100, -100, 6]}], 6, labels=True)["labels"]
    array([[-100,    8, -100, -100,    6, -100]])
    """
    max_tokens = integer("max_tokens", max_tokens, 1, MAX_PACKED_TOKENS)
    shape = integer("rows", rows, 1, MAX_PACKED_TOKENS // max_tokens), max_tokens
    samples, labels = list(sequences), flag("labels", labels)
    arrays = [_tokens_of(sample, number, max_tokens) for number, sample in enumerate(samples)]
    kind = np.result_type(*{array.dtype for array in arrays}) if arrays else np.dtype(np.int64)
    tokens = np.full(shape, pad_value, dtype=kind if kind.kind == "f" else np.int64)
    positions, segments = np.zeros(shape, dtype=np.int64), np.zeros(shape, dtype=np.int64)
    targets = np.full(shape if labels else 0, NO_LABEL, dtype=np.int64)
    row = start = segment = 0
    for number, array in enumerate(arrays):
        if start + len(array) > max_tokens:
            row, start, segment = row + 1, 0, 0
        if row == rows:
            raise ValueError(
                f"The sequences do not fit in {rows} row(s) of {max_tokens}. Pass the plan's max_tokens and rows, and "
                f"give the plan the lengths that the dataset really returns, with any special tokens.{_SPANS}"
            )
        place, segment = (row, slice(start, start + len(array))), segment + 1
        tokens[place], positions[place], segments[place] = array, np.arange(len(array)), segment
        if labels:
            targets[place][1:] = _labels_of(samples[number], number, array)[1:]
        start += len(array)
    return {"tokens": tokens, "positions": positions, "segments": segments, **({"labels": targets} if labels else {})}


def _tokens_of(sample: Any, number: int, max_tokens: int) -> np.ndarray:
    if isinstance(sample, Mapping):
        if "input_ids" not in sample and "tokens" not in sample:
            raise ValueError(f'Sample {number} has the keys {shown(list(sample))}. Give its tokens as "input_ids".')
        if not np.all(unwrapped(sample.get("attention_mask", 1))):
            raise ValueError(f"Sample {number} is padded: its attention_mask has a 0. Tokenise it without padding.")
        lost = [name for name, value in sample.items() if name not in _READ and is_array(value)]
        if lost:
            raise ValueError(
                f"Sample {number} has {shown(lost)}, which a packed batch would lose. Remove what the model does not "
                "need. If it needs them, use Bucketed with a collator that pads."
            )
        sample = sample["input_ids" if "input_ids" in sample else "tokens"]
    array = np.asarray(unwrapped(sample))
    if array.ndim != 1 or array.dtype.kind not in "iuf" or not 0 < len(array) <= max_tokens:
        raise ValueError(
            f"Sequence {number} has the shape {array.shape} and the type {array.dtype}. "
            f"Pass flat lists of 1 to max_tokens={max_tokens} numbers.{_SPANS * (array.size > max_tokens)}"
        )
    return array


def is_array(value: Any) -> bool:
    """Whether it is an array, an image, or a list of numbers or of those."""
    if isinstance(value, (list, tuple)) or (isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "OUS"):
        return len(value) > 0 and (isinstance(value[0], Number) or is_array(value[0]))
    return bool(getattr(value, "ndim", hasattr(type(value), "__array_interface__")))


def _labels_of(sample: Any, number: int, tokens: np.ndarray) -> np.ndarray:
    own = sample.get("labels") if isinstance(sample, Mapping) else None
    labels = tokens if own is None else np.asarray(unwrapped(own))
    if (
        labels.shape != tokens.shape
        or labels.dtype.kind not in "iuf"
        or (labels.dtype.kind == "f" and (labels % 1).any())
    ):
        raise ValueError(
            f"Sample {number} has {len(tokens)} tokens, and labels of the shape {labels.shape} and the type "
            f"{labels.dtype}. Give each token one whole number as its label."
        )
    for name in (name for name in MASKS if isinstance(sample, Mapping) and sample.get(name) is not None):
        hidden = np.asarray(unwrapped(sample[name])) == 0
        if hidden.shape != labels.shape or (labels[hidden] != NO_LABEL).any():
            raise ValueError(
                f"Sample {number} has a {name}, but only labels decide what is learnt. Give it labels with -100 on "
                f"each masked token, or remove {name}."
            )
    return labels
