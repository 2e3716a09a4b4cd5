"""Turning the cells of one column into numbers, names, or lists of them."""

from __future__ import annotations

import ast
import json
import re
from collections import Counter
from decimal import Decimal
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from ..inputs.arguments import shown
from ..inputs.texts import text_array
from ..system.stack import warn
from .cells import Request, is_number
from .text import UNDECODED

_THOUSANDS = re.compile("[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_NUMERALS = re.compile("[0-9]+([ \\xa0\\u202f,;|]+[0-9]+)+")
_LIST = re.compile(r"\[.*\]|\(.*,.*\)|\{[^:]*\}", re.DOTALL)
_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_ITEM = rf"{_QUOTED}|[^,\s][^,]*"
_MISSING = {"", "nan", "<na>", "#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
_MAYBE_MISSING = {"na", "n/a", "null", "\\n"}
_MISSING_AMONG_NUMBERS = _MAYBE_MISSING | {"none", "?", "-", "infinity", "-infinity"}
_USE_SETS = "If a sample has several labels, use read_label_sets."


class Column(NamedTuple):
    cells: list[tuple[int, str]]  # the line and the text of each
    delimiter: str | None  # None for JSON, which has only one way to write a number


def values_of(column: Column, request: Request) -> np.ndarray:
    """Numbers if every cell is one, and text otherwise."""
    counts = Counter(text for _, text in column.cells)
    words = {text for text in counts if not is_number(text)}
    _check_words(column.cells, counts, words)
    _warn_of_names(sorted(words), request)
    are_whole_lines = column.delimiter == "\n" and not request.delimiter
    if are_whole_lines and sum(" " in word for word in words) > max(100, len(column.cells) // 2):
        warn("Each line is read as one label, but few repeat. If words are columns, pass delimiter=' ' and column=.")
    if not words and (column.delimiter or any("," in text for text in counts)):
        _check_marks(set(counts), column.delimiter, request)
    numbers = None if words else _numbers(set(counts))
    texts = [text for _, text in column.cells]
    return np.array([numbers[text] for text in texts]) if numbers else text_array(texts)


def sets_of(column: Column, request: Request) -> list[list[Any]]:
    """The labels in each cell. They are numbers if all labels in the file are."""
    texts = sorted({text for _, text in column.cells})
    separator = request.separator or _separator(texts)
    parts: dict[str, list[str]] = {}
    for line, text in column.cells:
        if text not in parts:
            parts[text] = _labels_in(line, text, separator)
    flat = Column([(line, part) for line, text in column.cells for part in parts[text]], None)
    labels = iter(values_of(flat, request._replace(separator=separator or "\n")).tolist() if flat.cells else ())
    return [[next(labels) for _ in parts[text]] for _, text in column.cells]


def combination(texts: list[str]) -> str | None:
    """A cell that seems to hold several labels: a list, or parts of which one is also in another cell."""
    owners = Counter(part for text in texts for part in {part.strip() for part in re.split("[|;,]", text)})
    for text in texts:
        parts = [part.strip() for part in re.split("[|;,]", text)]
        is_list = _LIST.fullmatch(text) and (len(parts) > 1 or re.fullmatch(r"""\[([-\d\s.]*|["'].*)\]""", text))
        shares_a_part = len(parts) > 1 and any(owners[part] > 1 for part in parts)
        if is_list or shares_a_part or _NUMERALS.fullmatch(text) or "|" in text.strip("|"):
            return text
    return None


def _separator(texts: list[str]) -> str | None:
    bare = [text for text in texts if not _LIST.fullmatch(text)]
    marks = [mark for mark in "|;," if any(mark in text for text in bare)]
    return marks[0] if len(marks) == 1 and combination(bare) else None


def _labels_in(line: int, text: str, separator: str | None) -> list[str]:
    if _LIST.fullmatch(text):
        # Commas are optional, since NumPy prints a list without them.
        items = re.findall(_ITEM if "," in text else rf"{_QUOTED}|\S+", text[1:-1])
        try:
            if not any(item[0] in "[{" for item in items):
                return [_unescaped(item) if item[0] in "'\"" else item.strip() for item in items]
        except (ValueError, SyntaxError):
            pass
        raise ValueError(f"line {line} has {shown(text)}, which is not a flat list of labels. Mend it.")
    if separator is None and re.fullmatch(r"[\d ]+", text):
        separator = " "
    if separator is None and re.search("[|;, ]", text):
        raise ValueError(
            f"line {line} has {shown(text)}, which could be one label or several. Pass separator= with the mark "
            "between labels. If each cell is one label, pass a mark that no cell holds."
        )
    return [part.strip() for part in text.split(separator) if part.strip()]


def _unescaped(item: str) -> str:
    return str(json.loads(item) if item[0] == '"' else ast.literal_eval(item)).strip()


def _check_words(cells: list[tuple[int, str]], counts: Counter[str], words: set[str]) -> None:
    """Refuse a missing label, a label in an unknown encoding, and a stray word among numbers, as "1O" beside "10"."""
    missing = {text for text in words if text.casefold() in _MISSING}
    if len(words) < len(counts) and all(text.casefold() in _MISSING_AMONG_NUMBERS for text in words - missing):
        missing = words
    undecoded = set(filter(UNDECODED.search, words))
    typos = words if 3 * len(words) < len(cells) and all(counts[text] == 1 for text in words) else set()
    several = words if all(map(_NUMERALS.fullmatch, words)) else set()
    for row, (line, text) in enumerate(cells if missing or undecoded or typos or several else ()):
        if text in several:
            raise ValueError(f"line {line} has several labels, or a number in groups: {shown(text)}. {_USE_SETS}")
        if text in missing:
            raise ValueError(f"row {row}, on line {line}, has no label (it is {shown(text)}). Give it one.")
        if text in undecoded:
            raise ValueError(f"line {line} is not UTF-8. Pass encoding=, such as 'gb18030', 'big5' or 'cp1252'.")
        if text in typos:
            raise ValueError(
                f"line {line} has the label {shown(text)} among numbers. "
                "Mend it, or load the file yourself if it is a class."
            )


def _warn_of_names(words: list[str], request: Request) -> None:
    """They are kept as classes, since they may be meant. Single letters surely are, as in handwriting."""
    for word in words:
        if word.casefold() in _MAYBE_MISSING:
            warn(f"{shown(word)} is read as a class. If it marks a missing label, give those samples a label.")
    several = None if request.separator else combination(words)
    if several:
        warn(f"{shown(several)} is read as one class. {_USE_SETS}")
    first_of: dict[str, str] = {}
    for word in (word for word in words if len(word) > 1):
        first = first_of.setdefault(normalize("NFKC", word).casefold().rstrip(".。"), word)
        if first != word:
            warn(f"The labels {shown(first)} and {shown(word)} are read as two classes. If they are one, mend one.")
            return


def _check_marks(texts: set[str], delimiter: str | None, request: Request) -> None:
    """A mark inside a number may be for decimals or thousands. A comma may also stand between two labels."""
    marked = sorted(text for text in texts if "," in text or "." in text)
    like_thousands = marked and all(map(_THOUSANDS.fullmatch, marked))
    if like_thousands and (len(marked) < len(texts) or "," in marked[0]):  # "1.200" beside "3", or "1,200"
        raise ValueError(f"the mark in {shown(marked[0])} could be for thousands or decimals. Save plain numbers.")
    pairs = [text for text in marked if re.fullmatch("[0-9]+,[1-9][0-9]*", text)]
    if not pairs or request.content != "labels":
        return
    problem = f"{shown(pairs[0])} could be a decimal number or two labels"
    # A program that writes "2,10" as a number gives every number two decimals.
    uneven = any(text.endswith("0") for text in pairs) and len({len(text.partition(",")[2]) for text in texts}) > 1
    european = delimiter == ";"  # Spreadsheets write semicolons where the comma is the decimal mark.
    if uneven and not european:
        raise ValueError(f"{problem}. Write decimals with a point. {_USE_SETS}")
    if uneven or not european:
        warn(f"{problem}, and is read as a number. {_USE_SETS}")


def _numbers(texts: set[str]) -> dict[str, np.int64] | dict[str, float] | None:
    """None if they must stay text: past 64 bits, or with spellings like "01" and "1" that may be different classes."""
    exact = {text: Decimal(text.replace(",", ".")) for text in texts}
    if any(value.adjusted() > 18 or abs(value) >= 2**63 for value in exact.values()):
        return None
    if len(set(exact.values())) < len({re.sub("[.,]0*$", "", normalize("NFKC", text)) for text in texts}):
        return None
    if all(value == int(value) for value in exact.values()):
        return {text: np.int64(int(value)) for text, value in exact.items()}
    return {text: float(value) for text, value in exact.items()}
