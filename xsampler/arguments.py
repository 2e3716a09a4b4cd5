"""Checks at the public edge. Each error names the argument, the value and the way out.

Each limit is checked before anything is allocated.
"""

from __future__ import annotations

import abc
import numbers
import operator
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

MAX_SAMPLES = 2**62  # in a dataset given as a count, and in one epoch
MAX_LISTED_SAMPLES = 2**31 - 1  # where every sample has a label, weight or length; their indices are held as int32
MAX_CLASSES = 2**26
MAX_BATCH_SIZE = 2**24
MAX_WORLD_SIZE = 2**20
MAX_ECHO = 2**20
MAX_EPOCH = 2**62
MAX_CHECKED_SAMPLES = 10**8  # that a check reads in one epoch
MAX_STAGES = 10**4  # in a ramp of batches_per_update
MAX_SEED = 2**64 - 1
MAX_TORCH_SHUFFLED = (2**32 - 1) // 20 - 1  # Above this, torch shuffles in another way.
MAX_PACKED_TOKENS = 2**31 - 1  # in all rows of one batch
MAX_NESTING = 32  # plans inside each other
MAX_PLANS = 4096  # inside one plan, at all depths
MAX_SCALES = 4096
MAX_BANNED = 10**6
MAX_PAST_BYTES = 2**20  # that a state keeps for `explain`; the oldest changes are forgotten
MAX_ADAPTATIONS = 256  # of one source in one epoch


# NumPy pads each string to the longest, at 4 bytes a character. So one name of 12,000 characters among 200,000 short
# ones would take 9 GiB. Such text is held as `str` objects instead.
_SMALL = 1 << 22  # Up to this many characters, padding does no harm.
_MOST_PADDING = 16  # Above that, the padded text may be this many times as long as the text itself.
_MOST_DIMENSIONS = 8  # No argument has nearly so many.


def text_array(texts: Sequence[str]) -> np.ndarray:
    """NumPy's usual array of text, or an array of objects if the usual one would be mostly padding."""
    exact = not any(text.endswith("\0") for text in texts)  # NumPy takes a final NUL for padding.
    return np.array(texts, dtype=str if exact and _pads_little(texts) else object)


def holds_text(value: Any) -> bool:
    """Whether a list or tuple has text in it, or in the lists inside it."""
    level = value if isinstance(value, (list, tuple)) else ()
    for _ in range(_MOST_DIMENSIONS):
        kinds = set(map(type, level))
        if any(issubclass(kind, (str, bytes)) for kind in kinds):
            return True
        if not any(issubclass(kind, (list, tuple)) for kind in kinds):
            break
        level = [inner for entry in level if isinstance(entry, (list, tuple)) for inner in entry]
    return False


def as_array(value: Any) -> np.ndarray:
    """The values of `np.asarray(value)`, but as objects if they are text that would be mostly padding."""
    if not holds_text(value):
        return np.asarray(value)
    cells = np.array(value, dtype=object)
    if not all(isinstance(cell, (str, int, float, np.number, np.bool_)) for cell in cells.flat):
        return cells
    texts = [(cell if isinstance(cell, str) else str(cell)).rstrip("\0") for cell in cells.flat]
    return np.asarray(value) if _pads_little(texts) else np.array(texts, dtype=object).reshape(cells.shape)


def _pads_little(texts: Sequence[str]) -> bool:
    return len(texts) * max(map(len, texts), default=0) <= max(_SMALL, _MOST_PADDING * sum(map(len, texts)))


class HasBatches(abc.ABC):  # noqa: B024 (classes are registered with it)
    """Something whose length counts batches, and so must never be taken for a dataset's size."""


def shown(value: object) -> str:
    """A short form of a user's value for a message, with control characters escaped."""
    plain = value.item() if isinstance(value, np.generic) else value
    return repr(plain[:80]) if isinstance(plain, str) else reprlib.repr(plain)


def printable(text: str) -> str:
    """A user's text with the characters escaped that a terminal would obey or hide."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def integer(name: str, value: Any, low: int, high: int) -> int:
    """An argument as an `int` from `low` to `high`. Anything else raises an error that gives its name."""
    try:
        if isinstance(value, (bool, np.bool_)):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {shown(value)}. Pass an int of {low} or more.") from None
    if number < low:
        raise ValueError(f"{name} must be at least {low}, got {number}. Pass a value from {low} to {high:,}.")
    if number > high:
        raise ValueError(f"{name}={number} is past the limit of {high:,}. Pass a value from {low} to {high:,}.")
    return number


def real(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {shown(value)}. Pass one from {low} to {high}.")
    number: Any = value
    if not low <= number <= high:  # NaN fails this too, and a huge integer does not overflow.
        raise ValueError(f"{name} must be from {low} to {high}, got {shown(value)}. Pass a number in that range.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """The argument of this name, which must be True or False."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, got {shown(value)}.")
    return bool(value)


def choice(name: str, value: Any, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name}={shown(value)} is not known. Pass one of {', '.join(map(repr, options))}.")
    return value


def checked_batch_size(value: Any, name: str = "batch_size") -> int:
    return integer(name, value, 1, MAX_BATCH_SIZE)


def batch_sizes_by(noun: str, keys: Sequence[Any], sizes: Mapping[Any, Any]) -> np.ndarray:
    """The size for each of these keys, from a `batch_size` that is a dict."""
    missing = [key for key in keys if key not in sizes]
    if missing:
        raise ValueError(f"batch_size has no entry for the {noun}s {shown(missing)}. Give each {noun} a batch size.")
    return np.array([checked_batch_size(sizes[key], f"batch_size[{shown(key)}]") for key in keys], np.int64)


def checked_seed(value: Any) -> int:
    return integer("seed", value, 0, MAX_SEED)


def checked_align(value: Any) -> int:
    return integer("align", value, 1, MAX_WORLD_SIZE)


def check_fits(lengths: np.ndarray, max_tokens: float, other_way: str = "") -> None:
    worst = int(np.argmax(lengths))
    if lengths[worst] > max_tokens:
        raise ValueError(
            f"Sample {worst} has length {lengths[worst]}, more than max_tokens={max_tokens}. "
            f"Raise max_tokens, truncate the sample, or leave it out with Remapped.{other_way}"
        )


def checked_epoch(value: Any) -> int:
    return integer("epoch", value, 0, MAX_EPOCH)


def count_of(name: str, value: Any) -> int:
    """A number of samples, given as a count or as anything with a length."""
    if isinstance(value, (str, bytes)):
        raise TypeError(f"{name} must be a count or a dataset, got the text {shown(value)}. Pass len(dataset).")
    if _counts_batches(value):
        raise TypeError(
            f"{name} must be a count or a dataset, got a {type(value).__name__}, whose length counts batches and not "
            "samples. Pass the dataset itself, or its length."
        )
    if any(kind.__name__ == "IterableDataset" for kind in type(value).__mro__):  # torch's, or that of `datasets`
        raise TypeError(
            f"{name} is an IterableDataset, which takes no indices, so no sampler can choose its samples. Use a "
            "dataset with __getitem__ and __len__. If it is too large to shuffle, see BlockShuffled."
        )
    is_number = getattr(value, "ndim", None) == 0 and hasattr(value, "__index__")  # a 0-d array or tensor
    if hasattr(value, "__len__") and not is_number:
        value = len(value)
        if not value:
            raise ValueError(f"{name} is empty. Pass a dataset with at least one sample.")
    return integer(name, value, 1, MAX_SAMPLES)


def _counts_batches(value: Any) -> bool:
    if isinstance(value, (int, np.integer)):
        return False
    batching = ("DataLoader", "BatchSampler", "BatchDataset", "PaddedBatchDataset")
    frameworks = (kind for kind in type(value).__mro__ if kind.__module__.startswith(("torch.", "mindspore.")))
    return isinstance(value, HasBatches) or any(kind.__name__ in batching for kind in frameworks)


def check_listed_size(name: str, size: int) -> None:
    if size > MAX_LISTED_SAMPLES:
        raise ValueError(
            f"{name} has {size:,} entries, past the limit of {MAX_LISTED_SAMPLES:,}. "
            "Shuffled and Mixture take larger datasets, as counts."
        )


def unwrapped(value: Any) -> Any:
    """A NumPy array for a tensor of either framework or a pandas object; anything else as it is."""
    if hasattr(value, "asnumpy"):
        return value.asnumpy()
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        tensor = value.detach().cpu()
        return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    return np.asanyarray(value) if hasattr(value, "__array__") else value


def _whole_column(column: Any) -> Any:
    """Hugging Face reads a column row by row, unless it is sliced. Plain numbers come fastest straight from Arrow."""
    table, kind = column.source, getattr(column.features, "dtype", "")
    if getattr(table, "format", {}).get("type", "nested") is None and kind.startswith(("int", "uint", "float")):
        return np.asarray(table.with_format("arrow")[:][column.column_name])
    return column[:]


def listed(name: str, value: Any) -> Any:
    """A non-empty array or sequence within the size limit. A dataset is never read to get one."""
    if type(value).__name__ == "Column" and type(value).__module__.startswith("datasets."):
        value = _whole_column(value)
    value = list(value) if isinstance(value, Iterator) else unwrapped(value)
    is_array = isinstance(value, np.ndarray) and value.ndim > 0
    if not is_array and (not isinstance(value, Sequence) or isinstance(value, (str, bytes))):
        raise TypeError(f"{name} must be a list, an array or a tensor, got {shown(value)}. Give each entry one value.")
    if not len(value):
        raise ValueError(f"{name} is empty. Pass at least one value.")
    check_listed_size(name, len(value))
    return value


def amounts(name: str, value: Any) -> np.ndarray:
    """A flat array of finite numbers, none negative. It may share memory with the argument."""
    value = listed(name, value)
    try:
        if holds_text(value):  # NumPy would first pad all of it to the longest.
            raise TypeError
        array = np.ma.filled(value.astype(np.float64), np.nan) if np.ma.is_masked(value) else np.asarray(value)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for a float. Scale them all down.") from None
    except (TypeError, ValueError):
        array = np.array([""])
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a flat list of numbers, got {shown(value)}. Give each entry one number.")
    plain = array.dtype.kind != "f" and array.min() >= 0
    bad = [] if plain else np.flatnonzero(~np.isfinite(array) | (array < 0))[:1].tolist()
    if len(bad):
        raise ValueError(
            f"{name}[{bad[0]}] is {array[bad[0]]}, but {name} cannot be negative, NaN or infinite. "
            "Pass finite numbers of 0 or more."
        )
    return array


def whole_amounts(name: str, value: Any) -> np.ndarray:
    """A fresh, flat `int64` array with nothing negative."""
    return _whole(name, value).astype(np.int64)


def narrow_amounts(name: str, value: Any) -> np.ndarray:
    """Like `whole_amounts`, but in the narrowest little-endian type that holds them."""
    array = _whole(name, value)
    return array.astype(np.min_scalar_type(int(array.max())).newbyteorder("<"), order="C")


def _whole(name: str, value: Any) -> np.ndarray:
    array = amounts(name, value)
    if array.dtype.kind == "b":
        raise TypeError(f"{name} must be integers, got booleans. For a mask, pass np.flatnonzero(mask).")
    if array.dtype.kind == "f" or float(array.max()) > MAX_SAMPLES:
        for bad in np.flatnonzero((array != np.floor(array)) | (array.astype(np.float64) > MAX_SAMPLES))[:1]:
            raise ValueError(f"{name}[{bad}] is {array[bad]}. Pass whole numbers from 0 to {MAX_SAMPLES:,}.")
    return array
