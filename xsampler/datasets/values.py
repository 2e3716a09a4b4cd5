"""Loaded values as short text, to compare them between runs and between frameworks."""

from __future__ import annotations

import itertools
import json
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..algorithms.hashing import digest
from ..arguments import unwrapped

# `snapshot` looks at no more than this. A sample may refer to something as large as the whole dataset.
_MOST_LEVELS = 8
_MOST_ITEMS = 1000
_MOST_NUMBERS = 1 << 18


def array_digest(array: np.ndarray) -> str:
    """A digest of an array. Numbers count as floats, so the type that a framework gives them does not matter."""
    exact = array.dtype.kind in "iu" and array.size and np.abs(array).max() > 2**53
    return digest(json.dumps(array.tolist()) if array.dtype.kind == "U" else array if exact else array + np.zeros(1))


def digest_of(sample: Any) -> str:
    """A digest of a sample of any structure."""
    if isinstance(sample, Mapping):
        return digest(*(f"{key}:{digest_of(value)}" for key, value in sample.items()))
    if isinstance(sample, (list, tuple)):
        return digest(*map(digest_of, sample))
    array = np.asarray(unwrapped(sample))
    if array.dtype.kind in "biufU":
        return digest(str(array.shape), array_digest(array))
    return digest(pickle.dumps(sample).hex())


def snapshot(value: Any, level: int = 0, in_object: bool = False) -> object:
    """Something to compare with `==`, which later changes to the value do not affect. Equal values give equal ones.

    It takes any value. What it cannot look into counts as equal, so a difference is always a real one.
    """
    if isinstance(value, (str, bytes, int)) or value is None:
        return value
    if isinstance(value, (float, complex)):
        return repr(value)  # NaN does not equal itself.
    if level == _MOST_LEVELS:
        return None
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, (str, int)) else None: snapshot(item, level + 1, in_object)
            for key, item in _first(value.items())
        }
    if isinstance(value, (list, tuple)):
        return len(value), [snapshot(item, level + 1, in_object) for item in _first(value)]
    array = _as_array(value)
    if array is None:
        return _Attributes(value, level) if hasattr(value, "__dict__") and not in_object else None
    if array.dtype.kind in "biuf":
        return array.shape, array_digest(array.flat[:: 1 + array.size // _MOST_NUMBERS])
    return array.shape, snapshot(array.flat[:_MOST_ITEMS].tolist(), level + 1, in_object)


def _first(items: Any) -> list[Any]:
    return list(itertools.islice(items, _MOST_ITEMS))


def _as_array(value: Any) -> np.ndarray | None:
    try:
        array = np.asarray(value) if hasattr(type(value), "__array_interface__") else unwrapped(value)
    except Exception:  # A sparse tensor has no array, for example.
        return None
    return np.asarray(array) if isinstance(array, np.ndarray) else None


class _Attributes:
    """The public attributes of an object. One that samples share, such as a tokenizer, always equals itself."""

    def __init__(self, owner: object, level: int) -> None:
        public = {name: value for name, value in vars(owner).items() if not name.startswith("_")}
        self._owner = owner
        self._values = snapshot(public, level, in_object=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Attributes) and (self._owner is other._owner or self._values == other._values)
