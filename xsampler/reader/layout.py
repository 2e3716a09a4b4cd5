"""Finding, from a sample of the rows, where the samples begin and which cell of each is wanted."""

from __future__ import annotations

from typing import NamedTuple

from ..inputs.arguments import shown
from ..system.stack import warn
from .cells import Request, Row, has_path, is_number, is_path, key, usual_width
from .header import header_and_body, is_for_samples
from .table import Table
from .unasked import candidates


class Layout(NamedTuple):
    above: int  # the line of the header or of the last title, or 0
    header: list[str]  # its cells, or none
    position: int  # the wanted cell
    width: int  # the number of cells in a whole row
    named: int  # that number, less the columns at the end that have no name
    is_known: bool  # whether the user or the header named the column


def layout_of(table: Table, sample: list[int], request: Request) -> Layout:
    rows = list(filter(table.is_filled, table.rows(sample)))
    if not rows:
        raise ValueError("it is empty. Pass a file with a line for each sample.")
    width = usual_width(row.cells for row in rows)[0]
    header, body = header_and_body(rows, width, request)
    if not body:
        raise ValueError("it has a header and no rows. Pass a file with a line for each sample.")
    skipped, body = rows[: -len(body)], [padded(row, width, request) for row in body]
    names = _names(header, body, width, table.delimiter) if header else []
    are_words = not any(is_number(cell) or is_path(cell) for cell in [*names, *body[0].cells])
    if header and request.header and len(names) == 1 < width and are_words:
        warn(
            f"Line {header.line} is taken as the header, but has one cell. If it is a title, pass column= with a name."
        )
    least = width if request.header and isinstance(request.column, int) else 0  # Then the names need not match.
    whole = max(least, len(names)) or usual_width(row.cells for row in body)[0]
    position, is_known = _position(names, body, width, whole, request)
    if not isinstance(request.column, str) and position < len(body[0].cells):
        _warn_of_skipped(skipped, header, body[0].cells, position, request)
    named = max((at + 1 for at, name in enumerate(names) if name), default=0)
    named = named if position < named < len(names) else whole
    return Layout(skipped[-1].line if skipped else 0, header.cells if header else [], position, whole, named, is_known)


def padded(row: Row, width: int, request: Request) -> Row:
    """A path that stands alone is a sample with no labels."""
    is_alone = request.separator and width > len(row.cells) == 1 and has_path(row.cells)
    return Row(row.line, [*row.cells, ""]) if is_alone else row


def uneven(row: Row, width: int, request: Request) -> ValueError:
    return ValueError(
        f"line {row.line} has {len(row.cells)} cells, not {width}: {shown(' | '.join(row.cells))}. Mend it if it is a "
        "sample, and remove it if it is a title."
        + (" If it is cut in the wrong places, pass delimiter=." if request.delimiter is None else "")
        + (" To read only one of its cells, pass column=." if request.column is None else "")
    )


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


def _position(names: list[str], body: list[Row], width: int, whole: int, request: Request) -> tuple[int, bool]:
    column, first = request.column, shown(names or body[0].cells)
    if isinstance(column, int):
        if not -width <= column < max(width, len(names)):
            raise ValueError(
                f"column={column}, but it has {width} column(s). Check delimiter=, or pass a lower number."
            )
        return column + width if column < 0 else column, True
    found, keys = request.places(names), list(map(key, names))
    if isinstance(column, str) and len(found) != 1:
        problem = "several columns" if found else "no column"
        raise ValueError(f"it has {problem} named {column!r}: it begins {first}. Pass its number, or delimiter=.")
    if column is None and width > 2 and is_number(dict(zip(keys, body[0].cells)).get("x", "")):
        found = [place for place in found if keys[place] != "y"]  # Beside numbers named "x", it is a coordinate.
    for row in (row for row in body if not found and (len(row.cells) < whole or any(row.cells[whole:]))):
        raise uneven(row, whole, request)  # With no column to go by, every row must be whole.
    places = found or candidates(names, list(zip(*(row.cells for row in body)))[:width], request)
    if len(places) != 1:
        raise ValueError(
            f"it is not clear which column holds the {request.content}: it begins {first}. "
            "Pass column= with its name, or its number from 0."
        )
    return places[0], bool(found)


def _warn_of_skipped(rows: list[Row], header: Row | None, first: list[str], at: int, request: Request) -> None:
    """A title may be a sample if it looks like the first one. So may a header such as "b,2,y"."""
    for row in rows:
        line, cells = row
        is_sure = row is header and (request.header or not request.places(cells) or not any(map(is_number, cells)))
        is_whole = not is_sure and len(cells) >= len(first) and cells[at]
        if is_whole and (is_number(cells[at]), has_path(cells)) == (is_number(first[at]), has_path(first)):
            way_out = "comment='#'" if cells[0][:1] == "#" else "column= with a name"
            text = shown(" | ".join(cells))
            return warn(
                f"Line {line} is skipped: {text}. If it is a sample, pass header=False. If not, pass {way_out}."
            )
