"""Any loader's batch as named arrays. It takes every batch, because watching must not stop a job."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Iterator

import numpy as np

from ..arguments import as_array, unwrapped

_MOST_LEVELS = 6


def arrays_of(batch: Any) -> dict[str, np.ndarray]:
    """The batch's columns, in order. One with no name is called by its place.

    >>> {name: array.tolist() for name, array in arrays_of(([7, 8], {"words": [["a"], ["b", "c"]]})).items()}
    {'0': [7, 8], 'words.sizes': [1, 2], 'words': ['a', 'b', 'c']}
    """
    is_tuple = isinstance(batch, (list, tuple)) and not _are_samples(batch)
    arrays: dict[str, np.ndarray] = {}
    for part in batch if is_tuple else [batch]:
        for path, array in _leaves(part, (), _MOST_LEVELS):
            name = ".".join(path)
            arrays[name if name and name not in arrays else str(len(arrays))] = array
    return arrays or {"0": np.zeros(0)}


def _are_samples(entries: Any) -> bool:
    """Whether a list is one column of plain values, or one dict for each sample."""
    return all(isinstance(entry, (str, bytes, int, float)) for entry in entries) or _share_keys(entries)


def _share_keys(entries: Any) -> bool:
    return all(isinstance(entry, Mapping) and entry.keys() == entries[0].keys() for entry in entries)


def _leaves(value: Any, path: tuple[str, ...], levels: int) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    is_list = isinstance(value, (list, tuple))
    if is_list and value and _share_keys(value):
        value = {key: [entry[key] for entry in value] for key in value[0]}
    array = None if isinstance(value, Mapping) else _plain(value)
    if array is not None:
        yield path, array
    elif levels and isinstance(value, Mapping):
        for key, entry in value.items():
            yield from _leaves(entry, (*path, str(key)), levels - 1)
    elif levels and is_list:  # A ragged column becomes each sample's size, and all values end to end.
        rows = [[leaf.reshape(-1) for _, leaf in _leaves(entry, (), levels - 1)] for entry in value]
        pieces = [piece for row in rows for piece in row if piece.size] or [np.zeros(0)]
        yield (*path, "sizes") if path else (), np.array([sum(map(len, row)) for row in rows])
        yield path, np.concatenate(pieces)
    elif levels and isinstance(value, np.ndarray) and value.dtype.kind == "O":
        yield from _leaves(value.tolist(), path, levels - 1)
    elif levels and _parts_of(value):
        yield from _leaves(_parts_of(value), path, levels - 1)
    else:
        yield path, np.array(type(value).__name__)


def _parts_of(value: Any) -> dict[str, Any]:
    """An object's public attributes, or else its private ones."""
    if "sparse" in str(getattr(value, "layout", "")):
        entries = value.to_sparse().coalesce()
        return {"indices": entries.indices(), "values": entries.values()}
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    parts = {name: getattr(value, name) for name in slots if not name.startswith("__") and hasattr(value, name)}
    parts.update(getattr(value, "__dict__", {}))
    return {name: part for name, part in parts.items() if not name.startswith("_")} or parts


def _plain(value: Any) -> np.ndarray | None:
    """An array of numbers or text, or None if the value is no such array."""
    if isinstance(value, (list, tuple)) and not all(isinstance(entry, (str, int, float)) for entry in value):
        parts: list[Any] = list(map(_plain, value))
        return None if any(part is None or part.shape != parts[0].shape for part in parts) else np.stack(parts)
    is_array = any(hasattr(value, name) for name in ("__array__", "__array_interface__", "asnumpy"))
    try:
        array = (
            as_array(unwrapped(value)) if is_array or isinstance(value, (list, tuple, str, bytes, int, float)) else None
        )
    except (TypeError, RuntimeError):  # A sparse tensor has no array, for example.
        return None
    if array is None or array.dtype.kind in "biufU":
        return array
    if array.dtype.kind == "S":
        return np.char.decode(array, "utf-8", "backslashreplace")
    if array.dtype.kind == "O" and not all(isinstance(cell, str) for cell in array.flat):
        return None
    return array.astype(str)
