"""Finding the header and the column of labels in a table. Where a wrong guess would shift the rows, it refuses."""

from __future__ import annotations

import re
import warnings

from ..inputs.arguments import shown
from .table import Row, is_number, is_path, usual_width

_LABEL_NAMES = re.compile(r"(label|class|target|category)(s|es|id|idx|index|name)?|y|标签|类别|分类|类")
_OTHER_NAMES = re.compile(r"(image|img|file|sample)?(s|id|path|name)?|index|(图片|图像|文件)?(名|名称|路径)?")
_NO_NAMES = ("", "na", "n/a", "nan", "none", "null")  # a missing value, which is no header
_TOTALS = re.compile(r"((grand|sub)?totals?|sum|合计|总计|小计|总和)[:\uff1a]?")
_TITLE_LINES = 20


def label_cells(rows: list[Row], column: int | str | None) -> list[tuple[int, str]]:
    """The line and the text of each sample's label."""
    filled = [row for row in rows if row.cells]
    if not filled:
        raise ValueError("it is empty. Pass a file with a line for each sample.")
    width, _ = usual_width([row.cells for row in filled])
    named = _named_header(filled, width, column)
    # Only comments may stand above a table that has no header we know.
    start = next((n for n, row in enumerate(filled) if not _is_comment(row, width)), 0) if named is None else named
    body = filled[start + (named is not None) :]
    if not body:
        raise ValueError("it has a header and no rows. Pass a file with a line for each sample.")
    for row in body:
        _check_width(row, width)
    header = None if named is None else filled[named]
    if header is None and _starts_with_header(body):
        header, body = body[0], body[1:]
    position = _position(header, body, column)
    _check_last_is_sample(body, position)
    if column is None:
        _check_edges_have_paths(body)
    if header is None and column is None and _could_be_header(body, position):
        label = shown(body[0].cells[position])
        raise ValueError(
            f"line {body[0].line} could be a header or a sample: {label} comes nowhere else. "
            f"Pass column={label} if it is a header, or column={position} if it is a sample."
        )
    _warn_of_doubts(rows, body, position if header is None and width > 1 else None)
    if width == 1:
        _check_no_gaps(filled[start - 1] if start and not header else header, body)
    for row in body:
        if header and row.cells == header.cells:
            raise ValueError(f"line {row.line} repeats the header, as if files were joined. Remove that line.")
    return [(row.line, row.cells[position]) for row in body]


def _key(name: str) -> str:
    return re.sub(r"[\s_#-]", "", name).casefold()


def _is_comment(row: Row, width: int) -> bool:
    return row.cells[0].startswith("# ") or (row.cells[0].startswith("#") and len(row.cells) != width)


def _named_header(rows: list[Row], width: int, column: int | str | None) -> int | None:
    """The row that holds the column's name, or a usual one, if all above it can only be a title."""
    for number, row in enumerate(rows[:_TITLE_LINES]):
        keys = [_key(cell) for cell in row.cells]
        if len(keys) not in (width, width + 1) or any(keys[width:]):
            continue
        if isinstance(column, str):
            places = [place for place, key in enumerate(keys) if key == _key(column)]
        else:
            places = [place for place, key in enumerate(keys) if _LABEL_NAMES.fullmatch(key)]
        if not places or places[0] >= width:
            continue
        if not number and width > 1 and all(_OTHER_NAMES.fullmatch(k) or _LABEL_NAMES.fullmatch(k) for k in keys):
            return number
        above, below = (
            [one for one in part if len(one.cells) == width] for part in (rows[:number], rows[number + 1 :])
        )
        labels = {one.cells[places[0]] for one in below}
        if any(_is_sample(one, places[0], labels | {row.cells[places[0]]}, below) for one in above if all(one.cells)):
            return None
        is_class = row.cells[places[0]] in labels and not isinstance(column, str)  # such as "y" beside "n"
        if not _has_path(row) and not (is_class and not all(map(is_number, labels - {*row.cells}))):
            return number
    return None


def _has_path(row: Row) -> bool:
    return any(map(is_path, row.cells))


def _is_sample(row: Row, position: int, labels: set[str], samples: list[Row]) -> bool:
    if samples and all(map(_has_path, samples)):
        return _has_path(row)
    return row.cells[position] in labels or is_number(row.cells[position])


def _check_width(row: Row, width: int) -> None:
    if len(row.cells) < width or any(row.cells[width:]):
        raise ValueError(
            f"line {row.line} has {len(row.cells)} cells, and most have {width}: {shown(' | '.join(row.cells))}. If it "
            "is a sample, complete it; if it is a title, remove it or pass column= with the name in the header."
        )


def _starts_with_header(rows: list[Row]) -> bool:
    """Whether the first row has words over numbers or paths, or is what pandas writes for unnamed columns."""
    first, rest = rows[0].cells, rows[1:]
    if not rest or _has_path(rows[0]):
        return False
    columns = list(zip(*(row.cells for row in rest)))
    over_numbers = [name for name, cells in zip(first, columns) if all(map(is_number, cells))]
    over_paths = all(map(_has_path, rest))
    numerals = [str(number) for number in range(len(first))]
    over_words = over_paths or (len(first) > 1 and any(not any(map(is_number, cells)) for cells in columns))
    if (over_words and first == numerals) or (not first[0] and columns[0] == tuple(map(str, range(len(rest))))):
        return True
    if any(name[:1].isdigit() or (name and name in cells) for name, cells in zip(first, columns)):
        return False
    return over_paths or any(not is_number(name) and name.casefold() not in _NO_NAMES for name in over_numbers)


def _position(header: Row | None, body: list[Row], column: int | str | None) -> int:
    width = min(len(row.cells) for row in body)
    first = (header or body[0]).cells[:width]
    if isinstance(column, int):
        if not -width <= column < width:
            raise ValueError(f"column={column}, but it has {width} columns. Pass a number from 0 to {width - 1}.")
        return column % width
    if isinstance(column, str):
        found = [place for place, name in enumerate(first) if name == column]
        found = found or [place for place, name in enumerate(first) if _key(name) == _key(column)]
        if header is None or len(found) != 1:
            problem = "several columns" if len(found) > 1 else "no column"
            raise ValueError(f"it has {problem} named {column!r}: it begins {shown(first)}. Pass a column's number.")
        return found[0]
    keys = [_key(name) for name in first] if header else []
    found = [place for place, key in enumerate(keys) if _LABEL_NAMES.fullmatch(key)]
    if "x" in keys and width > 2 and is_number(body[0].cells[keys.index("x")]):  # Then "y" is a coordinate.
        found = [place for place in found if keys[place] != "y"]
    if not found:
        columns = {place: [row.cells[place] for row in body] for place in range(width)}
        found = [place for place, cells in columns.items() if any(cells) and not all(map(is_path, cells))]
        found = [place for place in found if not (header and width > 1 and _OTHER_NAMES.fullmatch(_key(first[place])))]
        if len(found) > 1:  # Columns in which no value repeats hold ids.
            found = [place for place in found if len(set(columns[place])) < len(body)]
    if len(found) != 1:
        raise ValueError(
            f"it is not clear which column holds the labels: it begins {shown(first)}. "
            "Pass column= with its name, or its number from 0."
        )
    return found[0]


def _check_edges_have_paths(rows: list[Row]) -> None:
    strays = [row for row in rows if not _has_path(row)]
    if 0 < len(strays) <= min(_TITLE_LINES, len(rows) / 3) and (strays[0] is rows[0] or strays[-1] is rows[-1]):
        row = strays[0] if strays[0] is rows[0] else strays[-1]
        raise ValueError(
            f"line {row.line} has no path, unlike the rest: {shown(' | '.join(row.cells))}. "
            "Remove it if it is a title or a total; pass column= if it is a sample."
        )


def _check_last_is_sample(rows: list[Row], position: int) -> None:
    """A spreadsheet's total has its name in a column that otherwise holds ids or paths."""
    for place, cell in enumerate(rows[-1].cells):
        if place != position and _TOTALS.fullmatch(_key(cell)) and not _has_path(rows[-1]):
            others = [text for row in rows[:-1] for text in row.cells[place : place + 1]]
            if others and not any(text.isalpha() for text in others):
                raise ValueError(f"line {rows[-1].line} looks like a total, not a sample: {shown(cell)}. Remove it.")


def _could_be_header(rows: list[Row], position: int) -> bool:
    first, label = rows[0], rows[0].cells[position]
    if first.cells == ["0"] and len(rows) > 1:  # pandas' name for an unnamed column
        return not any(is_number(row.cells[0]) for row in rows[1:])
    if not label or len(rows) == 1 or _has_path(first) or any(map(is_number, first.cells)):
        return False
    return all(row.cells[position] != label for row in rows[1:])


def _warn_of_doubts(rows: list[Row], body: list[Row], unnamed_position: int | None) -> None:
    """Where the usual reading is taken, and another would shift the rows."""
    hollow = [row.line for row in rows if row.hollow and body[0].line < row.line < body[-1].line]
    if hollow and not any(map(_has_path, body)):
        warnings.warn(f"Line {hollow[0]} has only empty cells, and is not counted as a sample.", stacklevel=4)
    if unnamed_position is not None and _could_be_header(body, unnamed_position):
        label = shown(body[0].cells[unnamed_position])
        warnings.warn(f"Line {body[0].line} is read as a sample. If it is a header, pass column={label}.", stacklevel=4)


def _check_no_gaps(top: Row | None, rows: list[Row]) -> None:
    """In a single column a blank line may be a sample with no label, unless the whole file is double-spaced."""
    lines = [top.line if top else 0, *(row.line for row in rows)]
    gaps = [after - before for before, after in zip(lines, lines[1:])]
    if len(gaps) > 2 and set(gaps[1:]) == {2} and gaps[0] <= 2:
        return
    for line, gap in zip(lines, gaps):
        if gap > 1:
            raise ValueError(
                f"line {line + 1} is blank, which could be a sample with no label; skipping it would shift every "
                "later row. Remove the line, or give it a label."
            )
