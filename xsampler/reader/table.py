"""Cutting text into rows of cells. The delimiter " " means runs of spaces, and "\\n" means one cell a line."""

from __future__ import annotations

import csv
import itertools
import re

from ..system.stack import warn
from .cells import EXTENSION, Request, Row, kind, unquoted, usual_width
from .spaced import PATH_THEN_REST, is_spaced, spaced_rows

_DELIMITERS = "\t;|\uff0c,"  # The earlier one wins a tie, since a comma is the likeliest to be part of a cell.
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
        sample = list(itertools.islice(filter(str.strip, lines), _LINES_TO_GUESS_BY))
        delimiter = delimiter or _found_delimiter(sample, request)
        if delimiter is None and is_spaced(sample, request):
            return spaced_rows(lines, request), " "
        if delimiter is None or delimiter == "\n":
            return [_whole_line(number, line.strip()) for number, line in enumerate(lines, 1)], "\n"
        return _delimited(lines, delimiter, request), delimiter
    finally:
        csv.field_size_limit(limit)


def _found_delimiter(sample: list[str], request: Request) -> str | None:
    """The one that sets the column's name apart. Failing that, the one that cuts most lines into the same width."""
    scores = {mark: _fit(sample, mark, request) for mark in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if scores[best][:1] != (True,) and _names_one_column(sample, request):
        return "\n"
    if scores[best]:
        return best
    return " " if 2 * sum(bool(re.match(r'"[^"]*" ', line)) for line in sample) > len(sample) else None  # as R writes


def _fit(sample: list[str], mark: str, request: Request) -> tuple[int, ...]:
    """How well the mark would do as the delimiter, or () if it cannot be one."""
    rows = list(csv.reader(sample, delimiter=mark, skipinitialspace=True))
    if mark in _OFTEN_UNQUOTED:  # A stray quotation mark may have joined many of the lines.
        plain = [list(map(unquoted, line.split(mark))) for line in sample]
        rows = max(rows, plain, key=lambda table: usual_width(cells for cells in table if len(cells) > 1)[1])
    cut = [cells for cells in rows if len(cells) > 1]
    agreeing, top = usual_width(cut)[1], request.header_among(rows)
    named = top is not None and (isinstance(request.column, str) or (top == 0 and 2 * len(cut) > len(rows)))
    asked = isinstance(request.column, int) and request.column > 0
    uncut = [line for line in sample if not re.search(rf"{EXTENSION}\"? *{re.escape(mark)}", line)]
    # "a,b.jpg 3" is a path and a label; "a b.jpg, 3" is not.
    is_list = 2 * sum(bool(PATH_THEN_REST.fullmatch(line.strip())) for line in uncut) > len(sample)
    is_separator = mark == request.separator and not asked and uncut == sample and '"' not in "".join(sample)
    may_be_ragged = asked or 2 * len(uncut) < len(sample)
    if named or (2 * (len(cut) if may_be_ragged else agreeing) > len(rows) and not is_list and not is_separator):
        return named, agreeing, mark == "\t", not uncut
    return ()


def _names_one_column(sample: list[str], request: Request) -> bool:
    """Whether the first line is the column's name alone, as "species" is above "red fox"."""
    if request.header is False or not request.places(list(map(unquoted, sample[:1]))):
        return False
    if isinstance(request.column, str):
        return request.header_among(map(str.split, sample[1:])) is None
    return not re.search(r"[\d\t,;.]", sample[-1])  # Above a table, it would be a title.


def _whole_line(number: int, line: str) -> Row:
    if line.startswith('"') and line.count('"') % 2:
        raise _stray(number)
    return Row(number, [unquoted(line)] if line else [])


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
    joined = _joined_rows(rows, lines, delimiter)
    if joined is None:
        return rows
    if request.column is None or '""' in "".join(lines):  # Only a program that quotes cells doubles the marks.
        raise _stray(joined)
    rows = _without_quoting(lines, delimiter, joined)
    warn(f"The quotation mark on line {joined} is read as text, so that each line is a sample.")
    return rows


def _without_quoting(lines: list[str], delimiter: str, stray: int) -> list[Row]:
    table = [[unquoted(cell.strip()) for cell in line.split(delimiter)] if line else [] for line in lines]
    width = max(usual_width(table)[0], 2)
    if delimiter not in _OFTEN_UNQUOTED or any('"' in line and len(row) != width for line, row in zip(lines, table)):
        raise _stray(stray)
    return [Row(number, cells) for number, cells in enumerate(table, 1)]


def _joined_rows(rows: list[Row], lines: list[str], delimiter: str) -> int | None:
    """The line where a quoted cell opens, if the lines inside it look like the other rows of the table."""
    if len(rows) == len(lines):
        return None
    kinds = {(place, kind(cell)) for row in rows for place, cell in enumerate(row.cells) if cell}
    for row, end in zip(rows, [*(row.line for row in rows[1:]), len(lines) + 1]):
        spanned = [line.split(delimiter) for line in lines[row.line - 1 : end - 1]]
        whole = [cells for cells in spanned if len(cells) == len(row.cells)]
        if len(whole) > 1:
            alike = max(sum((at, kind(one[at].strip())) in kinds for one in whole) for at in range(len(row.cells)))
            if 2 * alike > len(spanned):
                return row.line
            if delimiter != "," and whole == spanned:  # Unlike commas, these are too rare in text to fall so by chance.
                raise _stray(row.line)
    return None


def _stray(line: int) -> ValueError:
    return ValueError(
        f"line {line} has a stray quotation mark, which would join several lines into one cell. "
        "Remove the mark, or quote the whole cell and double the marks inside it."
    )
