"""What the user has said about a label file, and what the steps of the reader hand to each other."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterable, NamedTuple, Sequence

from ..inputs.arguments import shown

EXTENSION = r"\.[A-Za-z][A-Za-z0-9]{1,4}"
TITLE_LINES = 20  # A header is looked for in this many lines.
TOP_LINES = 200  # The delimiter is found from this many.
_PATH = re.compile(rf"{EXTENSION}$|[/\\].*[/\\]")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d{1,3})?")
_USUAL_NAMES = {
    "labels": "(label|class|target|category)(s|es|id|idx|index|name)?|y|标签|类别|分类|类",
    "weights": "(sample)?weights?|权重",
    "lengths": "lengths?|长度",
    "indices": "index|indices|idx|索引",
    "sizes": "sizes?",
}


class Request(NamedTuple):
    """The user's arguments. None means that the reader must find it out."""

    column: int | str | None = None
    delimiter: str | None = None
    header: bool | None = None
    separator: str | None = None
    comment: str | None = None
    encoding: str | None = None
    content: str = "labels"  # what the column should hold: a key of `_USUAL_NAMES`

    @property
    def states_layout(self) -> bool:
        return None not in (self.column, self.delimiter, self.header)

    @property
    def number(self) -> int:
        """The column's number, or 0 if none was given."""
        return self.column if isinstance(self.column, int) else 0

    def places(self, cells: Sequence[str]) -> list[int]:
        """The cells that hold the name asked for. If no name was given, those that hold a usual name."""
        if isinstance(self.column, str):
            exact = [place for place, cell in enumerate(cells) if cell == self.column]
            return exact or [place for place, cell in enumerate(cells) if key(cell) == key(self.column)]
        return [place for place, cell in enumerate(cells) if re.fullmatch(_USUAL_NAMES[self.content], key(cell))]

    def field(self, names: list[str], form: str) -> str:
        """The one that is meant, in a file whose fields always have names."""
        found = [0] if len(names) == 1 and self.column is None else self.places(names)
        if len(found) != 1 or isinstance(self.column, int):
            raise ValueError(f"it is {form} with the fields {shown(names)}. Pass column= with one of those names.")
        return names[found[0]]

    def header_among(self, top: Sequence[Sequence[str]]) -> int | None:
        """The first line that has several cells and names the column."""
        for number, cells in enumerate(top[: 0 if self.header is False else TITLE_LINES]):
            if not isinstance(self.column, str) and any(map(is_number, cells)):
                continue  # "class 1" is a sample, though "class" is a usual name.
            if len(cells) > 1 and self.places(cells) and not has_path_like(cells, top[number + 1 :]):
                return number
        return None

    def has_header(self, lines: Sequence[Sequence[str]]) -> bool:
        """Whether a line names the column. A usual name counts only on the first line, since it may be a label."""
        number = self.header_among(lines)
        return number == 0 or (number is not None and isinstance(self.column, str))


class Row(NamedTuple):
    line: int  # from 1, as an editor shows it
    cells: list[str]  # none for a blank line


def key(name: str) -> str:
    return re.sub(r"[\s_#-]", "", name).casefold()


def is_path(cell: str) -> bool:
    return bool(_PATH.search(cell))


def is_file_name(cell: str) -> bool:
    return bool(re.search(EXTENSION + "$", cell))


def has_path(cells: Sequence[str]) -> bool:
    return any(map(is_path, cells))


def has_path_like(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row has a path, and not only a name such as "Sepal.Width", whose ending no other row has."""
    endings = tuple(cell[cell.rfind(".") :].lower() for cell in cells if is_path(cell))
    others = (cell.lower() for row in below for cell in row)
    in_folder = any(is_path(cell) and re.search(r"[/\\]", cell) for cell in cells)
    return bool(endings) and (in_folder or not below or any(cell.endswith(endings) for cell in others))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def kind(cell: str) -> str:
    """Cells of one kind look alike: all numbers do, all paths do, and other text looks only like itself."""
    return "0" if is_number(cell) else "a.jpg" if is_path(cell) else cell


def most(truths: Iterable[object]) -> bool:
    counts = Counter(map(bool, truths))
    return counts[True] > counts[False]


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def usual_width(rows: Iterable[Sequence[str]]) -> tuple[int, int]:
    """The commonest number of cells, the greater in a tie, and how many rows have it."""
    return max(Counter(map(len, filter(None, rows))).items(), key=lambda item: item[::-1], default=(0, 0))
