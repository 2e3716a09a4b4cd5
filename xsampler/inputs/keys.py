"""Keys to group samples by. They are like labels, but may also be fractions or tuples."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arguments import listed, shown, unwrapped
from .class_index import ClassIndex, check_class_count, distinct_numbers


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
