"""What a trace keeps of one column of a batch, and how two such columns differ."""

from __future__ import annotations

import base64
import functools
import json
import math
import zlib
from typing import Any, Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from ..algorithms.hashing import digest, hashes, narrow_digest
from ..algorithms.sketch import PROBES, Sketch, sketch_of, weights
from ..arguments import as_array, shown, unwrapped
from ..datasets.values import array_digest
from ..ragged import arange

_LIKELY_ROUNDING = 1e-5
_HUGE = 1e30  # Such a value marks a mask, and would swallow all others in a sum.
# Traces store what these decide, so they must never change.
_LARGE = 1 << 16  # the values in a column
_GRID = 1 << 13  # the values in a large column's grid, unless it has very many samples
_ROW = 1021  # It is prime, so that a pattern in the images meets other weights in each row.
_ROWS_AT_ONCE = 256  # They stay in the processor's cache.
_MARK_WEIGHTS = (hashes(0, arange(128)) >> np.uint64(11)) / 2.0**53 + 0.5
# They add up to their norm. So a difference counts the same whether it is smooth or rough.
_WEIGHTS = (weights("row", _ROW)[0] - weights("row", _ROW)[0].mean() + _ROW**-0.5).astype(np.float32)


class Column(NamedTuple):
    """The stored form. Its fields are JSON values."""

    shape: list[int]
    type: str
    digest: str  # of the values, whatever their type and shape
    not_finite: str  # a digest of NaN, infinite and huge values and their places; "" if there are none
    sketch: str  # its numbers as float64, in base 64; "" for text
    brief: Sequence[str] = ()  # For a large column: quicker forms of the last three, which may then be "".


def column_of(name: str, values: Any) -> Column:
    array = _array_of(name, values)
    return _in_full(array)._replace(brief=_brief(array))


def brief_column_of(array: np.ndarray) -> Column:
    """It reads a large column only once, so that watching does not slow a job down."""
    brief = _brief(array)
    return Column(list(array.shape), array.dtype.name, "", "", "", brief) if brief else _in_full(array)


def in_one_form(one: Column, two: Column) -> tuple[Column, Column]:
    """Both in full, or else both in brief. The digest is "" in one that has only the other form."""
    if one.digest and two.digest:
        return one._replace(brief=()), two._replace(brief=())
    first, second = (Column._make([own.shape, own.type, *(own.brief or [""] * 3), own.brief]) for own in (one, two))
    return first, second


@np.errstate(all="ignore")
def _brief(array: np.ndarray) -> list[str]:
    """A checksum, a digest of the odd values, and a sketch. Its probes cover all values, and the rest is of a grid."""
    if array.size <= _LARGE or array.dtype.kind in "OU":
        return []
    flat = array.reshape(-1)
    sums, checksums = [], []
    for rows in _pieces(flat):
        sums.append(rows @ _WEIGHTS)
        checksums.append(np.ascontiguousarray(_narrowest(rows)).reshape(-1).view("<i8").reshape(-1, _ROW).sum(axis=0))
    sketch, not_finite = sketch_of(_without_odd(flat.take(_grid(array.shape)))[0]), ""
    if not np.abs(np.concatenate(sums)).max() <= min(1000 * sketch.size, _HUGE / 10):  # A value swallowed the others.
        flat, not_finite = _without_odd(flat)
        sums = [rows @ _WEIGHTS.astype(np.float64) for rows in _pieces(flat)]
    centred = np.concatenate(sums).reshape(-1)[: -(-flat.size // _ROW)].astype(np.float64)
    centred[:-1] -= sketch.mean * _WEIGHTS.sum(dtype=np.float64)
    centred[-1] -= sketch.mean * _WEIGHTS[: flat.size % _ROW or _ROW].sum(dtype=np.float64)
    probes = np.einsum("i,ji->j", centred, weights("rows", len(centred))) / math.sqrt(flat.size)
    sketch = sketch._replace(probes=probes, size=sketch.size or float(np.abs(probes).mean()))  # The grid may be all 0.
    return [narrow_digest(np.concatenate(checksums)), not_finite, _stored(np.hstack(sketch))]


def _pieces(flat: np.ndarray) -> Iterator[np.ndarray]:
    """Filled up with zeros. Each row is a matrix of its own, so its product is too small for BLAS to start threads."""
    for start in range(0, flat.size, _ROW * _ROWS_AT_ONCE):
        part = flat[start : start + _ROW * _ROWS_AT_ONCE]
        missing = -len(part) % (8 * _ROW)
        yield (np.concatenate([part, np.zeros(missing, part.dtype)]) if missing else part).reshape(-1, 1, _ROW)


def _stored(numbers: np.ndarray, kind: str = "<f8") -> str:
    return base64.b64encode(numbers.astype(kind).tobytes()).decode()


def _narrowest(array: np.ndarray) -> np.ndarray:
    """Equal values get equal bytes, whatever the width of their type."""
    if array.dtype.kind == "f":
        single = array.astype("<f4", copy=False)
        return single if array.itemsize <= 4 or np.array_equal(single, array, equal_nan=True) else array.astype("<f8")
    if array.dtype.kind == "b" or array.dtype == np.uint8:
        return array
    low, high = int(array.min()), int(array.max())
    return array.astype("u1" if low >= 0 and high < 256 else "<i4" if max(-low, high) < 2**31 else "<i8")


@functools.lru_cache(maxsize=8)
def _grid(shape: tuple[int, ...]) -> np.ndarray:
    """Evenly spaced places in every sample. They are symmetric, so the grid of a flipped image is the flipped grid."""
    first, most = int(len(shape) > 1), _GRID
    while most > 4 and shape[0] ** first * np.minimum(shape[first:], most).prod() > _GRID:
        most //= 2
    places = []
    for axis, length in enumerate(shape):
        half = np.arange(1, most, 2) * length // (2 * most)
        places.append(arange(length) if axis < first or length <= most else np.hstack([half, length - 1 - half[::-1]]))
    return np.asarray(np.ravel_multi_index(np.ix_(*places), shape))


def marks_of(arrays: Iterable[np.ndarray], size: int) -> str:
    """One float32 for each sample, in base 64: a weighted mean of some of its values. It finds it in other steps."""
    marks = np.zeros(size)
    for array in (array for array in arrays if array.shape[:1] == (size,) and array.size):
        if array.dtype.kind == "U":
            marks += [zlib.crc32(json.dumps(row).encode()) / 2**32 for row in array.tolist()]
            continue
        rows = array.reshape(size, -1)
        rows = rows[:, :: rows.shape[1] // 64 | 1].astype(np.float64)
        marks += (np.where(np.abs(rows) < _HUGE, rows, 0) * _MARK_WEIGHTS[: rows.shape[1]]).mean(axis=1)
    return _stored(marks, "<f4")


def marks_from(stored: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(stored), dtype="<f4")


def _in_full(array: np.ndarray) -> Column:
    if array.dtype.kind in "OU":
        return Column(list(array.shape), "text", digest(json.dumps(array.tolist())), "", "")
    finite, not_finite = _without_odd(array)
    stored = _stored(np.hstack(sketch_of(finite))) if array.size else ""
    return Column(list(array.shape), array.dtype.name, array_digest(array), not_finite, stored)


def _without_odd(array: np.ndarray) -> tuple[np.ndarray, str]:
    """The array with 0 for each NaN, infinite or huge value. And a digest of those, or "" if there are none."""
    odd = ~(np.abs(array) < _HUGE) if array.dtype.kind == "f" and array.itemsize > 2 else ~np.isfinite(array)
    if not odd.any():
        return array, ""
    return np.where(odd, 0, array), digest(np.flatnonzero(odd), np.nan_to_num(array[odd].astype(np.float64)))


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
    if not isinstance(entry, list) or list(map(type, entry[:5])) != [list, str, str, str, str]:
        return False
    if entry[5:] and (list(map(type, entry[5:])) != [list] or not is_column([*entry[:2], *entry[5][:4]])):
        return False
    column = Column(*entry)
    if column.brief and not column.digest:
        return True
    count = 0 if column.type == "text" or 0 in column.shape else 3 + PROBES + len(column.shape)
    return holds_bytes(column.sketch, 8 * count)


def holds_bytes(stored: str, count: int) -> bool:
    try:
        return len(base64.b64decode(stored, validate=True)) == count
    except ValueError:
        return False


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
    if not one.digest or not two.digest:
        return "is too large to compare between a watched run and an older trace. Record that run again"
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
        return "holds other values, which differ only in their last digits or in a few places"
    text = f"differs by about {gap:.1g} of its values' size"
    if one.type != two.type:
        text += f", as {one.type} and {two.type}"
    if rounds and gap <= _LIKELY_ROUNDING:
        return f"{text}, which may be rounding (a tolerance of {_LIKELY_ROUNDING:g} accepts it)"
    pattern = _pattern(one, two)
    return f"{text}, and the second run has {pattern}" if pattern else text


def same_samples(one: Column, two: Column, tolerance: float) -> bool:
    """Whether a column shows that two batches hold the same samples, although it or others may differ."""
    one, two = in_one_form(one, two)
    if not one.digest or not two.digest or sorted(one.shape) != sorted(two.shape):
        return False
    if one.shape != two.shape or "text" in (one.type, two.type) or 0 in one.shape:
        return one.shape != two.shape or one.digest == two.digest
    if not _sketch(one).spread:  # Such a column, as a mask of ones, is the same for any samples.
        return False
    return gap_between(one, two) <= max(tolerance, _LIKELY_ROUNDING) or bool(_pattern(one, two))


def _pattern(first: Column, second: Column) -> str | None:
    """A simple change that turns the first into the second, if one leaves a thousandth of the gap at most."""
    one, two, slack = _sketch(first), _sketch(second), gap_between(first, second) / 1000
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
        if axes or not first.brief:  # Otherwise the difference lies between the places of the grid.
            return "the same mean and spread, as if the values were in another order" + (axes and f" along axis {axes}")
    return None
