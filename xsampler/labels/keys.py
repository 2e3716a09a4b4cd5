"""Keys to group samples by. They are like labels, but may also be fractions or tuples."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple, Sequence

import numpy as np

from ..arguments import listed, shown, unwrapped
from ..ragged import arange
from .class_index import ClassIndex, check_class_count, distinct_numbers

_KINDS_OF_KEYS = "Use numbers or texts, and write [] for a sample with no key."


def indexed_keys(keys: Any) -> tuple[ClassIndex, list[Any]]:
    """The samples of each key, and the distinct keys in sorted order."""
    keys = keys if isinstance(keys, ClassIndex) else listed("keys", keys)
    kind = keys.dtype.kind if isinstance(keys, np.ndarray) and keys.ndim == 1 else "O"
    if isinstance(keys, (ClassIndex, range)) or kind in "biu":
        index = ClassIndex(keys)
        return index, index.classes.tolist()
    if kind == "f" and not np.ma.is_masked(keys) and not np.isnan(keys).any():
        distinct, codes, _ = distinct_numbers(np.asarray(keys))
        return ClassIndex(codes), distinct.tolist()
    values = [key if type(key) in (int, str, float) else _plain(key) for key in keys]
    try:
        names = sorted(set(values))
    except TypeError:
        raise TypeError(f"keys cannot be sorted: {shown(values)}. Pass all numbers, all text or all tuples.") from None
    check_class_count(len(names))
    for name in (name for name in names if name is None or name != name):
        raise ValueError(f"keys holds {name}. Give every sample a key.")
    number_of = {name: number for number, name in enumerate(names)}
    return ClassIndex(np.array([number_of[value] for value in values])), names


def _plain(key: Any) -> Any:
    key = unwrapped(key)
    key = key.tolist() if isinstance(key, np.ndarray) else key
    return tuple(key) if isinstance(key, (list, tuple)) else key


class KeySets(NamedTuple):
    """Each sample's distinct keys, end to end. A key is given as its place in `names`."""

    widths: np.ndarray
    numbers: np.ndarray
    names: Sequence[Any]


def key_sets(keys: Any) -> KeySets:
    """One key for each sample, or a list, tuple or set of them. Keys are numbered as they first come, not sorted."""
    if isinstance(keys, ClassIndex):
        keys = keys.classes[keys.class_numbers()]
    rows = listed("keys", keys)
    is_table = type(rows) is np.ndarray and rows.dtype.kind in "iu" and rows.ndim <= 2 and rows.size
    widths, firsts, names = _first_places_in_table(rows) if is_table else _first_places(rows)
    numbers = (np.cumsum(firsts == arange(len(firsts))) - 1).take(firsts)
    tags = np.sort(np.repeat(arange(len(rows)), widths) * len(names) + numbers, kind="stable")
    samples, numbers = np.divmod(tags[np.diff(tags, prepend=-1) > 0], max(1, len(names)))
    return KeySets(np.bincount(samples, minlength=len(rows)), numbers, names)


def _first_places(rows: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Each row's number of keys; for each key, the place where it first comes; and the distinct keys in that order."""
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    if not set(map(type, rows)) <= {list, tuple}:
        rows = [(row,) if type(row) in (int, str) else _as_keys(row) for row in rows]
    widths = np.fromiter(map(len, rows), dtype=np.int64, count=len(rows))
    first_places: dict[Any, int] = {}
    try:
        places = map(first_places.setdefault, itertools.chain.from_iterable(rows), itertools.count())
        firsts = np.fromiter(places, dtype=np.int64, count=int(widths.sum()))
    except TypeError as error:
        raise TypeError(f"keys holds a value that cannot be a key ({error}). {_KINDS_OF_KEYS}") from None
    _check_names(list(first_places))
    return widths, firsts, list(first_places)


def _first_places_in_table(rows: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """The same for an array of integers, with no Python list for each row."""
    flat = rows.reshape(-1)
    _, firsts, which = np.unique(flat, return_index=True, return_inverse=True)
    return np.full(len(rows), flat.size // len(rows)), firsts.take(which), flat.take(np.sort(firsts)).tolist()


def _as_keys(row: Any) -> Sequence[Any]:
    if isinstance(row, (set, frozenset)):  # A set of texts has another order in each process.
        return sorted(row, key=repr)
    row = _plain(row)
    return row if isinstance(row, tuple) else (row,)


def _check_names(names: list[Any]) -> None:
    """A tensor or a NaN is not equal to its copy in a dict, so its repeats would go unseen."""
    for name in () if set(map(type, names)) <= {int, str, bytes} else names:
        if isinstance(name, tuple):
            _check_names(list(name))
        elif not isinstance(name, (int, float, str, bytes, np.generic)) or name != name:
            raise TypeError(f"keys holds {shown(name)}, which cannot be a key. {_KINDS_OF_KEYS}")
