"""Several labels for each sample, turned into flat arrays."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from ..arguments import listed, shown, unwrapped
from .class_index import ClassIndex
from .matrix import is_sparse, marks_of_dense, marks_of_sparse


class Pairs(NamedTuple):
    """Each distinct pair of a sample and a label, in the order of the samples."""

    size: int  # the number of samples
    samples: np.ndarray
    numbers: np.ndarray  # the place of each pair's label in `classes`
    classes: np.ndarray


def label_pairs(label_sets: Any) -> Pairs:
    """The pairs in a list of labels for each sample, a multi-hot or sparse matrix, or one label for each sample."""
    pairs, faults = read_pairs(label_sets)
    if faults:
        raise ValueError(faults[0])
    return pairs


def read_pairs(label_sets: Any) -> tuple[Pairs, tuple[str, ...]]:
    """Like `label_pairs`, but a table that may be misread gives a message and does not raise."""
    if isinstance(label_sets, ClassIndex):
        numbers = label_sets.class_numbers(np.int32)
        return Pairs(len(numbers), np.arange(len(numbers), dtype=np.int32), numbers, label_sets.classes), ()
    if is_sparse(label_sets):
        return _pairs(*marks_of_sparse(label_sets)), ()
    entries = listed("label_sets", label_sets)
    if isinstance(entries, np.ndarray) and entries.dtype.kind in "biuf" and not np.ma.is_masked(entries):
        if entries.ndim == 1 and entries.dtype.kind != "f":
            return read_pairs(ClassIndex(entries))
        if entries.ndim == 2:
            return _of_table(np.asarray(entries))
    if set(map(type, entries)) != {list}:
        entries = [entry if type(entry) is list else _as_list(row, entry) for row, entry in enumerate(entries)]
    widths = np.fromiter(map(len, entries), dtype=np.int32, count=len(entries))
    labels = list(itertools.chain.from_iterable(entries))
    if widths.min() == widths.max() > 1:
        index = _indexed(labels)
        if index.classes.dtype.kind in "biu":
            return _of_table(index.classes[index.class_numbers(np.int32)].reshape(len(entries), -1))
    return _pairs(len(entries), np.repeat(np.arange(len(entries), dtype=np.int32), widths), labels), ()


def _of_table(table: np.ndarray) -> tuple[Pairs, tuple[str, ...]]:
    """Rows of two or more values that are all 0 or 1 are multi-hot. Any other rows hold class numbers."""
    size, width = table.shape
    marks = marks_of_dense(table) if width > 1 else None
    if marks:
        return _pairs(size, *marks), ()
    pairs = _pairs(size, np.repeat(np.arange(size, dtype=np.int32), width), table.reshape(-1))
    if width > 1 and -1 in pairs.classes and set(pairs.classes.tolist()) <= {-1, 0, 1}:
        sign = "The table has only -1, 0 and 1"
    elif len(pairs.samples) < table.size:
        sign = "It holds a value twice"
    elif width > 1 and (table == 0).any(axis=1).all() and (table != 0).any(axis=0).all():
        sign = "Every row has a 0"
    else:
        return pairs, ()
    row = int(np.argmax(np.bincount(pairs.samples) < width))
    fault = (
        f"Row {row} of label_sets is {shown(table[row].tolist())}. {sign}, so it may not be a list of "
        "classes. If each column is a class, pass a matrix of only 0 and 1, such as matrix > 0. If the values are "
        "classes, pass a set of them for each sample, without any padding."
    )
    return pairs, (fault,)


def _pairs(size: int, samples: np.ndarray, labels: Any) -> Pairs:
    if not len(samples):
        return Pairs(size, samples, samples, samples)
    index = _indexed(labels)
    numbers, count = index.class_numbers(np.int32), len(index.counts)
    codes = samples.astype(np.int64)
    codes *= count
    codes += numbers
    if not (codes[1:] > codes[:-1]).all():
        codes.sort()
        codes = codes[np.append(True, codes[1:] != codes[:-1])]
        samples, numbers = codes // count, (codes % count).astype(np.int32)
    return Pairs(size, samples.astype(np.int32, copy=False), numbers, index.classes)


def _indexed(labels: Any) -> ClassIndex:
    try:
        return ClassIndex(labels)
    except (TypeError, ValueError) as error:
        raise type(error)(f"In label_sets, counting every label of every sample as a row: {error}") from None


def _as_list(row: int, entry: Any) -> list[Any]:
    entry = unwrapped(entry)
    if isinstance(entry, np.ndarray):
        entry = entry.tolist()
    if entry is None or (isinstance(entry, float) and entry != entry):
        raise ValueError(f"Row {row} of label_sets is {entry}. Write [] for a sample with no label.")
    return list(entry) if isinstance(entry, (list, tuple, set, frozenset, range)) else [entry]
