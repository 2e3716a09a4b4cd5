"""Cutting lines into rows of cells. The delimiter " " means runs of spaces, and "\\n" means one cell a line."""

from __future__ import annotations

import csv
import functools
import re
from itertools import compress, count, islice, repeat
from typing import Any, Callable, Iterable, Iterator, NamedTuple

from ..system.stack import warn
from .cells import TITLE_LINES, TOP_LINES, Request, Row, kind, unquoted, usual_width
from .delimiter import found_delimiter
from .spaced import found_split, is_spaced

NO_ROW = "\n"  # It stands in for a comment, or for a later line of a quoted cell, so that lines keep their numbers.
_SAMPLE_LINES = 5000
_OFTEN_UNQUOTED = "\t|"
_SPACES_AFTER_QUOTE = re.compile(r'((?<!")(?:"")*") +$')


class Table(NamedTuple):
    lines: list[str]  # the text of each row
    delimiter: str
    cut: Callable[[Iterable[str]], Iterable[list[str]]]

    def rows(self, numbers: Any) -> Iterator[Row]:
        """The rows on these lines, which are a list or an array."""
        for number, cells in zip(numbers, self.cut(self.lines[number - 1] for number in numbers)):
            yield Row(number, [cell.strip() for cell in cells])

    def is_filled(self, row: Row) -> bool:
        return any(row.cells) or (bool(row.cells) and self.delimiter == "\n")


def sampled(lines: list[str], more: Iterable[int] = ()) -> list[int]:
    """The numbers of the lines that guesses go by: the first, the last, and more from all over the file."""
    first, every = islice(compress(count(1), map(str.strip, lines)), _SAMPLE_LINES), range(1, len(lines) + 1)
    return sorted({*first, *every[:: max(1, len(lines) // _SAMPLE_LINES)], *every[-TITLE_LINES:], *more})


def table_of(lines: list[str], written: list[str], request: Request) -> Table:
    """`written` has the lines with their comments, since a line inside a quoted cell is no comment."""
    delimiter, at = request.delimiter, next((at for at, line in enumerate(lines) if line != NO_ROW), 0)
    if re.fullmatch("sep=.", lines[at]):  # Excel's hint
        delimiter, lines[at] = delimiter or lines[at][-1], NO_ROW
    lines[at] = _with_name_for_row_numbers(lines[at : at + 2])
    top = list(islice(filter(str.strip, lines), TOP_LINES))
    delimiter, has_quotes = delimiter or found_delimiter(top, request), any('"' in line for line in lines)
    if delimiter is None and is_spaced(top, request):
        # One line can change the rule, as "sea lion" does among single words. So each number of spaces is sampled.
        each_count = dict(zip(map(str.count, lines, repeat(" ")), count(1))).values()
        split = found_split([lines[number - 1].strip() for number in sampled(lines, each_count)], request)
        cells = (lambda line: list(map(unquoted, split(line)))) if has_quotes else split
        return Table(lines, " ", lambda some: map(cells, map(str.strip, some)))
    if delimiter is None or delimiter == "\n":
        if has_quotes and not request.delimiter:
            _check_unpaired_quotes([line.strip() for line in lines])
        return Table(lines, "\n", lambda some: ([unquoted(line)] if line else [] for line in map(str.strip, some)))
    if delimiter == " ":
        lines = [line if line == NO_ROW else line.replace("\t", " ").strip() for line in lines]
    cut = functools.partial(csv.reader, delimiter=delimiter, skipinitialspace=True, strict=True)
    return _with_quotes(Table(lines, delimiter, cut), written, request) if has_quotes else Table(lines, delimiter, cut)


def _with_name_for_row_numbers(top: list[str]) -> str:
    """The first line. R's write.table begins each row with its number in quotes, and gives that column no name."""
    mark = re.match(r'"\d+"([ \t])', top[-1]) if re.match(r'"\D', top[0]) else None
    widths = [len(next(csv.reader([line], delimiter=mark[1]))) for line in top] if mark else [0]
    return f'""{mark[1]}{top[0]}' if mark and widths[-1] == widths[0] + 1 else top[0]


def _check_unpaired_quotes(lines: list[str]) -> None:
    """In a single column, a quotation mark that one line opens and a later line closes may be one cell."""
    unpaired = [number for number, line in enumerate(lines, 1) if line.count('"') % 2]
    opening = next((number for number in unpaired if lines[number - 1].startswith('"')), None)
    if opening and any(number > opening and lines[number - 1].endswith('"') for number in unpaired):
        raise _stray(opening, " If each line is one label, pass delimiter='\\n'.")
    if opening:
        warn(f"The quotation mark on line {opening} is never closed, and is read as part of the label.")


def _with_quotes(table: Table, written: list[str], request: Request) -> Table:
    """Quotation marks work as in CSV. Where they cannot, a file that is often written unquoted is read without them."""
    lines, delimiter, start, spans = table.lines, table.delimiter, 0, {}
    rows = [_SPACES_AFTER_QUOTE.sub(r"\1", line) if line[-1:] == " " else line for line in lines]
    reader: Any = table.cut(written[at] if at > start and line == NO_ROW else line for at, line in enumerate(rows))
    try:
        for end in (reader.line_num for _ in reader):
            if end > start + 1:
                spans[start + 1] = [written[at] if rows[at] == NO_ROW else rows[at] for at in range(start, end)]
                rows[start:end] = ["\n".join(spans[start + 1]), *[NO_ROW] * (end - start - 1)]
            start = end
    except csv.Error:
        return _without_quoting(table, start + 1)
    quoted = table._replace(lines=rows)
    joined, are_alike = _joined_rows(quoted, spans) if spans else (0, False)
    if not joined:
        return quoted
    # A program that quotes cells doubles the marks inside them, and leaves no mark in a cell that it has not quoted.
    marked = [row for row in rows if '"' in row and "\n" not in row]
    has_bare_mark = any(not any(cell.lstrip().startswith('"') for cell in line.split(delimiter)) for line in marked)
    may_be_meant = are_alike and delimiter not in _OFTEN_UNQUOTED
    if are_alike and not may_be_meant and request.column is not None and (has_bare_mark or '""' not in "".join(rows)):
        table = _without_quoting(table, joined)
        warn(f"The quotation mark on line {joined} is read as text, so that each line is a sample.")
        return table
    if not (request.states_layout or (may_be_meant and (request.delimiter or (marked and not has_bare_mark)))):
        more = "" if may_be_meant else ", column= and header="
        raise _stray(joined, f" If it does open a cell of several lines, pass delimiter={delimiter!r}{more}.")
    warn(f"The quoted cell that opens on line {joined} holds lines that look like rows. They are not samples.")
    return quoted


def _without_quoting(table: Table, stray: int) -> Table:
    """Each line as one row. The lines that hold a quotation mark must then be as wide as the rest."""
    lines, mark = table.lines, table.delimiter
    width = usual_width(line.split(mark) for line in lines if line.strip("\n"))[0]
    if mark not in _OFTEN_UNQUOTED or {line.count(mark) + 1 for line in lines if '"' in line} != {max(width, 2)}:
        raise _stray(stray)
    return Table(lines, mark, lambda some: ([unquoted(cell.strip()) for cell in line.split(mark)] for line in some))


def _joined_rows(table: Table, spans: dict[int, list[str]]) -> tuple[int, bool]:
    """The line where a quoted cell opens whose lines are as wide as rows, or 0. And whether they have like cells."""
    kinds = {(at, kind(cell)) for row in table.rows(sampled(table.lines)) for at, cell in enumerate(row.cells) if cell}
    for row, lines in zip(table.rows(list(spans)), spans.values()):
        whole = [cells for cells in (line.split(table.delimiter) for line in lines) if len(cells) == len(row.cells)]
        alike = [cells for cells in whole if kinds & set(enumerate(kind(cell.strip()) for cell in cells))]
        # Unlike commas, other marks are too rare in text to make every line whole by chance.
        if 2 * len(alike) > len(lines) or (table.delimiter != "," and len(whole) == len(lines)):
            return row.line, 2 * len(alike) > len(lines)
    return 0, False


def _stray(line: int, more: str = "") -> ValueError:
    return ValueError(
        f"line {line} has a stray quotation mark, which would join several lines into one cell. "
        f"Remove the mark, or quote the whole cell and double the marks inside it.{more}"
    )
