"""A plan's arguments as short text. Checkpoints store it, so the text for an argument must never change."""

from __future__ import annotations

import json
from typing import Any, Mapping

import numpy as np

from ..algorithms.hashing import digest
from ..arguments import shown
from ..labels.class_index import ClassIndex
from ..texts import as_array


def described(name: str, value: Any) -> str:
    if isinstance(value, ClassIndex):
        return f"{len(value.counts)} classes #{digest(value.counts, value.members)}"
    if isinstance(value, (np.ndarray, list, tuple)):
        array = as_array(value)
        numeric = array.dtype.kind in "biuf"
        return f"{array.size} values #{digest(array if numeric else json.dumps(array.tolist()))}"
    if value is None or isinstance(value, (int, float, str, np.generic)):
        return str(value.item() if isinstance(value, np.generic) else value)
    raise TypeError(
        f"arguments[{name!r}] is {shown(value)}, which has no fingerprint. "
        "Pass a number, text, an array, a ClassIndex, a plan or a list of plans."
    )


def fingerprint_of(parts: Mapping[str, str]) -> str:
    return digest(json.dumps(parts, sort_keys=True))
