"""Loaded values as short text, to compare them between runs and between frameworks."""

from __future__ import annotations

import json
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..frozen.hashing import digest
from ..inputs.arguments import unwrapped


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
