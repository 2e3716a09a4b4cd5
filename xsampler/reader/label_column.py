"""Finding the header and the column in a table. Where a wrong guess would shift the rows, it refuses."""

from __future__ import annotations

import re

from ..inputs.arguments import shown
from ..system.stack import warn
from .cells import TITLE_LINES, Request, Row, has_path, is_file_name, is_number, is_path, key, kind, usual_width

_SAMPLE_NAMES = re.compile(r"(image|img|file|sample)(s|id|path|name)?|path|index|(图片|图像|文件)(名|名称|路径)?|路径|")
_ID_NAMES = re.compile(r".*id|name|名|名称|序号|编号")
_NO_NAMES = ("", "na", "n/a", "nan", "none", "null")  # a missing value, which is no header
_TOTALS = re.compile(r"((grand|sub)?totals?|sum|合计|总计|小计|总和)[:\uff1a]?")


def column_cells(rows: list[Row], delimiter: str, request: Request) -> list[tuple[int, str]]:
    """The line and the text of each sample's cell."""
    filled = [row for row in rows if any(row.cells) or (row.cells and delimiter == "\n")]
    if not filled:
        raise ValueError("it is empty. Pass a file with a line for each sample.")
    width = usual_width(row.cells for row in filled)[0]
    if request.delimiter is None and delimiter != "\n":  # A delimiter was found, even if most rows lack a second cell.
        width = max(width, 2)
    header, body = _header_and_body(filled, width, request)
    if not body:
        raise ValueError("it has a header and no rows. Pass a file with a line for each sample.")
    if request.separator:  # A path that stands alone is a sample with no labels.
        body = [
            Row(line, [*cells, ""] if len(cells) == 1 < width and has_path(cells) else cells) for line, cells in body
        ]
    names = _names(header, body, width, delimiter)
    position = _position(names, body, width, request)
    _check_widths(body, position, max(width, len(names)) if request.header else len(names), delimiter, request)
    _check_ends(body, position, header is None, request)
    if max(width, len(names)) == 1:
        _check_no_gaps([row.line for row in filled[max(len(filled) - len(body) - 1, 0) :]], len(filled) == len(body))
    for row in body:
        if header and row.cells == header.cells:
            raise ValueError(f"line {row.line} repeats the header, as if files were joined. Remove that line.")
    hollow = [row.line for row in rows if row.line > body[0].line and len(row.cells) > 1 and not any(row.cells)]
    if hollow and hollow[0] < body[-1].line and not any(has_path(row.cells) for row in body):
        warn(f"Line {hollow[0]} has only empty cells, and is not counted as a sample.")
    return [(row.line, row.cells[position]) for row in body]


def _header_and_body(rows: list[Row], width: int, request: Request) -> tuple[Row | None, list[Row]]:
    start = next((n for n, row in enumerate(rows) if not _is_title(row, rows, width, request)), 0)
    is_first = request.header and all(rows[start].cells) and not isinstance(request.column, str)
    named = None if request.header is False or is_first else _named_header(rows, width, request)
    if named is not None:
        return rows[named], rows[named + 1 :]
    if request.header and start and has_path(rows[start].cells):  # The header was short, and passed for a title.
        return rows[start - 1], rows[start:]
    if request.header or (request.header is None and _starts_with_header(rows[start:], width)):
        return rows[start], rows[start + 1 :]
    return None, rows[start:]


def _is_title(row: Row, rows: list[Row], width: int, request: Request) -> bool:
    """A comment. Once a column is asked for, also a short line that is plainly no sample, such as a root folder."""
    first, below = row.cells[0], rows[-1].cells[0]
    if first.startswith("#"):
        return len(row.cells) != width or (first.startswith("# ") and request.header is not False)
    if request.column is None or len(row.cells) >= width or is_file_name(first):
        return False
    is_count = first in (str(len(rows) - 1), str(len(rows) - 2)) and not is_number(below)
    is_folder = is_path(first) and not is_path(below)
    return is_file_name(below) or (len(row.cells) == 1 and (is_count or is_folder))


def _named_header(rows: list[Row], width: int, request: Request) -> int | None:
    """The row that holds the column's name, or a usual one, if no row above it could be a sample."""
    for number, row in enumerate(rows[:TITLE_LINES]):
        places = request.places(row.cells)
        if not places or len(row.cells) < max(width - 1, min(width, 2)) or has_path(row.cells):
            continue
        place, asked = places[0], isinstance(request.column, str)
        others = [key(cell) for at, cell in enumerate(row.cells) if at not in places]
        if not number and (asked or (others and all(_SAMPLE_NAMES.fullmatch(k) or k == "id" for k in others))):
            return number
        above, below = (
            [one.cells for one in part if len(one.cells) >= max(width, place + 1)]
            for part in (rows[:number], rows[number + 1 :])
        )
        labels = {cells[place] for cells in below}
        by_path = bool(below) and all(map(has_path, below))
        for cells in filter(all, above):
            if has_path(cells) if by_path else cells[place] in labels | {row.cells[place]} or is_number(cells[place]):
                return None
        is_class = row.cells[place] in labels and not all(map(is_number, labels - {*row.cells}))  # as "y" beside "n"
        if asked or not is_class:
            return number
    return None


def _starts_with_header(rows: list[Row], width: int) -> bool:
    """Whether the first row has words over numbers or paths, or is what pandas writes for unnamed columns."""
    first, rest = rows[0].cells, [row.cells for row in rows[1:]]
    if not rest or has_path(first) or len(first) < width:
        return False
    columns = list(zip(*rest))
    over_numbers = [name for name, cells in zip(first, columns) if all(map(is_number, cells))]
    over_paths = all(map(has_path, rest))
    over_words = over_paths or (len(first) > 1 and any(not any(map(is_number, cells)) for cells in columns))
    if over_words and first == list(map(str, range(len(first)))):
        return True
    if not first[0] and columns[0] == tuple(map(str, range(len(rest)))):
        return True
    if any(re.match(r"[\d\[]", name) or (name and name in cells) for name, cells in zip(first, columns)):
        return False
    return over_paths or any(not is_number(name) and name.casefold() not in _NO_NAMES for name in over_numbers)


def _names(header: Row | None, body: list[Row], width: int, delimiter: str) -> list[str]:
    """The columns' names. Above rows like "a.jpg 1 -1", the header may leave the first column without one."""
    if header is None:
        return []
    names, first = header.cells, key(header.cells[0])
    if delimiter == " " and len(names) > max(len(row.cells) for row in body):
        raise ValueError(f"the header on line {header.line} has more words than any row. Write each name as one word.")
    if len(names) == width - 1 and not (_SAMPLE_NAMES.fullmatch(first) or _ID_NAMES.fullmatch(first)):
        numeric = all(len(row.cells) == width and all(map(is_number, row.cells[1:])) for row in body)
        if numeric and delimiter in " \t" and not is_number(body[0].cells[0]):
            return ["", *names]
    return names


def _position(names: list[str], body: list[Row], width: int, request: Request) -> int:
    column, first = request.column, shown(names or body[0].cells)
    if isinstance(column, int):
        if not -width <= column < max(width, len(names)):
            raise ValueError(f"column={column}, but it has {width} columns. Pass a number from 0 to {width - 1}.")
        return column + width if column < 0 else column
    found = request.places(names)
    if isinstance(column, str) and len(found) != 1:
        problem = "several columns" if found else "no column"
        raise ValueError(f"it has {problem} named {column!r}: it begins {first}. Pass a column's number.")
    keys = list(map(key, names))
    if column is None and "x" in keys and width > 2 and is_number([*body[0].cells, *keys][keys.index("x")]):
        found = [place for place in found if keys[place] != "y"]  # It is a coordinate.
    if not found:
        _check_widths(body, 0, len(names), "", request)  # With no column to go by, every row must be whole.
        found = _candidates(keys, list(zip(*(row.cells for row in body)))[:width])
    if len(found) != 1:
        raise ValueError(
            f"it is not clear which column holds the {request.content}: it begins {first}. "
            "Pass column= with its name, or its number from 0."
        )
    return found[0]


def _candidates(keys: list[str], columns: list[tuple[str, ...]]) -> list[int]:
    """The columns that could be meant: all but those that are empty, or that only say which sample a row is."""
    found, ids, after_path = [], [], False
    for place, (name, cells) in enumerate(zip([*keys, *["_"] * len(columns)], columns)):
        distinct, paths = len(set(cells)) == len(cells), all(map(is_path, cells))
        named = _SAMPLE_NAMES.fullmatch(name) or (distinct and not after_path and _ID_NAMES.fullmatch(name))
        after_path = after_path or paths
        if paths or not any(cells) or (named and len(columns) > 1):
            continue
        found.append(place)
        if distinct and (_are_ids(place, name, columns) or not (after_path or any(map(is_number, cells)))):
            ids.append(place)
    rest = [place for place in found if place not in ids]
    return rest if len(rest) == 1 and len(set(columns[rest[0]])) < len(columns[0]) else found


def _are_ids(place: int, name: str, columns: list[tuple[str, ...]]) -> bool:
    """Numbers that never repeat may be weights or lengths, unless they count the rows or stand unnamed beside text."""
    cells, unnamed = columns[place], name == "_"
    if not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return False
    if unnamed and (not place or len(columns) == 2) and not any(map(is_number, columns[-1 - place])):
        return True
    start = int(cells[0])
    counts = list(map(int, cells)) == list(range(start, start + len(cells)))
    return counts and (start == 0 or (place == 0 and (start == 1 or unnamed)))


def _check_widths(body: list[Row], position: int, named: int, delimiter: str, request: Request) -> None:
    """A row may lack cells after the one that is wanted. Spare cells, or gaps among spaces, may have shifted it."""
    width = named or usual_width(row.cells for row in body)[0]
    odd = [row for row in body if len(row.cells) < max(width, position + 1) or any(row.cells[width:])]
    kinds = {kind(row.cells[position]) for row in body if position < len(row.cells) == width} if odd else set()
    for line, cells in odd:
        if len(cells) <= position:
            readable = False
        elif delimiter == " " and not named:
            readable = position > 0 and all(map(is_number, cells[1 : position + 1]))
        elif delimiter == " " or len(cells) > width:
            readable = len(cells) <= (named or len(cells)) and kind(cells[position]) in kinds
        else:
            readable = not cells[0].startswith("#") and (len(cells) > 1 or named > 0 or has_path(cells))
        if not readable or not (request.column is not None or (named and delimiter)):
            raise ValueError(
                f"line {line} has {len(cells)} cells, not {width}: {shown(' | '.join(cells))}. Mend it if it is a "
                "sample, and remove it if it is a title. If it is cut in the wrong places, pass delimiter=."
                + (" To read only one of its cells, pass column=." if request.column is None else "")
            )
    spare = next((row.line for row in odd if len(row.cells) > width), None)
    if spare:
        warn(f"Line {spare} has more cells than most lines. They are ignored, even if they belong to the label.")


def _check_ends(body: list[Row], position: int, headless: bool, request: Request) -> None:
    """The first row could be a header or a title, and the last could be a total. With `column`, a doubt only warns."""
    first, last = body[0], body[-1]
    for place, cell in enumerate(last.cells):
        if place != position and _TOTALS.fullmatch(key(cell)) and not has_path(last.cells):
            others = [text for row in body[:-1] for text in row.cells[place : place + 1]]
            if others and not any(text.isalpha() for text in others):
                raise ValueError(f"line {last.line} looks like a total, not a sample: {shown(cell)}. Remove it.")
    strays = [row for row in body if not has_path(row.cells)]
    ends = [last] if request.header is False else [first, last]
    for row in (row for row in ends if len(strays) <= min(TITLE_LINES, len(body) / 3) and row in strays):
        problem = f"{row.line} has no path, unlike the rest: {shown(' | '.join(row.cells))}"
        if request.column is None:
            raise ValueError(f"line {problem}. Remove it if it is a title or a total; pass column= if it is a sample.")
        warn(f"Line {problem}. It is read as a sample. Remove it if it is a title or a total.")
    if headless and request.header is None and _could_be_header(body, position):
        label = shown(first.cells[position])
        if request.column is None:
            raise ValueError(
                f"line {first.line} could be a header or a sample: {label} comes nowhere else. "
                "Pass header=True if it is a header, or header=False if it is a sample."
            )
        if len(first.cells) > 1:
            warn(
                f"Line {first.line} is read as a sample. If it is a header, pass column={label}. "
                "If it is not, pass header=False."
            )


def _could_be_header(rows: list[Row], position: int) -> bool:
    first, label = rows[0].cells, rows[0].cells[position]
    if first == ["0"] and len(rows) > 1:  # pandas' name for an unnamed column
        return not any(re.match(r"[\d\[]", row.cells[0]) or is_number(row.cells[0]) for row in rows[1:])
    if not label or len(rows) == 1 or has_path(first) or any(map(is_number, first)):
        return False
    return not re.fullmatch(r"\[.*\]|[\d ,;|]+", label) and all(row.cells[position] != label for row in rows[1:])


def _check_no_gaps(lines: list[int], from_top: bool) -> None:
    """In a single column a blank line may be a sample with no label, unless the whole file is double-spaced."""
    lines = [0, *lines] if from_top else lines
    gaps = [after - before for before, after in zip(lines, lines[1:])]
    if len(gaps) > 2 and set(gaps[1:]) == {2} and gaps[0] <= 2:
        return
    for line, gap in zip(lines, gaps):
        if gap > 1:
            raise ValueError(
                f"line {line + 1} is blank, which could be a sample with no label; skipping it would shift every "
                "later row. Remove the line, or give it a label. For an empty set of labels, write []."
            )
