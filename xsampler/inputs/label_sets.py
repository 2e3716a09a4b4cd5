"""Several labels a sample, turned into flat arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..ragged import arange
from .arguments import listed, unwrapped
from .class_index import ClassIndex


def label_pairs(label_sets: Any) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The number of samples; the sample and the class number of each distinct (sample, label) pair; the classes."""
    if isinstance(label_sets, ClassIndex):
        return len(label_sets), arange(len(label_sets)), label_sets.class_numbers(), label_sets.classes
    entries = listed("label_sets", label_sets)
    if isinstance(entries, np.ndarray) and entries.ndim == 1 and entries.dtype.kind in "biu":
        return label_pairs(ClassIndex(entries))
    sets = [entry if type(entry) is list else _as_list(row, entry) for row, entry in enumerate(entries)]
    samples = np.repeat(arange(len(sets)), [len(labels) for labels in sets])
    if not len(samples):
        return len(sets), samples, samples, samples
    flat = [label for labels in sets for label in labels]
    try:
        index = ClassIndex(flat)
    except (TypeError, ValueError) as error:
        raise type(error)(f"In label_sets, counting every label of every sample as a row: {error}") from None
    widths = {len(labels) for labels in sets}
    if len(widths) == 1 and min(widths) > 1 and set(index.classes.tolist()) <= {0, 1}:
        raise ValueError(
            f"label_sets looks multi-hot: every row has {min(widths)} values, all 0 or 1. "
            "Pass each sample's class numbers: [np.flatnonzero(row) for row in matrix]."
        )
    pairs = np.sort(samples * len(index.counts) + index.class_numbers())
    pairs = pairs[np.append(True, np.diff(pairs) > 0)]
    return len(sets), pairs // len(index.counts), pairs % len(index.counts), index.classes


def _as_list(row: int, entry: Any) -> list[Any]:
    entry = unwrapped(entry)
    if isinstance(entry, np.ndarray):
        entry = entry.tolist()
    if entry is None or (isinstance(entry, float) and entry != entry):
        raise ValueError(f"Row {row} of label_sets is {entry}. Write [] for a sample with no label.")
    return list(entry) if isinstance(entry, (list, tuple, set, frozenset, range)) else [entry]
