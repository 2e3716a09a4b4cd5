from __future__ import annotations

import io
import os
import re
import warnings
from collections import Counter
from decimal import Decimal
from unicodedata import normalize

import numpy as np

from ..inputs.arguments import check_listed_size, integer, shown
from ..inputs.labels import flat_labels
from ..system.storage import FilePath
from .label_column import label_cells
from .table import is_number, rows_of
from .text import UNDECODED, decoded

MAX_FILE_BYTES = 2**33
_THOUSANDS = re.compile("[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_SEVERAL = re.compile("[0-9]+([ ,;|]+[0-9]+)+")
_MISSING = {"", "nan", "<na>", "#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
_MISSING_AMONG_NUMBERS = {"na", "n/a", "none", "null", "\\n", "?", "-"}


def read_labels(path: FilePath, *, column: int | str | None = None, encoding: str | None = None) -> np.ndarray:
    """One label for each sample, from CSV, TSV, a `path label` list, one label a line, or `.npy`.

    Row `i` is sample `i`. Labels are numbers if all of them are, and text otherwise. The encoding, the delimiter, the
    header and the column are found; where the file leaves one in doubt, the error says what to pass. `column` is a
    name in the header, in any case, or a number from 0.
    """
    if column is not None and not isinstance(column, str):
        column = integer("column", column, -(2**31), 2**31)
    path = os.path.expanduser(path)
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise ValueError(f"it is past the limit of {MAX_FILE_BYTES:,} bytes. Load it yourself, and pass the array.")
        with open(path, "rb") as file:
            data = file.read()
        if data.startswith(b"\x93NUMPY"):
            return _from_npy(data, column)
        text = decoded(data, encoding)
        if re.match(r'\s*(\[\s*([\[{"\]]|-?[0-9]+\s*,)|\{\s*")', text):
            raise ValueError("it is JSON. Load it with json.load, and pass the list of labels.")
        return _values(label_cells(rows_of(text), column))
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read labels from {path!r}: {error}") from None


def _from_npy(data: bytes, column: int | str | None) -> np.ndarray:
    try:
        array: np.ndarray = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception:  # Damage to the header surfaces as errors of the tokenizer, of memory and of NumPy.
        raise ValueError("it is damaged, or holds pickled objects. Save an array of numbers or strings.") from None
    if column is not None and (array.ndim, column) != (1, 0):
        try:
            array = array[column] if isinstance(column, str) else array[:, column]
        except (IndexError, ValueError):
            raise ValueError(f"its array of shape {array.shape} has no column={column!r}. Leave column out.") from None
    if array.dtype.kind == "f" and array.ndim == 1 and np.isfinite(array).all() and (array % 1).any():
        return array
    values = flat_labels(array).values
    return values.astype(str) if values.dtype.kind == "O" else values


def _values(cells: list[tuple[int, str]]) -> np.ndarray:
    check_listed_size("it", len(cells))
    counts = Counter(text for _, text in cells)
    distinct = set(counts)
    words = {text for text in distinct if not is_number(text)}
    missing = {text for text in words if text.casefold() in _MISSING}
    if words != distinct and all(text.casefold() in _MISSING_AMONG_NUMBERS for text in words - missing):
        missing = words
    undecoded = set(filter(UNDECODED.search, words))
    typos = words if 3 * len(words) < len(cells) and all(counts[text] == 1 for text in words) else set()
    several = words if all(map(_SEVERAL.fullmatch, words)) else set()
    for row, (line, text) in enumerate(cells if missing or undecoded or typos or several else ()):
        if text in several:
            raise ValueError(
                f"line {line} has several labels, {shown(text)}. Split them yourself, and pass lists to RepeatFactor."
            )
        if text in missing:
            raise ValueError(f"row {row}, on line {line}, has no label (it is {shown(text)}). Give it one.")
        if text in undecoded:
            raise ValueError(f"line {line} is not UTF-8. Pass encoding=, such as 'gb18030', 'big5' or 'cp1252'.")
        if text in typos:
            raise ValueError(
                f"line {line} has the label {shown(text)} among numbers. "
                "Mend it, or load the file yourself if it is a class."
            )
    _warn_of_spellings(words)
    numbers = None if words else _numbers(distinct)
    return np.array([numbers[text] if numbers else text for _, text in cells])


def _warn_of_spellings(words: set[str]) -> None:
    """They are kept apart, since they may be meant. Single letters surely are, as in handwriting."""
    first_of: dict[str, str] = {}
    for word in sorted(word for word in words if len(word) > 1):
        first = first_of.setdefault(normalize("NFKC", word).casefold().rstrip(".。"), word)
        if first != word:
            warnings.warn(
                f"The labels {shown(first)} and {shown(word)} are read as two classes. If they are one, mend one.",
                stacklevel=4,
            )
            return


def _numbers(texts: set[str]) -> dict[str, np.int64] | dict[str, float] | None:
    """None if they must stay text: past 64 bits, or with spellings like "01" and "1" that may be different classes."""
    marked = sorted(text for text in texts if "," in text or "." in text)
    if marked and all(map(_THOUSANDS.fullmatch, marked)) and (len(marked) < len(texts) or "," in marked[0]):
        raise ValueError(f"the mark in {shown(marked[0])} could be for thousands or decimals. Save plain numbers.")
    exact = {text: Decimal(text.replace(",", ".")) for text in texts}
    if any(value.adjusted() > 18 or abs(value) >= 2**63 for value in exact.values()):
        return None
    if len(set(exact.values())) < len({re.sub("[.,]0*$", "", normalize("NFKC", text)) for text in texts}):
        return None
    if all(value == int(value) for value in exact.values()):
        return {text: np.int64(int(value)) for text, value in exact.items()}
    return {text: float(value) for text, value in exact.items()}
