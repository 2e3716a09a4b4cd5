"""Taking one column from a table. Where a wrong guess would shift the rows, it refuses."""

from __future__ import annotations

import re

from ..inputs.arguments import shown
from ..system.stack import warn
from .cells import TITLE_LINES, Request, Row, has_path, is_number, key, kind, usual_width
from .header import header_and_body, is_for_samples
from .unasked import candidates

_TOTALS = re.compile(r"((grand|sub)?totals?|sum|合计|总计|小计|总和)[:\uff1a]?")


def column_cells(rows: list[Row], delimiter: str, request: Request) -> list[tuple[int, str]]:
    """The line and the text of each sample's cell."""
    filled = [row for row in rows if any(row.cells) or (row.cells and delimiter == "\n")]
    if not filled:
        raise ValueError("it is empty. Pass a file with a line for each sample.")
    width = usual_width(row.cells for row in filled)[0]
    header, body = header_and_body(filled, width, request)
    if not body:
        raise ValueError("it has a header and no rows. Pass a file with a line for each sample.")
    if request.separator and width > 1:  # A path that stands alone is a sample with no labels.
        body = [Row(line, [*cells, ""] if len(cells) == 1 and has_path(cells) else cells) for line, cells in body]
    names = _names(header, body, width, delimiter) if header else []
    position = _position(names, body, width, request)
    skips_header = request.header and isinstance(request.column, int)  # Its names then need not match the columns.
    _check_widths(body, position, max(width, len(names)) if skips_header else len(names), delimiter, request)
    _check_ends(body, position, request)
    if header is None and request.header is None:
        _check_first_is_sample(body, position, request)
    if max(width, len(names)) == 1:
        line_above = filled[-len(body) - 1].line if len(filled) > len(body) else 0
        _check_no_gaps([line_above, *(row.line for row in body)])
    for row in body:
        if header and row.cells == header.cells:
            raise ValueError(f"line {row.line} repeats the header, as if files were joined. Remove that line.")
    hollow = [line for line, cells in rows if len(cells) > 1 and not any(cells)]
    hollow = [line for line in hollow if body[0].line < line < body[-1].line]
    if hollow and not any(has_path(row.cells) for row in body):
        warn(f"Line {hollow[0]} has only empty cells, and is not counted as a sample.")
    return [(line, cells[position]) for line, cells in body]


def _names(header: Row, body: list[Row], width: int, delimiter: str) -> list[str]:
    """The columns' names. "Bald Male" above "a.jpg 1 -1" leaves the first column without one."""
    names, widest = header.cells, max(len(row.cells) for row in body)
    if names[0] == "#" and len(names) > widest:  # np.savetxt writes "# id label". A longer line is only a comment.
        return names[1:] if len(names) == widest + 1 else []
    if delimiter == " " and len(names) > widest:
        raise ValueError(f"the header on line {header.line} has more words than any row. Write each name as one word.")
    if len(names) != width - 1 or delimiter not in " \t" or is_for_samples(names[0]):
        return names
    numeric = all(len(cells) == width and all(map(is_number, cells[1:])) for _, cells in body)
    return ["", *names] if numeric and not is_number(body[0].cells[0]) else names


def _position(names: list[str], body: list[Row], width: int, request: Request) -> int:
    column, first = request.column, shown(names or body[0].cells)
    if isinstance(column, int):
        if not -width <= column < max(width, len(names)):
            raise ValueError(f"column={column}, but it has {width} columns. Pass a number below that, or delimiter=.")
        return column + width if column < 0 else column
    found, keys = request.places(names), list(map(key, names))
    if isinstance(column, str) and len(found) != 1:
        problem = "several columns" if found else "no column"
        raise ValueError(f"it has {problem} named {column!r}: it begins {first}. Pass a column's number.")
    if column is None and width > 2 and is_number(dict(zip(keys, body[0].cells)).get("x", "")):
        found = [place for place in found if keys[place] != "y"]  # Beside numbers named "x", it is a coordinate.
    if not found:
        _check_widths(body, 0, len(names), "", request)  # With no column to go by, every row must be whole.
        found = candidates(names, list(zip(*(row.cells for row in body)))[:width], request)
    if len(found) != 1:
        raise ValueError(
            f"it is not clear which column holds the {request.content}: it begins {first}. "
            "Pass column= with its name, or its number from 0."
        )
    return found[0]


def _check_widths(body: list[Row], position: int, named: int, delimiter: str, request: Request) -> None:
    """A row may lack cells after the one that is wanted. Spare cells, or gaps among spaces, may have shifted it."""
    width = named or usual_width(row.cells for row in body)[0]
    odd = [row for row in body if len(row.cells) < max(width, position + 1) or any(row.cells[width:])]
    kinds = {kind(cells[position]) for _, cells in body if position < len(cells) == width} if odd else set()
    before = (cell for row in body for cell in row.cells[1 : position + 1])
    numbers_line_up = bool(odd and (position or request.delimiter)) and all(map(is_number, before))
    column_is_known = request.column is not None or (named and delimiter)
    for line, cells in odd:
        is_past_header = named > 0 and len(cells) > named
        if len(cells) <= position or is_past_header or cells[0].startswith("#"):
            readable = False
        elif delimiter == " ":  # Any word may be the missing one, so only numbers are trusted.
            readable = numbers_line_up
        elif len(cells) < width and (named or len(cells) > 1):  # With no header, a lone cell may be a title.
            readable = True
        else:  # The cell must look like those of whole rows.
            readable = kind(cells[position]) in kinds
        if not (readable and column_is_known):
            raise ValueError(
                f"line {line} has {len(cells)} cells, not {width}: {shown(' | '.join(cells))}. Mend it if it is a "
                "sample, and remove it if it is a title. If it is cut in the wrong places, pass delimiter=."
                + (" To read only one of its cells, pass column=." if request.column is None else "")
            )
    spare = next((row.line for row in odd if len(row.cells) > width), None)
    if spare:
        warn(f"Line {spare} has more cells than most lines. They are ignored, even if they belong to the label.")


def _check_ends(body: list[Row], position: int, request: Request) -> None:
    """The first row could be a title, and the last could be a total. With `column`, a missing path only warns."""
    last = body[-1]
    for place, cell in enumerate(last.cells):
        if place != position and _TOTALS.fullmatch(key(cell)) and not has_path(last.cells):
            others = [text for row in body[:-1] for text in row.cells[place : place + 1]]
            if others and not any(text.isalpha() for text in others):  # Among words, "total" is one more word.
                raise ValueError(f"line {last.line} looks like a total, not a sample: {shown(cell)}. Remove it.")
    ends = [row for row in ([last] if request.header is False else [body[0], last]) if not has_path(row.cells)]
    if ends and sum(not has_path(row.cells) for row in body) <= min(TITLE_LINES, len(body) / 3):
        problem = f"{ends[0].line} has no path, unlike the rest: {shown(' | '.join(ends[0].cells))}"
        if request.column is None:
            raise ValueError(f"line {problem}. Remove it if it is a title or a total; pass column= if it is a sample.")
        warn(f"Line {problem}. It is read as a sample. Remove it if it is a title or a total.")


def _check_first_is_sample(body: list[Row], position: int, request: Request) -> None:
    """A first row of words could be a header if its label comes nowhere else, as "species" above "cat" and "dog"."""
    (line, first), label = body[0], body[0].cells[position]
    if first == ["0"]:  # pandas' name for an unnamed column, if the cells below are words
        could_be_name = not any(re.match(r"[\d\[]", cells[0]) or is_number(cells[0]) for _, cells in body[1:])
    else:
        is_list = re.fullmatch(r"\[.*\]|[\d ,;|]*", label)
        could_be_name = not (is_list or has_path(first) or any(map(is_number, first)))
    labels_below = {cells[position] for _, cells in body[1:]} if could_be_name else set()
    if not labels_below or label in labels_below:
        return
    name = shown(label)
    if request.column is None:
        raise ValueError(
            f"line {line} could be a header or a sample: {name} comes nowhere else. "
            "Pass header=True if it is a header, or header=False if it is a sample."
        )
    if len(first) > 1:
        warn(f"Line {line} is read as a sample. If it is a header, pass column={name}. If not, pass header=False.")


def _check_no_gaps(lines: list[int]) -> None:
    """In a single column a blank line may be a sample with no label, unless the whole file is double-spaced."""
    gaps = [after - before for before, after in zip(lines, lines[1:])]
    if len(gaps) > 2 and set(gaps[1:]) == {2} and gaps[0] <= 2:
        return
    for line, gap in zip(lines, gaps):
        if gap > 1:
            raise ValueError(
                f"line {line + 1} is blank, which could be a sample with no label; skipping it would shift every "
                "later row. Remove the line, or give it a label. For an empty set of labels, write []."
            )
