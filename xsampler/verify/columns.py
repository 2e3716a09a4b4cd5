"""What a trace keeps of one column of a batch, and how two such columns differ."""

from __future__ import annotations

import base64
import json
import math
from typing import Any, NamedTuple

import numpy as np

from ..algorithms.hashing import digest
from ..algorithms.sketch import PROBES, Sketch, sketch_of
from ..arguments import as_array, shown, unwrapped
from ..datasets.values import array_digest

_LIKELY_ROUNDING = 1e-5
_HUGE = 1e30  # Such a value marks a mask, and would swallow all others in a sum.


class Column(NamedTuple):
    """The stored form. Its fields are JSON values."""

    shape: list[int]
    type: str
    digest: str  # of the values, whatever their type and shape
    not_finite: str  # a digest of NaN, infinite and huge values and their places; "" if there are none
    sketch: str  # its numbers as float64, in base 64; "" for text


def column_of(name: str, values: Any) -> Column:
    array = _array_of(name, values)
    if array.dtype.kind in "OU":
        return Column(list(array.shape), "text", digest(json.dumps(array.tolist())), "", "")
    finite, not_finite, numbers = array, "", np.zeros(0)
    odd = ~(np.abs(array) < _HUGE) if array.dtype.kind == "f" and array.itemsize > 2 else ~np.isfinite(array)
    if odd.any():
        finite = np.where(odd, 0, array)
        not_finite = digest(np.flatnonzero(odd), np.nan_to_num(array[odd].astype(np.float64)))
    if array.size:
        numbers = np.hstack(sketch_of(finite))
    stored = base64.b64encode(numbers.astype("<f8").tobytes()).decode()
    return Column(list(array.shape), array.dtype.name, array_digest(array), not_finite, stored)


def _array_of(name: str, values: Any) -> np.ndarray:
    parts = [unwrapped(value) for value in values] if isinstance(values, (list, tuple)) else None
    ragged = parts is not None and len({as_array(part).shape for part in parts}) > 1
    array = as_array(None if ragged else unwrapped(values) if parts is None else parts)
    if array.dtype.kind in "biufU" or (array.dtype.kind == "O" and all(isinstance(cell, str) for cell in array.flat)):
        return array
    raise TypeError(
        f"{name} must be one array or tensor, got {shown(values)}. Pass one column, such as the labels, or a dict with "
        'an array for each column: {"image": x, "label": y}.'
    )


def is_column(entry: Any) -> bool:
    if not isinstance(entry, list) or list(map(type, entry)) != [list, str, str, str, str]:
        return False
    column = Column(*entry)
    try:
        stored = len(base64.b64decode(column.sketch, validate=True))
    except ValueError:
        return False
    return stored == (0 if column.type == "text" or 0 in column.shape else 8 * (3 + PROBES + len(column.shape)))


def _kind(column: Column) -> str:
    """PyTorch's labels are int64 and MindSpore's int32, so the width of a type is no difference."""
    return column.type.lstrip("u").rstrip("0123456789")


def _sketch(column: Column) -> Sketch:
    numbers = np.frombuffer(base64.b64decode(column.sketch), dtype="<f8")
    return Sketch(
        float(numbers[0]), float(numbers[1]), float(numbers[2]), numbers[3 : 3 + PROBES], numbers[3 + PROBES :]
    )


def gap_between(one: Column, two: Column) -> float:
    """The root mean square of the differences of two numeric columns, over that of the values. It is an estimate."""
    return 0.0 if one.digest == two.digest else _gap(_sketch(one), _sketch(two))


def _gap(one: Sketch, two: Sketch, factor: float = 1.0, offset: float = 0.0) -> float:
    """The gap that is left if the second is the first times a factor, plus an offset."""
    apart = float(np.linalg.norm(two.probes - factor * one.probes)) / math.sqrt(PROBES)
    size = max(one.size, two.size)
    return math.hypot(apart, two.mean - factor * one.mean - offset) / size if size else 0.0


def how_they_differ(one: Column, two: Column, tolerance: float) -> str | None:
    """The rest of a sentence that begins with the column's name, or None if they agree."""
    if one.shape != two.shape:
        return f"has the shape {tuple(one.shape)} in the first run and {tuple(two.shape)} in the second"
    if _kind(one) != _kind(two):
        return f"has the type {one.type} in the first run and {two.type} in the second"
    if one.digest == two.digest:
        return None
    if one.type == "text":
        return "holds other text"
    if one.not_finite != two.not_finite:
        return "differs in its NaN, infinite or huge values"
    gap, rounds = gap_between(one, two), _kind(one) == "float"
    if rounds and tolerance and gap <= tolerance:
        return None
    if gap < 1e-15:  # Floats cannot show it.
        return "holds other values, which differ only in their last digits"
    text = f"differs by about {gap:.1g} of its values' size"
    if one.type != two.type:
        text += f", as {one.type} and {two.type}"
    if rounds and gap <= _LIKELY_ROUNDING:
        return f"{text}, which may be rounding (a tolerance of {_LIKELY_ROUNDING:g} accepts it)"
    pattern = _pattern(_sketch(one), _sketch(two), gap / 1000)
    return f"{text}, and the second run has {pattern}" if pattern else text


def _pattern(one: Sketch, two: Sketch, slack: float) -> str | None:
    """A simple change that turns the first into the second, if one leaves a gap of at most `slack`."""
    if _gap(one, two, offset=two.mean - one.mean) <= slack:
        return f"the same values plus {two.mean - one.mean:.4g}"
    scale = two.spread / one.spread if one.spread else 1.0
    factor = math.copysign(scale, one.probes @ two.probes)
    if _gap(one, two, factor) <= slack:
        return f"the same values times {factor:.4g}"
    offset = two.mean - factor * one.mean
    if _gap(one, two, factor, offset) <= slack:
        return f"the same values times {factor:.4g}, plus {offset:.4g}"
    if _gap(one, two._replace(probes=one.probes)) <= slack / 100 and abs(scale - 1) <= slack / 100:
        moved = np.abs(two.tilts - one.tilts)
        axes = " and ".join(map(str, np.flatnonzero(moved > max(moved.max(initial=0) / 100, slack * one.spread))))
        return "the same mean and spread, as if the values were in another order" + (axes and f" along axis {axes}")
    return None
