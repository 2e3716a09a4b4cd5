"""Finding where the samples begin, below any titles and the header."""

from __future__ import annotations

import re

from .cells import TITLE_LINES, TOP_LINES, Request, Row, has_path, has_path_like, is_file_name, is_number, is_path, key

SAMPLE_NAMES = re.compile(r"(image|img|file|sample)(s|id|path|name)?|path|index|(图片|图像|文件)(名|名称|路径)?|路径|")
ID_NAMES = re.compile(r".*id|name|名|名称|序号|编号")
_ROOT = re.compile(r"~?/|\w+:[/\\]")
_NO_NAMES = ("", "na", "n/a", "nan", "none", "null")  # a missing value, which is no header


def header_and_body(rows: list[Row], width: int, request: Request) -> tuple[Row | None, list[Row]]:
    start = next((n for n, row in enumerate(rows) if not _is_title(row.cells, rows[-1].cells, width, request)), 0)
    is_whole = len(rows[start].cells) >= width and all(rows[start].cells)  # A title leaves cells empty.
    is_on_top = request.header and is_whole and not isinstance(request.column, str)
    named = None if is_on_top or request.header is False else _named_header(rows, width, request)
    if named is not None:
        return rows[named], rows[named + 1 :]
    if request.header and start and _is_marked_header(rows[start - 1], rows[start:], width):
        start -= 1
    if request.header or (request.header is None and _starts_with_header(rows[start:], width)):
        return rows[start], rows[start + 1 :]
    return None, rows[start:]


def is_for_samples(name: str) -> bool:
    return bool(SAMPLE_NAMES.fullmatch(key(name)) or ID_NAMES.fullmatch(key(name)))


def counts_rows(cells: tuple[str, ...], start: int) -> bool:
    """Only the top is looked at, since a sample leaves out later rows."""
    return all(cell == str(number) for number, cell in enumerate(cells[:TOP_LINES], start))


def _is_title(cells: list[str], last: list[str], width: int, request: Request) -> bool:
    """A comment. With `column`, also a root folder, or any short line above rows that begin with a file's name."""
    if cells[0].startswith("#") and request.comment is None:
        return len(cells) != width or (cells[0].startswith("# ") and request.header is not False)
    if request.column is None or request.header:
        return False
    is_root = _ROOT.match(cells[0]) and not _ROOT.match(last[0])
    return len(cells) < width and bool(is_root or (is_file_name(last[0]) and not is_file_name(cells[0])))


def _is_marked_header(title: Row, rows: list[Row], width: int) -> bool:
    """np.savetxt begins its header with "# ". Such a line is the header if the next one surely is a sample."""
    first = rows[0].cells
    is_sample = (has_path(first) or any(map(is_number, first))) and not _starts_with_header(rows, width)
    return is_sample and len(title.cells) - (title.cells[0] == "#") == width


def _named_header(rows: list[Row], width: int, request: Request) -> int | None:
    """The row that holds the column's name, or a usual one, if no row above it could be a sample."""
    for number, (_, names) in enumerate(rows[:TITLE_LINES]):
        places = request.places(names)
        is_short = len(names) < max(width - 1, min(width, 2))  # Only the first column may lack a name.
        if not places or is_short or has_path_like(names, [row.cells for row in rows[number + 1 :]]):
            continue
        place, asked = places[0], isinstance(request.column, str)
        if number == 0 and (asked or any(name and is_for_samples(name) for name in names)):
            return 0
        whole = max(width, place + 1)
        below = [row.cells for row in rows[number + 1 :] if len(row.cells) >= whole]
        above = [row.cells for row in rows[:number] if len(row.cells) >= whole and all(row.cells)]
        labels = {cells[place] for cells in below}
        if below and all(map(has_path, below)):
            samples_above = any(map(has_path, above))
        else:
            samples_above = any(cells[place] in labels | {names[place]} or is_number(cells[place]) for cells in above)
        numbers = [at for at, name in enumerate(names[:whole]) if is_number(name) and not asked]  # "b,2,y"
        if samples_above or any(is_number(cells[at]) for cells in above for at in numbers):
            return None
        is_class = names[place] in labels and not all(map(is_number, labels - {*names}))  # as "y" is beside "n"
        if asked or not is_class:
            return number
    return None


def _starts_with_header(rows: list[Row], width: int) -> bool:
    """Whether the first row is a header, though it holds no name that we know."""
    first, rest = rows[0].cells, [row.cells for row in rows[1:]]
    if not rest or len(first) < width:
        return False
    columns, over_paths = list(zip(*rest)), all(map(has_path, rest))
    over_numbers = [name for name, cells in zip(first, columns) if all(map(is_number, cells))]
    if any(is_path(name) and name not in over_numbers and not is_for_samples(name.replace(".", "")) for name in first):
        return False  # "Sepal.Width" above numbers and "file.name" only look like paths.
    if width > 1 and first == list(map(str, range(width))):  # pandas names unnamed columns "0,1".
        return over_paths or any(not any(map(is_number, cells)) for cells in columns)
    is_shuffled_series = first == ["", "0"] and all(map(str.isdecimal, columns[0]))
    if is_shuffled_series or (not first[0] and counts_rows(columns[0], 0)):
        return True  # Its index column has no name.
    if any(re.match(r"[\d\[]", name) or (name and name in cells) for name, cells in zip(first, columns)):
        return False  # A name does not begin with a digit, and does not come again below.
    return over_paths or any(not is_number(name) and name.casefold() not in _NO_NAMES for name in over_numbers)
