"""Taking one column from every row, in one pass. Only the rows that do not fit the layout are looked at singly."""

from __future__ import annotations

import re
from itertools import chain, islice
from typing import Callable

import numpy as np

from ..inputs.arguments import shown
from ..system.stack import warn
from .cells import TITLE_LINES, Request, Row, has_path, is_number, key, kind
from .label_values import Column, coded
from .layout import Layout, layout_of, padded, uneven
from .table import NO_ROW, Table, sampled

_TOTALS = re.compile(r"((grand|sub)?totals?|sum|合计|总计|小计|总和)[:\uff1a]?")


def column_of(table: Table, request: Request) -> Column:
    layout = layout_of(table, sampled(table.lines), request)
    column = _of_whole_rows(table, layout)
    if request.header is None and layout.header and not isinstance(request.column, str):
        # The header was a guess. It may be a sample after all, if its name or some other word comes further down.
        words = layout.header[layout.position :][:1], [*islice((t for t in column.texts if t and not is_number(t)), 1)]
        lines = [line for texts in words for line in column.lines[column.rows_with(texts)[:1]].tolist()]
        if not {*lines} <= {*sampled(table.lines)}:
            layout = layout_of(table, sampled(table.lines, lines), request)
            column = _of_whole_rows(table, layout)
    column, empty = _with_other_rows(column, table, layout, request)
    _check_empty_rows(empty, column, table, layout, request)
    named_alike = table.rows(column.lines[column.rows_with(layout.header[layout.position :][:1])])
    again = next((row.line for row in named_alike if row.cells == layout.header), None)
    if again and not request.states_layout:
        raise ValueError(f"line {again} repeats the header, as if files were joined. Remove that line.")
    if again:
        warn(f"Line {again} repeats the header, as if files were joined. It is read as a sample.")
    _check_ends(column, table, layout.position, request)
    if not layout.header and request.header is None:
        _check_first_is_sample(next(table.rows(column.lines)), column, request)
    return column


def _of_whole_rows(table: Table, layout: Layout) -> Column:
    """A cell for each line. Any line that is not a whole row gets the empty text, whose code is 0."""
    position, width, named = layout.position, layout.width, layout.named
    cells = (
        row[position].strip() if len(row) == width > position and (named == width or not any(row[named:])) else ""
        for row in table.cut(islice(table.lines, layout.above, None))
    )
    texts, codes = coded(chain([""], cells))
    return Column(texts, codes[1:], np.arange(layout.above + 1, len(table.lines) + 1), table.delimiter)


def _with_other_rows(column: Column, table: Table, layout: Layout, request: Request) -> tuple[Column, list[Row]]:
    """The finished column, and the rows that are no samples because they are empty."""
    code_of, codes = {text: code for code, text in enumerate(column.texts[1:])}, column.codes - 1
    empty, spare, is_readable, position = [], 0, None, layout.position
    for row in table.rows([line for line in column.lines[codes < 0].tolist() if table.lines[line - 1] != NO_ROW]):
        if not table.is_filled(row):
            empty.append(row)
            continue
        cells = padded(row, layout.width, request).cells
        if len(cells) < max(layout.width, position + 1) or any(cells[layout.width :]):
            is_readable = is_readable or _test_of_uneven_rows(column, table, layout, request)
            if len(cells) <= position or not is_readable(cells):
                raise uneven(row, layout.width, request)
        spare = spare or (row.line if any(cells[layout.named :]) else 0)
        codes[row.line - layout.above - 1] = code_of.setdefault(cells[position], len(code_of))
    if spare:
        warn(f"Line {spare} has more cells than the table has columns. They are ignored, even if they are labels.")
    return Column(list(code_of), codes[codes >= 0], column.lines[codes >= 0], table.delimiter), empty


def _test_of_uneven_rows(column: Column, table: Table, layout: Layout, request: Request) -> Callable[[list[str]], bool]:
    """A row may lack cells after the one that is wanted. Spare cells, or gaps among spaces, may have shifted it."""
    position, kinds = layout.position, set(map(kind, column.texts))
    before = (cell for row in table.rows(column.lines) for cell in padded(row, 2, request).cells[1 : position + 1])
    numbers_line_up = table.delimiter == " " and bool(position or request.delimiter) and all(map(is_number, before))

    def is_readable(cells: list[str]) -> bool:
        is_spare, is_lone = len(cells) > layout.width, len(cells) == 1 and not layout.header  # It may be a title.
        if not layout.is_known or (is_spare and layout.header) or (cells[0][:1] == "#" and request.comment is None):
            return False
        if request.states_layout and request.number >= 0 and not (layout.header or is_lone or (is_spare and position)):
            return True
        if table.delimiter == " ":  # Any word may be the missing one, so only numbers are trusted.
            return numbers_line_up
        return not (is_spare or is_lone) or kind(cells[position]) in kinds  # It must look like those of whole rows.

    return is_readable


def _check_empty_rows(empty: list[Row], column: Column, table: Table, layout: Layout, request: Request) -> None:
    """In a single column a blank line may be a sample with no label, unless the whole file is double-spaced."""
    lines, is_below_comment = column.lines, not layout.header and table.lines[0] == NO_ROW
    top = layout.above if layout.width == 1 and not is_below_comment else lines[0]
    is_double_spaced = len(lines) > 2 and (np.diff(lines) == 2).all() and lines[0] - top <= 2
    for line, cells in (row for row in empty if top < row.line < lines[-1]):
        if layout.width == 1 and not is_double_spaced:
            raise ValueError(
                f"line {line} is blank, which could be a sample with no label; skipping it would shift every "
                "later row. Remove the line, or give it a label. For an empty set of labels, write []."
            )
        if len(cells) > 1:
            if not any(has_path(row.cells) for row in table.rows(lines)):
                warn(f"Line {line} has only empty cells, and is not counted as a sample.")
            return


def _check_ends(column: Column, table: Table, position: int, request: Request) -> None:
    """The first row could be a title, and the last could be a total. With `column`, a missing path only warns."""
    first, last = table.rows(column.lines[[0, -1]])
    for place, cell in enumerate([] if request.states_layout else last.cells):
        if place != position and _TOTALS.fullmatch(key(cell)) and not has_path(last.cells):
            others = (text for row in table.rows(column.lines[:-1]) for text in row.cells[place : place + 1])
            if first != last and not any(map(str.isalpha, others)):  # Among words, "total" is one more word.
                way_out = "Remove it. If it is a sample, pass column=, delimiter= and header=."
                raise ValueError(f"line {last.line} looks like a total, not a sample: {shown(cell)}. {way_out}")
    ends = [first] * (request.header is not False) + [last] * (not request.states_layout)
    ends = [row for row in ends if not has_path(row.cells)]
    pathless = (row for row in table.rows(column.lines) if not has_path(row.cells))
    if ends and len([*islice(pathless, TITLE_LINES + 1)]) <= min(TITLE_LINES, len(column.lines) / 3):
        problem = f"{ends[0].line} has no path, unlike the rest: {shown(' | '.join(ends[0].cells))}"
        if request.column is None:
            raise ValueError(f"line {problem}. Remove it if it is a title or a total; pass column= if it is a sample.")
        warn(f"Line {problem}. It is read as a sample. Remove it if it is a title or a total.")


def _check_first_is_sample(row: Row, column: Column, request: Request) -> None:
    """A first row of words could be a header if its label comes nowhere else, as "species" above "cat" and "dog"."""
    (line, first), label = row, column.texts[column.codes[0]]
    if first == ["0"]:  # pandas' name for an unnamed column, if the cells below are words
        could_be_name = not any(re.match(r"[\d\[]", text) or is_number(text) for text in column.texts if text != "0")
    else:
        is_list = re.fullmatch(r"\[.*\]|[\d ,;|]*", label)
        could_be_name = not (is_list or has_path(first) or any(map(is_number, first)))
    if not could_be_name or len(column.codes) == 1 or column.codes[0] in column.codes[1:]:
        return
    name = shown(label)
    if request.column is None:
        raise ValueError(
            f"line {line} could be a header or a sample: {name} comes nowhere else. "
            "Pass header=True if it is a header, or header=False if it is a sample."
        )
    if len(first) > 1:
        warn(f"Line {line} is read as a sample. If it is a header, pass column={name}. If not, pass header=False.")
