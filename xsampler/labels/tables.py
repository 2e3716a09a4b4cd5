"""One column of a text file. A part of the layout that was not stated is found only if there is no doubt."""

from __future__ import annotations

import csv
import re
from array import array
from itertools import chain, islice, repeat
from typing import Iterable, Iterator, List, Tuple

import numpy as np

from ..arguments import shown
from .cells import NO_CLASS, NUMBER, Column, Request

Rows = Iterator[Tuple[int, List[str]]]  # each row's line and cells
_MARKS = "\t;|\uff0c,"
_TOP_LINES = 200  # The layout is found from this many lines.
_EXTENSION = r"\.[A-Za-z][A-Za-z0-9]{1,4}"
_PATH = re.compile(rf"{_EXTENSION}$|[/\\]")
_PATH_LABEL = re.compile(rf"(.*{_EXTENSION}|(?=[^{_MARKS}]*$).*[/\\][^\s/\\]*)\s+([^\s{_MARKS}].*)")
_TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum|合计|总计|小计|总和)[:\uff1a]?\s*", re.IGNORECASE)
_SKIP = "To skip lines, pass skip_rows= or comment=."


def table_column(lines: list[str], request: Request) -> Column:
    head = dict(islice(request.filled(lines), _TOP_LINES))
    is_named = isinstance(request.column, str)
    first, delimiter = _find_name(head, request) if is_named else (min(head), _find_delimiter(head, request))
    rows = _rows(lines, first, delimiter, request)
    first_rows = list(islice(rows, _TOP_LINES))
    top = [[cell.strip() for cell in row] for _, row in first_rows if "".join(row).strip()] or [[""]]
    is_title = head[first].startswith("# ") or (not any(top[0][1:]) and any(top[-1][1:]))
    if is_title and request.header and not is_named and request.skip_rows is None:
        raise ValueError(f"line {first} could be a title, and not the header. {_SKIP} If it is the header, skip 0.")
    column = _read(chain(first_rows, rows), top, lines, delimiter, request)
    if column.cells and (is_named or (_is_header(top, column, request) if request.header is None else request.header)):
        name, line = column.cells.pop(0), column.lines.pop(0)
        if name in column.cells and lines[line - 1] in lines[line:] and not (request.header and len(top[0]) == 1):
            column.refuse([name], ", which repeats the header. Remove it. In one column, header=True allows it.")
    elif len(top[0]) == 1 and not lines[0].strip() and request.skip_rows is None:
        raise ValueError(f"line 1 is blank, and could be a sample with no label. {_SKIP}")
    if request.delimiter is None and delimiter == "path":  # "a.jpg 0 train" may be columns. "my cat.jpg" has no label.
        texts, endings = set(column.cells), _endings(row[0] for row in top)
        odd = texts if all(" " in text for text in texts) else (text for text in texts if text.endswith(endings))
        ways = "Pass delimiter='path' if that is so. If each word is a column, pass delimiter=' ' and column=."
        column.refuse(odd, f" as its label. {ways}")
    return column


def _find_name(head: dict[int, str], request: Request) -> tuple[int, str]:
    """The line that holds the column's name, and the delimiter that sets the name apart. Titles may stand above it."""
    found = []
    spaces = ["path", " "] if _most(map(_PATH_LABEL.fullmatch, list(head.values())[1:])) else [" "]
    for delimiter in [request.delimiter] if request.delimiter else [*_MARKS, *spaces, "\n"]:
        rows = [_cut(line, delimiter) for line in head.values()]
        for at, names in enumerate(rows[: 20 if request.skip_rows is None else 1]):
            if request.places(names) and (len(names) > 1 or delimiter in ("\n", request.delimiter)):
                found.append((_most(len(row) == len(names) for row in rows[at + 1 :]), at, delimiter, rows))
    if not found:
        raise ValueError(
            f"it has no column named {request.column!r}: it begins {shown(head[min(head)])}. Pass column= with another "
            f"name, or a number from 0. If the name is there, check delimiter= and encoding=. {_SKIP}"
        )
    _, at, delimiter, rows = max(found, key=lambda one: one[0])
    # The name may be a label, so that the lines above it are samples. Or this line is a title that holds the name.
    kinds = [list(map(_kind, row)) for row in rows]
    has_samples_above = any(any(row) and row in kinds[at + 1 :] for row in kinds[:at])
    rivals = [kinds[one[1]] for one in found if one[1] > at and one[2] == delimiter and rows[one[1]] != rows[at]]
    if has_samples_above or (any(map({"0", "/"}.isdisjoint, rivals)) and not (request.header and request.delimiter)):
        raise ValueError(f"it is not clear whether {shown(rows[at])} is the header. {_SKIP}")
    return list(head)[at], delimiter


def _find_delimiter(head: dict[int, str], request: Request) -> str:
    """The only delimiter that cuts most lines."""
    lines = list(head.values())
    fits = [mark for mark in _MARKS + " " if _most(len(_cut(line, mark)) > 1 for line in lines)]
    if request.delimiter or "\t" in fits:
        return request.delimiter or "\t"
    if _most(map(_PATH_LABEL.fullmatch, lines)):
        return "path" if request.column in (None, 1, -1) else " "
    fits = [mark for mark in fits if mark in lines[0]] or fits  # "id;weight" above "a;0,5"
    # Spaces are text beside another mark, and in names that repeat, such as "sea lion". An id comes only once.
    are_names = len(set(lines)) < len(lines) and not _most(NUMBER.match(line) for line in lines)
    if " " in fits and request.column is None and (len(fits) > 1 or are_names):
        fits.remove(" ")
    if len(fits) > 1 or " " in fits or request.separator in fits:
        ways = " or ".join(f"delimiter={mark!r}" for mark in fits) + ", or delimiter='\\n' for one column"
        raise ValueError(f"it is not clear where to cut {shown(lines[-1])}. Pass {ways}. {_SKIP}")
    return fits[0] if fits else "\n"


def _position(top: list[list[str]], request: Request) -> int:
    """The place of the wanted cell: the stated one, the one with a usual name, or the only one after the paths."""
    width = len(top[0])
    if isinstance(request.column, int):
        places = [request.column % width] if -width <= request.column < width else []
    else:
        filled = [at for at in range(width) if any(row[at] for row in top if at < len(row))] or [0]
        are_paths = [_most(_PATH.search(row[at]) for row in top if at < len(row)) for at in filled]
        is_last = width == 1 or (all(are_paths[:-1]) and not are_paths[-1])
        places = request.places([] if request.header is False else top[0]) or (filled[-1:] if is_last else [])
    if len(places) != 1:
        one_hot = " If the columns are one-hot, read each one in Python, and take np.argmax(columns, axis=0)."
        raise ValueError(
            f"it is not clear which column holds the {request.content}: it begins {shown(top[0])}. Pass column= with "
            f"its name, or its number from 0. {_SKIP}{one_hot if width > 2 else ''}"
        )
    return places[0]


def _is_header(top: list[list[str]], column: Column, request: Request) -> bool:
    """Only a usual name, a file's name or a list of labels can tell. Other tables need `header`."""
    first, cell, below = top[0], column.cells[0], set(islice(column.cells, 1, None))
    position = _position(top, request)
    is_list = all(map(_PATH.search, first[:position])) and not any(first[position + 1 :])
    recurs = _kind(cell) in map(_kind, below or ["0"])  # A number that stands alone is a sample.
    if is_list and recurs:
        return False
    if any(other.endswith(_endings(first)) for row in top[1:] for other in row):  # "Sepal.Width" is no file's name.
        return False
    is_word = len(first) == 1 and not re.search(r"\d", cell) and not NO_CLASS.fullmatch(cell)
    has_names = request.places(first) and not recurs and not any(map(NUMBER.fullmatch, first))
    if has_names or (is_word and below and all(map(NUMBER.fullmatch, below))):
        return True
    raise ValueError(
        f"line {column.lines[0]} could be a header or a sample: {shown(first)}. "
        f"Pass header=True if it is a header, or header=False if it is a sample. {_SKIP}"
    )


def _read(rows: Rows, top: list[list[str]], lines: list[str], delimiter: str, request: Request) -> Column:
    """The wanted cell of every row that is not empty."""
    position = _position(top, request)
    cells, numbers, blanks, last = [], array("q"), [], top[0]
    # Cells under unnamed columns may be more labels of a set, so they must be empty.
    width = position + 1 if request.wants_sets and not any(top[0][position + 1 :]) else len(top[0])
    may_be_short = request.delimiter not in (None, " ") and request.column not in (None, position - width)
    for number, row in rows:
        if len(row) != width or not row[position].strip():
            if not "".join(row).strip() and lines[number - 1] != '""':
                blanks.append(number if width in (1, len(row)) else 0)
                continue
            if len(row) < (position + 1 if may_be_short else width) or "".join(row[width:]).strip():
                raise ValueError(
                    f"line {number} has {len(row)} cells, not {width}: {shown(row)}. Fix it, or pass delimiter=. "
                    f"{_SKIP} If the header has a name too few or too many, skip it too, and pass column= as a number."
                )
        cells.append(row[position].strip())
        numbers.append(number)
        last = row
    # If no other cell shows that a row is a sample, an empty row may be one. Skipping it would shift later ones.
    inner = [blank for blank in blanks if numbers and numbers[0] < blank < numbers[-1]]
    has_no_ids = inner and (width == 1 or ("" in cells and not all(row[0] for row in top[1:])))
    if has_no_ids and (len(cells) < 3 or (np.diff(numbers) != 2).any()):  # Double spacing is no sign.
        raise ValueError(f"line {inner[0]} is blank, and could be a sample. Remove it, or give it a label (or []).")
    column = Column(cells, numbers, delimiter, None not in (request.column, request.delimiter, request.header))
    ids = {_kind(row[0]) for row in top[1:-1]} if position and len(top) > 3 else {""}
    lacks_id = "" not in ids and _kind(last[0].strip()) not in ids and (ids in ({"0"}, {"/"}) or not last[0].strip())
    if lacks_id or any(map(_TOTAL.fullmatch, last[:position] + last[position + 1 :])):
        column._replace(cells=cells[-1:], lines=numbers[-1:]).doubt(cells[-1:], " in a row like a total. Remove it.")
    return column


def _rows(lines: list[str], first: int, delimiter: str, request: Request) -> Rows:
    """The rows from line `first` on, without the comments."""
    body = lines[first - 1 :]
    cut = map(str.split, body, repeat(None if delimiter == " " else delimiter))
    rows: Rows = enumerate(map(_after_path, body) if delimiter == "path" else cut, first)
    if any('"' in line for line in body):
        # Files with tabs are often written with no quoting. If all lines are as wide as one without quotes, it is so.
        filled = [line for number, line in request.filled(lines) if number >= first] if delimiter in "\t|" else []
        is_even = len({line.count(delimiter) for line in filled}) == 1 and not all('"' in line for line in filled)
        if is_even or delimiter == "path" or request.delimiter == "\n":
            rows = ((number, list(map(_unquoted, row))) for number, row in rows)
        else:
            rows = _quoted_rows(body, first, delimiter, request)
    return (row for row in rows if not request.is_comment(lines[row[0] - 1])) if request.comment else rows


def _quoted_rows(lines: list[str], first: int, delimiter: str, request: Request) -> Rows:
    done = 0  # how many lines the finished rows took. A line inside a row is no comment.
    fed = ("" if request.comment and at == done and request.is_comment(line) else line for at, line in enumerate(lines))
    fed = (line.replace("\t", " ").strip() for line in fed) if delimiter == " " else fed
    mark = delimiter.replace("\n", "\x1f")
    reader = csv.reader((line + "\n" for line in fed), delimiter=mark, skipinitialspace=True, strict=True)
    # Two stray quotation marks join the rows between them. A comma in prose has a space after it, and is no such sign.
    cuts = re.compile(re.escape(delimiter) + ("" if f"{delimiter} " in lines[0] else '(?! |"$)'))
    try:
        for row in reader:
            may_be_rows = reader.line_num > done + 1 and request.delimiter is None
            if may_be_rows and {len(cuts.findall(one)) for one in lines[done : reader.line_num] if one} == {
                len(row) - 1
            }:
                raise csv.Error
            yield first + done, row
            done = reader.line_num
    except csv.Error:
        ways = "If a cell is meant to have several lines, pass delimiter=. For one label a line, pass delimiter='\\n'."
        raise ValueError(f"line {first + done} has a stray quotation mark. Remove it. {ways}") from None


def _cut(line: str, delimiter: str) -> list[str]:
    """A first look at one line. Nothing is an error yet."""
    if delimiter in ("path", "\n"):
        return list(map(_unquoted, _after_path(line) if delimiter == "path" else [line]))
    return list(map(str.strip, next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))))


def _after_path(line: str) -> list[str]:
    words = line.split()
    match = len(words) > 2 and _PATH_LABEL.fullmatch(line)
    return list(match.groups()) if match else [*words, ""] if len(words) == 1 else words


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _kind(cell: str) -> str:
    """All numbers are of one kind, and so are all paths. Other cells are of one kind if only their digits differ."""
    return "0" if NUMBER.fullmatch(cell) else "/" if _PATH.search(cell) else re.sub(r"\d+", "0", cell)


def _endings(cells: Iterable[str]) -> tuple[str, ...]:
    return tuple(cell[cell.rfind(".") :] for cell in cells if re.search(_EXTENSION + "$", cell))


def _most(truths: Iterable[object]) -> bool:
    return sum(1 if truth else -1 for truth in truths) > 0
