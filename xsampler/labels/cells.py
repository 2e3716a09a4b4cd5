"""What the user has stated about a label file, and the values that the cells of its column stand for."""

from __future__ import annotations

import ast
import itertools
import json
import re
from collections import defaultdict
from decimal import Decimal
from typing import Any, Container, Iterable, NamedTuple, Sequence
from unicodedata import normalize

import numpy as np

from ..arguments import shown, text_array

NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d{1,3})?")
MISSING = re.compile(r"|nan|<na>|#n/a|#(div/0|null|num|ref|value)!|#name\?|(?P<may_be_class>na|n/a|null|\\n)", re.I)
_NO_CLASS = re.compile(r"none|\?|-|-?infinity|[\d\s,;|]+", re.I)  # among numbers
_THOUSANDS = re.compile("[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_LIST = re.compile(r"\[.*\]|\(.*,.*\)|\{[^:]*\}", re.DOTALL)
_SEVERAL = re.compile(r"""\d+([\s,;]+\d+)+|.+\|.+|[^\s,;]+[,;]\S+|\[([-\d\s.]*|["'].*|.*,.*)\]|[({].*,.*[)}]""")
_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_USE_SETS = "If a sample has several labels, use read_label_sets."
_USUAL_NAMES = {
    "labels": "(label|class|target|category)(s|es|id|idx|index|name)?|标签|类别|分类|类",
    "weights": "(sample)?weights?|权重",
    "lengths": "lengths?|长度",
    "costs": "costs?",
    "indices": "index|indices|idx|索引",
    "sizes": "sizes?",
}


class Request(NamedTuple):
    """The user's arguments. None means that it was left out."""

    column: int | str | None = None
    delimiter: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    comment: str | None = None
    encoding: str | None = None
    separator: str | None = None
    wants_sets: bool = False
    content: str = "labels"  # a key of `_USUAL_NAMES`

    def places(self, names: Sequence[str]) -> list[int]:
        """Where the name in `column` stands. If `column` is no name, where the usual names stand."""
        wanted = re.escape(_key(self.column)) if isinstance(self.column, str) else _USUAL_NAMES[self.content]
        exact = [place for place, name in enumerate(names) if name == self.column]
        return exact or [place for place, name in enumerate(names) if re.fullmatch(wanted, _key(name))]

    def doubt(self, problem: str, reading: str) -> None:
        """Raise, unless the whole layout is stated. A stated layout means that cells are read as they are."""
        if None in (self.column, self.delimiter, self.header):
            way_out = "pass column=, delimiter= and header=. For a single column, pass delimiter='\\n'."
            raise ValueError(f"{problem} If {reading}, {way_out}")


class Column(NamedTuple):
    """Each distinct text is held once, so it is checked once."""

    texts: list[str]
    codes: np.ndarray  # for each sample, the place of its text
    lines: np.ndarray  # for each sample, its line
    delimiter: str | None = None  # None for JSON Lines and Parquet, which have no layout to state

    def first(self, texts: Container[str]) -> str:
        """The start of a message about the first sample that has one of these texts."""
        row = np.isin(self.codes, [code for code, text in enumerate(self.texts) if text in texts]).argmax()
        return f"line {self.lines[row]} has {shown(self.texts[self.codes[row]])}"

    def without_first(self) -> Column:
        """The first sample's text has the code 0. It goes too, unless another sample has it."""
        gone = int(0 not in self.codes[1:])
        return Column(self.texts[gone:], self.codes[1:] - gone, self.lines[1:], self.delimiter)


def _key(name: str) -> str:
    return re.sub(r"[\s_#-]", "", name).casefold()


def coded(cells: Iterable[str]) -> tuple[list[str], np.ndarray]:
    code_of: dict[str, int] = defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, cells), np.int64)
    return list(code_of), codes


def values_of(column: Column, request: Request, is_text: bool = False) -> np.ndarray:
    """Numbers if every cell is one, and text otherwise."""
    words = {text for text in column.texts if is_text or not NUMBER.fullmatch(text)}
    several = set() if request.wants_sets or is_text else set(filter(_SEVERAL.fullmatch, words))
    if several and column.delimiter:
        request.doubt(f"{column.first(several)}. {_USE_SETS}", "each cell is one label")
    elif any(map(_LIST.fullmatch, several)):
        raise ValueError(f"{column.first(set(filter(_LIST.fullmatch, several)))}. {_USE_SETS}")
    _check_words(column, words, request)
    numbers = None if words else _numbers(column, request)
    if numbers is None:
        return text_array(np.array(column.texts, dtype=object)[column.codes].tolist())
    return numbers.take(column.codes)


def sets_of(column: Column, request: Request) -> list[list[Any]]:
    """The labels in each cell. They are numbers if all labels in the file are."""
    marks = {mark for text in column.texts if not _LIST.fullmatch(text) for mark in "|;," if mark in text}
    separator = request.separator or ("|" if marks == {"|"} else None)
    parts = [_labels_in(text, separator, column) for text in column.texts]
    sizes = np.array(list(map(len, parts)))[column.codes]
    flat = Column(*coded(part for code in column.codes.tolist() for part in parts[code]), column.lines.repeat(sizes))
    labels = iter(values_of(flat._replace(delimiter=column.delimiter), request).tolist() if flat.texts else ())
    return [list(itertools.islice(labels, size)) for size in sizes.tolist()]


def _labels_in(text: str, separator: str | None, column: Column) -> list[str]:
    if _LIST.fullmatch(text):  # Commas are optional, since NumPy prints a list without them.
        items = re.findall(_QUOTED + (r"|[^,\s][^,]*" if "," in text else r"|\S+"), text[1:-1])
        parse: dict[str, Any] = {'"': json.loads, "'": ast.literal_eval}
        try:
            if not any(item[0] in "[{" for item in items):
                return [str(parse.get(item[0], str)(item)).strip() for item in items]
        except (ValueError, SyntaxError):
            pass
        raise ValueError(f"{column.first([text])}, which is not a flat list of labels. Fix it.")
    if separator is None and re.search(r"[\s|;,\uff0c\uff1b\u3001]", text) and not re.fullmatch(r"[\d\s|;,]+", text):
        raise ValueError(
            f"{column.first([text])}, which could be one label or several. Pass separator= with the mark between "
            "labels. If each cell is one label, pass a mark that no cell holds."
        )
    parts = text.split(separator) if separator else re.split(r"[\s|;,]", text)
    return [part.strip() for part in parts if part.strip()]


def _check_words(column: Column, words: set[str], request: Request) -> None:
    marks = {match[0]: bool(match["may_be_class"]) for match in map(MISSING.fullmatch, words) if match}
    missing = {text for text in marks if not marks[text]}
    if missing:
        blanks = ' If a blank means "not marked", write 0 in those cells, or use read_label_sets.'
        raise ValueError(f"{column.first(missing)}, so it has no label. Give it one.{blanks if '' in missing else ''}")
    if 0 < len(words) < len(column.texts):
        counts = np.bincount(column.codes)[[text in words for text in column.texts]]
        are_typos = counts.max() == 1 and 3 * len(words) < len(column.codes)  # "1O" beside "10"
        if are_typos or all(word in marks or _NO_CLASS.fullmatch(word) for word in words):
            raise ValueError(f"{column.first(words)} among numbers. Fix it. If it is a class, load the file yourself.")
    if marks and column.delimiter:
        request.doubt(f"{column.first(marks)}. If its label is missing, give it one.", "that is a class")


def _numbers(column: Column, request: Request) -> np.ndarray | None:
    """None if they must stay text: past 64 bits, or with spellings like "01" and "1" that may be different classes."""
    texts = column.texts
    commas, points = ({text for text in texts if mark in text} for mark in ",.")
    are_decimals = column.delimiter == ";"  # Spreadsheets write semicolons where the comma is the decimal mark.
    is_unclear = not are_decimals and (column.delimiter is None or all(map(_THOUSANDS.fullmatch, commas)))
    if commas and (points or is_unclear):
        problem = "Its mark could be for thousands or decimals. Save plain numbers."
        unclear = set(filter(_THOUSANDS.fullmatch, texts)) or commas
        raise ValueError(f"{column.first(unclear)}. {problem} {_USE_SETS}")
    if commas and not are_decimals:
        request.doubt(f"{column.first(commas)}. {_USE_SETS}", "the comma is for decimals")
    if (
        column.delimiter
        and points
        and (are_decimals or len(points) < len(texts))
        and all(map(_THOUSANDS.fullmatch, points))
    ):
        request.doubt(f"{column.first(points)}. If the point is for thousands, remove it.", "it is for decimals")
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
