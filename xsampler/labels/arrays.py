"""Labels in the forms people hold them, turned into one flat array."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from ..arguments import check_listed_size, listed, shown, unwrapped

_SEVERAL = (
    "For one-hot rows, pass labels.argmax(1). If samples have several labels, use RepeatFactor(label_sets, batch_size)."
)


class WithLabelsInside:
    """A wrapper whose samples have the labels of its `dataset`."""

    dataset: Any


class WithLabelsInParts:
    """A dataset that is its `datasets` laid end to end."""

    datasets: list[Any]


class Labels(NamedTuple):
    values: np.ndarray  # integers, booleans, or `str` objects
    names: list[str] | None  # the dataset's `classes`, which integer labels index


def flat_labels(source: Any) -> Labels:
    """The label of each sample, from an array-like or a dataset. No sample is ever loaded."""
    if isinstance(source, WithLabelsInside):
        return flat_labels(source.dataset)
    if hasattr(source, "__array__") or isinstance(source, (list, tuple)):
        return Labels(_checked(source), None)
    # Only torch's own wrappers are looked into: a subclass that forwards `targets` would give the parent's labels.
    kinds = _torch_kinds(source)
    if "Subset" in kinds:
        whole = flat_labels(source.dataset)
        return Labels(_checked(whole.values[np.asarray(unwrapped(source.indices), dtype=np.int64)]), whole.names)
    if "ConcatDataset" in kinds or isinstance(source, WithLabelsInParts):
        return _concatenated([flat_labels(part) for part in source.datasets if len(part)])
    for attribute in ("targets", "labels"):
        if getattr(source, attribute, None) is not None:
            return _of_dataset(source, attribute)
    try:
        return Labels(_checked(listed("labels", source)), None)
    except TypeError as error:
        raise TypeError(
            f"{error} A dataset needs `targets` or `labels`, because xsampler never loads a sample to learn its "
            "label. For a file, pass read_labels(path)."
        ) from None


def _torch_kinds(source: Any) -> set[str]:
    return {kind.__name__ for kind in type(source).__mro__ if kind.__module__.startswith("torch.")}


def torch_parts(source: Any) -> list[Any]:
    """The datasets inside torch's `Subset` or `ConcatDataset`. Any other dataset has none."""
    kinds = _torch_kinds(source)
    return [source.dataset] if "Subset" in kinds else list(source.datasets) if "ConcatDataset" in kinds else []


def _of_dataset(dataset: Any, attribute: str) -> Labels:
    values = _checked(getattr(dataset, attribute))
    if hasattr(dataset, "__len__") and len(dataset) != len(values):
        raise ValueError(
            f"The dataset has {len(dataset)} samples but {len(values)} {attribute}. Pass a list with one label for "
            "each sample instead."
        )
    names = unwrapped(getattr(dataset, "classes", None))
    if not isinstance(names, (list, tuple, np.ndarray)) or not all(isinstance(name, str) for name in names):
        return Labels(values, None)
    return Labels(values, [str(name) for name in names])


def _concatenated(parts: list[Labels]) -> Labels:
    check_listed_size("labels", sum(len(part.values) for part in parts))
    names = parts[0].names if parts and all(part.names == parts[0].names for part in parts) else None
    return Labels(_checked(np.concatenate([part.values for part in parts]) if parts else []), names)


def _checked(source: Any) -> np.ndarray:
    source = listed("labels", source)
    if not isinstance(source, np.ndarray):
        return _of_items(list(source))
    if source.ndim == 2 and source.shape[1] == 1:
        source = source[:, 0]
    if source.ndim != 1:
        raise ValueError(f"labels has shape {source.shape}, but each sample needs one label. {_SEVERAL}")
    if np.ma.is_masked(source):
        raise _missing(int(np.argmax(np.ma.getmaskarray(source))), "masked")
    array = np.asarray(source)
    if array.dtype.kind in "biu":
        return array
    return _whole(array) if array.dtype.kind == "f" else _of_items(array.tolist())


def _whole(array: np.ndarray) -> np.ndarray:
    bad = np.flatnonzero((array != np.floor(array)) | (np.abs(array.astype(np.float64)) > 2.0**53))
    if len(bad) and np.isnan(array[bad[0]]):
        raise _missing(bad[0], array[bad[0]])
    if len(bad):
        raise ValueError(
            f"The label of row {bad[0]} is {array[bad[0]]}, which is not a class. Pass whole numbers or names. If "
            "the target is continuous, put it into bins first, or use Weighted."
        )
    return array.astype(np.int64)


def _of_items(items: list[Any]) -> np.ndarray:
    kinds = set(map(type, items))
    if not (kinds <= {int, bool} or kinds == {str}):
        items = [_scalar(row, item) for row, item in enumerate(items)]
        kinds = set(map(type, items))
    if kinds == {str}:
        if "" in items:
            raise _missing(items.index(""), "")
        return np.array(items, dtype=object)
    if str in kinds:
        row = next(row for row, item in enumerate(items) if isinstance(item, str) != isinstance(items[0], str))
        raise TypeError(
            f"labels mixes text and numbers: row 0 is {shown(items[0])} and row {row} is {shown(items[row])}. "
            "Convert them all to one type."
        )
    if float in kinds:
        return _whole(np.array(items, dtype=np.float64))
    try:
        return np.array(items, dtype=bool if kinds == {bool} else np.int64)
    except OverflowError:
        raise ValueError(
            f"labels holds {max(items, key=abs)}, which does not fit in 64 bits. Pass the labels as text."
        ) from None


def _scalar(row: int, item: Any) -> int | float | str:
    item = unwrapped(item)
    if isinstance(item, np.ndarray):
        item = item.tolist()
    if isinstance(item, (list, tuple, set, frozenset)):
        if len(item) != 1:
            raise ValueError(f"Row {row} of labels is {shown(item)}, but each sample needs one label. {_SEVERAL}")
        return _scalar(row, next(iter(item)))
    if item is None or type(item).__name__ in ("NAType", "NaTType") or item != item:
        raise _missing(row, item)
    if isinstance(item, bytes):
        return item.decode("utf-8", "backslashreplace")
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, numbers.Integral):
        return item if isinstance(item, bool) else int(item)
    if isinstance(item, numbers.Real):
        return float(item)
    raise TypeError(f"The label of row {row} is {shown(item)}. Pass integers, booleans or text.")


def _missing(row: int, value: object) -> ValueError:
    return ValueError(
        f"labels has no label in row {row} (it is {shown(value)}). "
        "Give that sample a class, or leave it out with Remapped."
    )
