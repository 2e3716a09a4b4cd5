"""What the user has stated about a label file, and the values that the cells of its column stand for."""

from __future__ import annotations

import ast
import json
import re
from decimal import Decimal
from itertools import islice
from typing import Any, Iterable, Iterator, NamedTuple, Sequence
from unicodedata import normalize

import numpy as np

from ..arguments import shown, text_array

NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")
_MISSING = re.compile(r"|nan|<na>|#n/a|#(div/0|null|num|ref|value)!|#name\?", re.I)
_DOUBTFUL = re.compile(r"na|n/a|null|\\n|```", re.I)
NO_CLASS = re.compile(
    rf"{_MISSING.pattern}|{_DOUBTFUL.pattern}|none|\?|-|-?inf(inity)?|[\d\s,;|]+", re.I
)  # among numbers
_THOUSANDS = re.compile("[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_LIST = re.compile(r"""\[([-\d\s.]*|["'].*|.*,.*)\]|\(.*,.*\)|\{[^:]*\}""", re.DOTALL)
_SEVERAL = re.compile(rf"\d+([\s,;]+\d+)+|.+\|.+|[^\s,;]+[,;]\S+|{_LIST.pattern}")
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

    def is_comment(self, line: str) -> bool:
        return self.comment is not None and line.lstrip(" ").startswith(self.comment)

    def filled(self, lines: list[str]) -> Iterator[tuple[int, str]]:
        """The lines that are not skipped, blank or comments, with their numbers."""
        numbered = islice(enumerate(lines, 1), self.skip_rows, None)
        return ((number, line) for number, line in numbered if line.strip() and not self.is_comment(line))


class Column(NamedTuple):
    cells: list[str]
    lines: Any  # each cell's line
    delimiter: str | None = None  # None for JSON Lines and Parquet
    is_stated: bool = True  # whether the layout leaves nothing to find

    def refuse(self, texts: Iterable[str], problem: str) -> None:
        """Raise for the first sample that has one of these texts."""
        bad = set(texts)
        for line, cell in zip(self.lines, self.cells) if bad else ():
            if cell in bad:
                raise ValueError(f"line {line} has {shown(cell)}{problem}")

    def doubt(self, texts: Iterable[str], problem: str) -> None:
        """Like `refuse`, but a stated layout means that the cells are read as they are."""
        if not self.is_stated:
            way_out = "To read it as it is, pass column=, delimiter= and header=. For one column, pass delimiter='\\n'."
            self.refuse(texts, f"{problem} {way_out}")


def _key(name: str) -> str:
    return re.sub(r"[\s_#-]", "", name).casefold()


def values_of(column: Column, request: Request, is_text: bool = False) -> np.ndarray:
    """Numbers if every cell is one, and text otherwise."""
    numbers = None if is_text else _numbers(column)
    if numbers is not None:
        return numbers
    texts = set(column.cells)
    words = texts if is_text else {text for text in texts if not NUMBER.fullmatch(text)}
    column.refuse(words & {""}, ', so it has no label. If that means "not marked", write 0, or use read_label_sets.')
    column.refuse(filter(_MISSING.fullmatch, words), ", so it has no label. Give it one.")
    if not request.wants_sets and not is_text:
        column.doubt(filter(_SEVERAL.fullmatch, words), f". {_USE_SETS}")
        column.refuse(filter(_LIST.fullmatch, () if column.delimiter else words), f". {_USE_SETS}")
    are_typos = 3 * len(words) < len(column.cells) and sum(map(words.__contains__, column.cells)) == len(words)
    if words != texts and (are_typos or all(map(NO_CLASS.fullmatch, words))):
        column.refuse(words, " among numbers. Fix it. If it is a class, load the file yourself.")
    column.doubt(filter(_DOUBTFUL.fullmatch, words), ", which may be no label. Fix it, or pass comment=.")
    return text_array(column.cells)


def _numbers(column: Column) -> np.ndarray | None:
    """None if they are text: not all numbers, past 64 bits, or with two spellings of one value, like "01" and "1"."""
    joined = "".join(column.cells)
    cells = [cell.replace(",", ".") for cell in column.cells] if "," in joined else column.cells
    try:
        values = np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return None
    largest = abs(values).max(initial=0)
    if "_" in joined or not largest < 1e19:  # Python's float also takes "1_000" and "nan".
        return None
    mark = "," if "," in joined else "."
    is_usual = (mark == ",") == (column.delimiter == ";")  # Spreadsheets write semicolons beside decimal commas.
    may_group = mark in joined and all(_THOUSANDS.fullmatch(cell) for cell in column.cells if mark in cell)
    marked = (cell for cell in column.cells if mark in cell)
    problem = ". Its mark could be for thousands or decimals. Save plain numbers."
    if mark == "," and ("." in joined or column.delimiter is None or (may_group and not is_usual)):
        column.refuse(filter(_THOUSANDS.fullmatch, column.cells), problem)
        column.refuse(marked, f"{problem} {_USE_SETS}")
    elif mark == "," and not is_usual:
        column.doubt(marked, f". Its comma could be for decimals. {_USE_SETS}")
    elif mark == "." and may_group and (not is_usual or joined.count(".") < len(cells)):
        column.doubt(marked, problem)
    if (values == np.floor(values)).all():
        values = values.astype(np.int64) if largest < 2**53 else np.array([int(Decimal(cell)) for cell in cells])
        if values.dtype.kind != "i":
            return None
    distinct = len(np.unique(values))
    texts = set(cells) if distinct < len(cells) else ()
    if distinct < len(texts) and distinct < len({re.sub(r"\.0*$", "", normalize("NFKC", text)) for text in texts}):
        return None
    return values


def sets_of(column: Column, request: Request) -> list[list[Any]]:
    """The labels in each cell. They are numbers if all labels in the file are."""
    texts = dict.fromkeys(column.cells)
    separator = request.separator or ("|" if set("|;,").intersection("".join(texts)) == {"|"} else None)
    parts = {text: _labels_in(text, separator, column) for text in texts}
    sizes = [len(parts[cell]) for cell in column.cells]
    flat = [label for cell in column.cells for label in parts[cell]]
    labels = iter(values_of(column._replace(cells=flat, lines=np.repeat(column.lines, sizes)), request).tolist())
    return [list(islice(labels, size)) for size in sizes]


def _labels_in(text: str, separator: str | None, column: Column) -> list[str]:
    if _LIST.fullmatch(text) or text[:1] + text[-1:] == "[]":  # NumPy prints a list without commas.
        items = re.findall(_QUOTED + (r"|[^,\s][^,]*" if "," in text else r"|\S+"), text[1:-1])
        parse: dict[str, Any] = {'"': json.loads, "'": ast.literal_eval}
        try:
            if not any(item[0] in "[{" for item in items):
                return [str(parse.get(item[0], str)(item)).strip() for item in items]
        except (ValueError, SyntaxError):
            pass
        column.refuse([text], ", which is not a flat list of labels. Fix it.")
    if separator is None and re.fullmatch(r"[\d\s|;,]+", text):
        return re.findall(r"\d+", text)
    if separator is None and re.search(r"[\s|;,\uff0c\uff1b\u3001]", text):
        advice = "Pass separator= with the mark between labels, or with a mark that no cell holds."
        column.refuse([text], f", which could be one label or several. {advice}")
    return [part.strip() for part in text.split(separator) if part.strip()]
