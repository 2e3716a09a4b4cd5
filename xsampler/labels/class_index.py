"""Samples grouped by class, in arrays."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ..arguments import MAX_CLASSES, text_array
from ..files import FilePath, load_arrays, save_arrays
from ..ragged import arange
from .arrays import flat_labels

_KIND = "class index"


class ClassIndex:
    """Which samples each class has. Build it once, and pass it wherever `labels` is asked for.

    Args:
        labels: A label for each sample, or a dataset that has `targets` or `labels`.

    Attributes:
        classes: The distinct labels, sorted. If a few texts are far longer than the rest, the array holds `str`
            objects.
        counts: The number of samples in each class.
        members: The samples of the first class, then those of the second, and so on.
        names: The name of each class, if `labels` was a dataset with `classes`. Otherwise it is None.

    >>> index = ClassIndex(["dog", "cat", "dog"])
    >>> index.classes.tolist(), index.counts.tolist(), index.members.tolist()
    (['cat', 'dog'], [1, 2], [1, 0, 2])
    """

    classes: np.ndarray
    counts: np.ndarray
    members: np.ndarray
    names: np.ndarray | None

    def __init__(self, labels: Any) -> None:
        if isinstance(labels, ClassIndex):
            vars(self).update(vars(labels))
            return
        if isinstance(labels, range):  # Check the size before the range becomes an array.
            check_class_count(len(labels))
        values, names = flat_labels(labels)
        classes, codes, counts = _numbered(values)
        named = names and classes.dtype.kind in "iu" and classes[0] >= 0 and classes[-1] < len(names)
        present = text_array([names[number] for number in classes.tolist()]) if names and named else None
        self._hold(classes, counts, _stable_order(codes), present)

    def _hold(self, classes: np.ndarray, counts: np.ndarray, members: np.ndarray, names: np.ndarray | None) -> None:
        self.classes, self.names = classes, names
        self.counts, self.members = counts.astype(np.int64), members.astype(np.int32)
        for array in (self.classes, self.counts, self.members):
            array.flags.writeable = False

    def __len__(self) -> int:
        """The number of samples."""
        return len(self.members)

    def __repr__(self) -> str:
        return f"<ClassIndex of {len(self)} samples in {len(self.classes)} classes>"

    def class_numbers(self, dtype: Any = np.int64) -> np.ndarray:
        """For each sample, the position of its class in `classes`. `np.int32` is always wide enough."""
        numbers: np.ndarray = np.empty(len(self), dtype=dtype)
        numbers[self.members] = np.repeat(np.arange(len(self.counts), dtype=dtype), self.counts)
        return numbers

    def save(self, path: FilePath) -> None:
        """Write the index to exactly this path. Several ranks may do so at once.

        It replaces only another class index. Any other file at that path is an error.
        """
        arrays = {"classes": self.classes, "counts": self.counts, "members": self.members}
        save_arrays(path, _KIND, arrays if self.names is None else {**arrays, "names": self.names})

    @classmethod
    def load(cls, path: FilePath) -> ClassIndex:
        """Read an index that `save` wrote. A damaged file is an error."""
        try:
            arrays = load_arrays(path, _KIND)
            if not _consistent(arrays):
                raise ValueError("it is damaged: its arrays do not agree with each other")
        except ValueError as error:
            raise ValueError(
                f"Cannot load {os.fspath(path)!r}: {error}. Write a new one with ClassIndex(labels).save(new_path)."
            ) from error
        index = cls.__new__(cls)
        index._hold(arrays["classes"], arrays["counts"], arrays["members"], arrays.get("names"))
        return index


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise ValueError(
            f"labels has {count:,} classes, past the limit of {MAX_CLASSES:,}. "
            "Check that these are labels and not sample ids."
        )


def distinct_numbers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`np.unique` with each value's code and the counts. These take much memory, so the limit is checked first."""
    if len(values) > MAX_CLASSES:
        ordered = np.sort(values)
        check_class_count(1 + int(np.count_nonzero(ordered[1:] != ordered[:-1])))
        del ordered
    return np.unique(values, return_inverse=True, return_counts=True)


def _numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted classes, a code from 0 for each sample that sorts as its class does, and the classes' sizes."""
    if values.dtype.kind == "O":
        names = set(values)
        check_class_count(len(names))
        code_of = {name: code for code, name in enumerate(sorted(names))}
        codes = np.fromiter(map(code_of.__getitem__, values), dtype=np.int64, count=len(values))
        return text_array(list(code_of)), codes, np.bincount(codes)
    low, high = int(values.min()), int(values.max())
    if high - low >= len(values) or high >= 2**63:
        return distinct_numbers(values)
    codes = values.astype(np.int64, copy=False)
    codes = codes - low if low else codes
    counts = np.bincount(codes)
    check_class_count(int(np.count_nonzero(counts)))
    present = np.flatnonzero(counts)
    return (present + low).astype(values.dtype), codes, counts[present]


def _stable_order(codes: np.ndarray) -> np.ndarray:
    if codes.max() < 2**16:  # NumPy's stable sort is a radix sort up to 16 bits, and slow above.
        return np.argsort(codes.astype(np.uint16), kind="stable")
    order: np.ndarray = np.sort(codes.astype(np.int64) << 32 | arange(len(codes))) & 0xFFFFFFFF
    return order


def _consistent(arrays: dict[str, np.ndarray]) -> bool:
    if not {"classes", "counts", "members"} <= set(arrays) or any(a.ndim != 1 or not a.size for a in arrays.values()):
        return False
    classes, counts, members = arrays["classes"], arrays["counts"], arrays["members"]
    return bool(
        counts.dtype.kind == members.dtype.kind == "i"
        and len(classes) == len(counts) == len(arrays.get("names", classes))
        and counts.min() > 0
        and counts.sum() == len(members)
        and np.array_equal(np.sort(members), arange(len(members)))
    )
