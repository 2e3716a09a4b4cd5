"""Turning the cells of one column into numbers, names, or lists of them."""

from __future__ import annotations

import ast
import itertools
import json
import re
from collections import Counter, defaultdict
from decimal import Decimal
from typing import Any, Container, Iterable, NamedTuple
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
    """Each distinct text is held once, and so is checked once."""

    texts: list[str]
    codes: np.ndarray  # for each sample, the place of its text
    lines: np.ndarray  # for each sample, its line
    delimiter: str | None = None  # None for JSON, which has only one way to write a number
    is_text: bool = False  # whether the file says that these are no numbers

    def rows_with(self, texts: Container[str]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.codes, [code for code, text in enumerate(self.texts) if text in texts]))


def coded(cells: Iterable[str]) -> tuple[list[str], np.ndarray]:
    code_of: dict[str, int] = defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, cells), np.int64)
    return list(code_of), codes


def values_of(column: Column, request: Request) -> np.ndarray:
    """Numbers if every cell is one, and text otherwise."""
    words = {text for text in column.texts if column.is_text or not is_number(text)}
    _check_words(column, words)
    _warn_of_names(sorted(words), request)
    are_whole_lines = column.delimiter == "\n" and not request.delimiter
    if are_whole_lines and sum(" " in word for word in words) > max(100, len(column.codes) // 2):
        warn("Each line is read as one label, but few repeat. If words are columns, pass delimiter=' ' and column=.")
    if not words and (column.delimiter or any("," in text for text in column.texts)):
        _check_marks(column.texts, column.delimiter, request)
    numbers = None if words else _numbers(column.texts)
    if numbers is None:
        return text_array(np.array(column.texts, dtype=object)[column.codes].tolist())
    return numbers.take(column.codes)


def sets_of(column: Column, request: Request) -> list[list[Any]]:
    """The labels in each cell. They are numbers if all labels in the file are."""
    separator = request.separator or _separator(sorted(column.texts))
    first_lines = column.lines[np.unique(column.codes, return_index=True)[1]]
    parts = [_labels_in(line, text, separator) for line, text in zip(first_lines, column.texts)]
    sizes = np.array(list(map(len, parts)))[column.codes]
    flat = Column(*coded(part for code in column.codes.tolist() for part in parts[code]), column.lines.repeat(sizes))
    labels = iter(values_of(flat, request._replace(separator=separator or "\n")).tolist() if flat.texts else ())
    return [list(itertools.islice(labels, size)) for size in sizes.tolist()]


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


def _check_words(column: Column, words: set[str]) -> None:
    """Refuse a missing label, a label in an unknown encoding, and a stray word among numbers, as "1O" beside "10"."""
    missing = {text for text in words if text.casefold() in _MISSING}
    if len(words) < len(column.texts) and all(text.casefold() in _MISSING_AMONG_NUMBERS for text in words - missing):
        missing = words
    undecoded = set(filter(UNDECODED.search, words))
    are_few = 3 * len(words) < len(column.codes) and len(words) < len(column.texts)
    typos = words if are_few and words and len(column.rows_with(words)) == len(words) else set()
    several = words if not column.is_text and all(map(_NUMERALS.fullmatch, words)) else set()
    for row in column.rows_with(missing | undecoded | typos | several)[:1]:
        line, text = column.lines[row], column.texts[column.codes[row]]
        if text in several:
            raise ValueError(f"line {line} has several labels, or a number in groups: {shown(text)}. {_USE_SETS}")
        if text in missing:
            raise ValueError(f"row {row}, on line {line}, has no label (it is {shown(text)}). Give it one.")
        if text in undecoded:
            raise ValueError(f"line {line} is not UTF-8. Pass encoding=, such as 'gb18030', 'big5' or 'cp1252'.")
        raise ValueError(
            f"line {line} has the label {shown(text)} among numbers. Mend it. If it is a class, load the file yourself."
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


def _check_marks(texts: list[str], delimiter: str | None, request: Request) -> None:
    """A mark inside a number may be for decimals or thousands. A comma may also stand between two labels."""
    marked, commas = [text for text in texts if "," in text or "." in text], sorted(t for t in texts if "," in t)
    european = delimiter == ";"  # Spreadsheets write semicolons where the comma is the decimal mark.
    if marked and all(map(_THOUSANDS.fullmatch, marked)) and (len(marked) < len(texts) or "," in min(marked)):
        problem = f"the mark in {shown(min(marked))} could be for thousands or decimals"  # "1.200" beside "3"
        if commas or not request.states_layout:
            way_out = "" if commas else " If it is for decimals, you can instead pass column=, delimiter= and header=."
            raise ValueError(f"{problem}. Save plain numbers.{way_out}")
        if european:
            warn(f"In a file with semicolons, {problem}. It is read as a decimal point.")
    pairs = [text for text in commas if re.fullmatch("[0-9]+,[1-9][0-9]*", text)]
    if not pairs or request.content != "labels":
        return
    problem = f"{shown(pairs[0])} could be a decimal number or two labels"
    # A program that writes "2,10" as a number gives every number two decimals.
    uneven = any(text.endswith("0") for text in pairs) and len({len(text.partition(",")[2]) for text in texts}) > 1
    if uneven and not european:
        raise ValueError(f"{problem}. Write decimals with a point. {_USE_SETS}")
    if uneven or not european:
        warn(f"{problem}, and is read as a number. {_USE_SETS}")


def _numbers(texts: list[str]) -> np.ndarray | None:
    """None if they must stay text: past 64 bits, or with spellings like "01" and "1" that may be different classes."""
    floats = np.array([float(text.replace(",", ".")) for text in texts])
    if abs(floats).max() < 2**62 and (floats % 1).any() and len(np.unique(floats)) == len(texts):
        return floats  # Weights may all differ, and exact numbers are slow.
    exact = [Decimal(text.replace(",", ".")) for text in texts]
    if any(value.adjusted() > 18 or abs(value) >= 2**63 for value in exact):
        return None
    distinct = len(set(exact))
    if distinct < len(texts) and distinct < len({re.sub("[.,]0*$", "", normalize("NFKC", text)) for text in texts}):
        return None
    whole = list(map(int, exact))
    return np.array(whole, np.int64) if whole == exact else floats
