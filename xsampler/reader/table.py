"""Cutting text into rows of cells. The delimiter " " means runs of spaces, and "\\n" means one cell a line."""

from __future__ import annotations

import csv
import itertools
import re

from ..system.stack import warn
from .cells import EXTENSION, Request, Row, kind, most, unquoted, usual_width
from .spaced import PATH_THEN_REST, is_spaced, spaced_rows

_DELIMITERS = "\t;|\uff0c,"  # The comma is last, since it is the likeliest to be part of a cell.
_OFTEN_UNQUOTED = "\t|"
_SPACES_AFTER_QUOTE = re.compile(r'((?<!")(?:"")*") +$')
_LINES_TO_GUESS_BY = 200


def rows_of(text: str, request: Request) -> tuple[list[Row], str]:
    """The rows, and the delimiter that they were cut at."""
    lines, delimiter = text.rstrip("\n").split("\n"), request.delimiter
    if re.fullmatch("sep=.", lines[0]):  # Excel's hint
        delimiter, lines[0] = delimiter or lines[0][-1], ""
    limit = csv.field_size_limit(2**31 - 1)  # A cell may hold a whole document.
    try:
        lines[0] = _with_name_for_row_numbers(lines[:2])
        sample = list(itertools.islice(filter(str.strip, lines), _LINES_TO_GUESS_BY))
        delimiter = delimiter or _found_delimiter(sample, request)
        if delimiter is None and is_spaced(sample, request):
            return spaced_rows(lines, request), " "
        if delimiter is None or delimiter == "\n":
            return _whole_lines([line.strip() for line in lines], request), "\n"
        return _delimited(lines, delimiter, request), delimiter
    finally:
        csv.field_size_limit(limit)


def _with_name_for_row_numbers(top: list[str]) -> str:
    """The first line. R's write.table begins each row with its number in quotes, and gives that column no name."""
    mark = re.match(r'"\d+"([ \t])', top[-1]) if re.match(r'"\D', top[0]) else None
    widths = [len(next(csv.reader([line], delimiter=mark[1]))) for line in top] if mark else [0]
    return f'""{mark[1]}{top[0]}' if mark and widths[-1] == widths[0] + 1 else top[0]


def _found_delimiter(sample: list[str], request: Request) -> str | None:
    """The mark that sets the column's name apart. Failing that, the one that cuts most lines to the same width."""
    scores = {}
    for mark in _DELIMITERS:
        # Each line is cut alone, so that a stray quotation mark spoils no other.
        rows = [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in sample]
        cut = [cells for cells in rows if len(cells) > 1]
        agreeing = usual_width(cut)[1]
        named = request.has_header(rows) and (isinstance(request.column, str) or 2 * len(cut) > len(rows))
        after_paths = most(re.search(rf'{EXTENSION}"? *{re.escape(mark)}', line) for line in sample)
        fits = 2 * len(cut) >= len(rows) if request.number > 0 else 2 * agreeing > len(rows)
        if named or after_paths or (fits and not _is_inside_cells(mark, sample, request)):
            # The comma wins in "a.jpg,Rain|Fog".
            scores[mark] = (named, agreeing, mark == "\t", after_paths, mark != request.separator)
    is_name_alone = isinstance(request.column, str) and request.places(list(map(unquoted, sample[:1])))
    if is_name_alone and not any(named for named, *_ in scores.values()):  # "species" above "tench, Tinca"
        return None if request.has_header([line.split() for line in sample]) else "\n"
    if not scores and most(re.match(r'"[^"]*" ', line) for line in sample):  # R writes "a.jpg" "cat".
        return " "
    best = max(scores, key=scores.__getitem__, default=None)
    rivals = [mark for mark in scores if best and mark != best and scores[mark] == scores[best]]
    if rivals and not (best == ";" and most(re.search(r";-?\d+,\d", line) for line in sample)):  # "v1;0,5"
        warn(f"The columns are cut at {best!r}, but {rivals[0]!r} fits as well. Pass delimiter= to be sure.")
    return best


def _is_inside_cells(mark: str, sample: list[str], request: Request) -> bool:
    """The comma in "a,b.jpg 3" is part of a path. With separator=",", the one in "1,2" stands between labels."""
    is_separator = mark == request.separator and request.number < 1 and '"' not in "".join(sample)
    return is_separator or most(PATH_THEN_REST.fullmatch(line.strip()) for line in sample)


def _whole_lines(lines: list[str], request: Request) -> list[Row]:
    """A quotation mark that one line opens and a later line closes may be one cell, unless the user said otherwise."""
    unpaired = [number for number, line in enumerate(lines, 1) if line.count('"') % 2 and not request.delimiter]
    opening = next((number for number in unpaired if lines[number - 1].startswith('"')), None)
    if opening and any(number > opening and lines[number - 1].endswith('"') for number in unpaired):
        raise _stray(opening, " If each line is one label, pass delimiter='\\n'.")
    if opening:
        warn(f"The quotation mark on line {opening} is never closed, and is read as part of the label.")
    return [Row(number, [unquoted(line)] if line else []) for number, line in enumerate(lines, 1)]


def _delimited(lines: list[str], delimiter: str, request: Request) -> list[Row]:
    """Quotation marks work as in CSV. Where they cannot, a file that is often written unquoted is read without them."""
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    source = (_SPACES_AFTER_QUOTE.sub(r"\1", line) + "\n" if line[-1:] == " " else line + "\n" for line in lines)
    reader, rows, start = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True), [], 1
    try:
        for cells in reader:
            rows.append(Row(start, [cell.strip() for cell in cells]))
            start = reader.line_num + 1
    except csv.Error:
        return _without_quoting(lines, delimiter, start)
    joined = _joined_rows(rows, lines, delimiter) if len(rows) < len(lines) else None
    if joined is None:
        return rows
    # A program that quotes cells doubles the marks inside them, and leaves no mark in a cell that it has not quoted.
    alone = [lines[row.line - 1] for row, end in zip(rows, _ends(rows, lines)) if end == row.line + 1]
    marked = [line for line in alone if '"' in line]
    has_bare_mark = any(not any(cell.lstrip().startswith('"') for cell in line.split(delimiter)) for line in marked)
    if delimiter not in _OFTEN_UNQUOTED:
        if not request.delimiter and (has_bare_mark or not marked):
            raise _stray(joined, f" If it does open a cell of several lines, pass delimiter={delimiter!r}.")
        warn(f"The quoted cell that opens on line {joined} holds lines that look like rows. They are not samples.")
        return rows
    if request.column is None or ('""' in "".join(lines) and not has_bare_mark):
        raise _stray(joined)
    rows = _without_quoting(lines, delimiter, joined)
    warn(f"The quotation mark on line {joined} is read as text, so that each line is a sample.")
    return rows


def _without_quoting(lines: list[str], delimiter: str, stray: int) -> list[Row]:
    """Each line as one row. The lines that hold a quotation mark must then be as wide as the rest."""
    table = [[unquoted(cell.strip()) for cell in line.split(delimiter)] if line else [] for line in lines]
    widths = {len(cells) for line, cells in zip(lines, table) if '"' in line}
    if delimiter not in _OFTEN_UNQUOTED or widths != {max(usual_width(table)[0], 2)}:
        raise _stray(stray)
    return [Row(number, cells) for number, cells in enumerate(table, 1)]


def _joined_rows(rows: list[Row], lines: list[str], delimiter: str) -> int | None:
    """The line where a quoted cell opens, if most lines inside it are as wide as other rows and have a like cell."""
    kinds = {(place, kind(cell)) for row in rows for place, cell in enumerate(row.cells) if cell}
    for row, end in zip(rows, _ends(rows, lines)):
        spanned = [line.split(delimiter) for line in lines[row.line - 1 : end - 1]]
        whole = [cells for cells in spanned if len(cells) == len(row.cells)]
        if len(whole) < 2:
            continue
        alike = [cells for cells in whole if kinds & set(enumerate(kind(cell.strip()) for cell in cells))]
        if 2 * len(alike) > len(spanned):
            return row.line
        if delimiter != "," and whole == spanned:  # Unlike commas, these are too rare in text to fall so by chance.
            raise _stray(row.line)
    return None


def _ends(rows: list[Row], lines: list[str]) -> list[int]:
    """For each row, the line after its last."""
    return [*(row.line for row in rows[1:]), len(lines) + 1]


def _stray(line: int, more: str = "") -> ValueError:
    return ValueError(
        f"line {line} has a stray quotation mark, which would join several lines into one cell. "
        f"Remove the mark, or quote the whole cell and double the marks inside it.{more}"
    )
