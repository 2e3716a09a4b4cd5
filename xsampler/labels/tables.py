"""One column of a text file. A part of the layout that was not stated is found only if there is no doubt."""

from __future__ import annotations

import csv
import operator
import re
import unicodedata
from array import array
from collections import Counter
from itertools import islice, repeat
from typing import Iterable, Iterator, List, Tuple

import numpy as np

from ..arguments import shown
from .cells import MISSING, NUMBER, Column, Request, coded

Rows = Iterator[Tuple[int, List[str]]]  # each row's line and cells
SKIPPED = "\n"  # It stands in for a comment or a skipped line, so that lines keep their numbers.
_ENCODINGS = ["utf_8", "gb2312", "gb18030", "cp1252", "utf_16", "utf_32"]
_MARKS = "\t;|\uff0c,"
_TITLE_LINES = 20  # A column's name is looked for in this many lines.
_TOP_LINES = 200  # The layout is found from this many.
_EXTENSION = r"\.[A-Za-z][A-Za-z0-9]{1,4}"
_PATH = re.compile(rf"{_EXTENSION}$|[/\\]")
_PATH_LABEL = re.compile(rf"(.*{_EXTENSION}|(?=[^{_MARKS}]*$).*[/\\][^\s/\\]*)\s+([^\s{_MARKS}].*)")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|合计|总计|小计|总和)[:\uff1a]?", re.IGNORECASE)
_SKIP = "Pass skip_rows= with the number of lines above the table, or 0 if there are none."
_EMPTY = "it has no samples. Pass a file with a line for each sample."


def decoded(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, with a newline between lines, and its encoding."""
    from charset_normalizer import from_bytes  # It is slow to import, and most processes read no text.

    if encoding is None:
        # Labels are no prose, so no reading is dropped for looking odd. Nor does its rank mean much.
        # But other text is hardly ever valid UTF-8, or valid GB2312, which is the common part of GBK.
        readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=np.inf, preemptive_behaviour=False)
        names = [name for one in readings for name in one.could_be_from_charset]
        encoding = min(names, key=lambda name: name not in ("utf_8", "gb2312"), default="utf_8")
        encoding = encoding.replace("gb2312", "gb18030")
    advice = "Save a workbook as CSV, and unpack an archive. If it is text, pass encoding= with its encoding."
    try:
        text = data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"it cannot be decoded ({error}). {advice}") from None
    if "\0" in text:
        raise ValueError(f"it holds NUL bytes. {advice}")
    # Joined files have a byte-order mark in the middle. On Windows, Python's csv module can write "\r\r\n".
    text = text.rstrip("\x1a").replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text), encoding


def table_column(lines: list[str], written: list[str], request: Request) -> Column:
    """`written` still has the comments, since a line inside a quoted cell is no comment."""
    filled = list(islice((at for at, line in enumerate(lines) if line.strip(" \n" + _MARKS)), _TOP_LINES))
    if not filled:
        raise ValueError(_EMPTY)
    is_named = isinstance(request.column, str)
    titles, delimiter = (_find_name if is_named else _find_delimiter)([lines[at] for at in filled], request)
    start = filled[titles]
    if delimiter == "\n" and not is_named:  # In a single column, "," is a label.
        start = next(at for at, line in enumerate(lines) if line.strip())
    top = _cut([lines[at] for at in filled[titles:]], delimiter)
    is_title = re.match("# |```", lines[start]) or (len(top[-1]) > 1 and not any(top[0][1:]) and not _has_path(top[0]))
    if is_title and not is_named and request.skip_rows is None and request.header is not False:
        raise ValueError(f"line {start + 1} could be a title: {shown(lines[start])}. {_SKIP}")
    position, width = _position(top, request)
    rows = _rows(lines[start:], written[start:], delimiter, start + 1, request)
    quoted_empty = {at for at, line in enumerate(lines, 1) if line == '""'} if width == 1 else set()
    column = _read(rows, top, position, width, delimiter, request, quoted_empty)
    has_header = is_named or (_is_header(top, position, column, request) if request.header is None else request.header)
    if has_header:
        column = _without_header(column, lines, width, request)
    elif width == 1 and start and set(lines[:start]) == {""} and request.skip_rows is None:
        raise ValueError(f"line {start} is blank, and could be a sample with no label. {_SKIP}")
    if request.delimiter is None and delimiter == "path":
        _check_words_after_paths(column, top, has_header, request)
    return column


def _rows(lines: list[str], written: list[str], delimiter: str, first: int, request: Request | None) -> Rows:
    """Without a request, this is only a first look at the lines, and nothing is an error."""
    if delimiter == "path":
        return enumerate(map(_after_path, lines), first)
    if delimiter == " ":
        lines = [line if line == SKIPPED else line.replace("\t", " ").strip() for line in lines]
    has_quotes = any('"' in line for line in lines)
    if delimiter == "\n" and not (has_quotes and request and request.delimiter is None):
        return ((at, [_unquoted(line)]) for at, line in enumerate(lines, first) if line != SKIPPED)
    if not has_quotes:
        return enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), first)
    # These files are often written with no quoting. If all lines are as wide as one without quotes, each is a row.
    counts = {line.count(delimiter) for line in lines if line.strip()} if delimiter in "\t|" else set()
    if len(counts) == 1 and any(delimiter in line and '"' not in line for line in lines):
        return enumerate((list(map(_unquoted, line.split(delimiter))) for line in lines), first)
    return _quoted_rows(lines, written, delimiter, first, request)


def _quoted_rows(lines: list[str], written: list[str], delimiter: str, first: int, request: Request | None) -> Rows:
    done = 0  # how many lines the finished rows took
    restored = (written[at] if line == SKIPPED and at > done else line for at, line in enumerate(lines))
    fed = map(operator.add, restored if SKIPPED in lines else lines, repeat("\n"))
    reader = csv.reader(fed, delimiter=delimiter.replace("\n", "\x1f"), skipinitialspace=True, strict=bool(request))
    # A space follows a comma in prose, so such a comma is no sign of a row.
    cuts = re.compile(re.escape(delimiter) + ("" if f"{delimiter} " in lines[0] else '(?! |"$)'))
    problem = "has a stray quotation mark. Remove it."
    try:
        for cells in reader:
            end = reader.line_num
            # Two stray marks would join the rows between them into one cell.
            if end > done + 1 and request and request.delimiter is None:
                spanned = filter(None, lines[done:end])
                if all(len(cuts.findall(line)) == len(cells) - 1 for line in spanned):
                    mark = delimiter.replace("\n", ",")
                    raise ValueError(f"line {first + done} {problem} If it is meant, pass delimiter={mark!r}.")
            yield first + done, cells if lines[done] else [""]
            done = end
    except csv.Error:
        way_out = " If each line is one label, pass delimiter='\\n'." if delimiter == "\n" else ""
        raise ValueError(f"line {first + done} {problem}{way_out}") from None


def _after_path(line: str) -> list[str]:
    words = line.split()
    match = len(words) > 2 and _PATH_LABEL.fullmatch(line)
    return list(match.groups()) if match else words


def _cut(lines: list[str], delimiter: str) -> list[list[str]]:
    return [[cell.strip() for cell in cells] for _, cells in _rows(lines, lines, delimiter, 1, None)]


def _find_name(top: list[str], request: Request) -> tuple[int, str]:
    """How many titles stand above the line with the column's name, and the delimiter that sets the name apart."""
    found = []
    spaces = ["path", " "] if _most(map(_PATH_LABEL.fullmatch, top[1:])) else [" "]
    for delimiter in [request.delimiter] if request.delimiter else [*_MARKS, *spaces, "\n"]:
        for at, line in enumerate(top[: _TITLE_LINES if request.skip_rows is None else 1]):
            names = _cut([line], delimiter)[0]
            is_cut = len(names) == 2 if delimiter == "path" else len(names) > 1
            if request.places(names) and (is_cut or delimiter in ("\n", request.delimiter)):
                below = _cut(top[at + 1 :], delimiter)
                fits = _most(len(row) == len(names) for row in below) and not _begins_with_file([names, *below])
                found.append((fits, at, delimiter, names))
    if not found:
        raise ValueError(
            f"it has no column named {request.column!r}: it begins {shown(top[0])}. Pass column= with another name, "
            "or a number from 0. If the name is there, check delimiter=, skip_rows= and encoding=."
        )
    _, at, delimiter, names = max(found, key=lambda one: one[0])
    # A title may hold the name too. Or the name may be a label, so that the lines above it are samples.
    rivals = [cells for _, later, mark, cells in found if later > at and mark == delimiter and cells != names]
    below = _cut(top[at + 1 :], delimiter)
    samples = [line for line in top[:at] if all(_alike(_cut([line], delimiter)[0], below))]
    is_stated = at == 0 and request.header and request.delimiter
    if samples or (not is_stated and any(not _has_path(cells) and not _has_number(cells) for cells in rivals)):
        raise ValueError(f"it is not clear whether {shown(top[at])} is the header. {_SKIP}")
    return at, delimiter


def _find_delimiter(top: list[str], request: Request) -> tuple[int, str]:
    """No titles, and the only delimiter that cuts most lines."""
    fits = [mark for mark in _MARKS if _most(len(row) > 1 for row in _cut(top, mark))]
    fits = [mark for mark in fits if mark in top[0]] or fits  # "id;weight" above "a;0,5"
    if request.delimiter or "\t" in fits:
        return 0, request.delimiter or "\t"
    if _most(map(_PATH_LABEL.fullmatch, top)):
        return 0, "path" if request.column in (None, 1, -1) else " "
    words = [line.split() for line in top]
    # Lines of words that repeat are names such as "sea lion", since a line with an id comes only once.
    are_names = len(set(top)) < len(top) and not _most(NUMBER.fullmatch(row[0]) for row in words)
    if not fits and _most(len(row) > 1 for row in words) and not are_names:
        fits = [" "] if request.column == 1 and set(map(len, words)) == {2} else [" ", "\n"]
    elif fits and all(len(row) == 2 and not set(row[0] + row[1][0]) & set(fits) for row in words):
        fits.append(" ")  # "u1 61,108"
    if len(fits) > 1 or request.separator in fits:
        ways = " or ".join(f"delimiter={mark!r}" for mark in fits if mark != "\n")
        raise ValueError(
            f"it is not clear where to cut {shown(top[-1])}. Pass {ways}, or delimiter='\\n' for one column."
        )
    return 0, fits[0] if fits else "\n"


def _position(top: list[list[str]], request: Request) -> tuple[int, int]:
    """The place of the wanted cell, and the number of cells in a row."""
    first = top[0]
    may_be_names = request.header is not False and not (_has_number(first) or _begins_with_file(top))
    has_names = may_be_names or bool(request.header) or isinstance(request.column, str)
    widths = Counter(map(len, top))
    is_stated = request.delimiter != "path" and (request.header or isinstance(request.column, str))
    width = (
        len(first) if has_names and (len(first) > 1 or is_stated) else max(widths, key=lambda one: (widths[one], one))
    )
    if isinstance(request.column, int):
        if not -width <= request.column < width:
            raise ValueError(f"it has {width} column(s). Pass column= with a lower number, or check delimiter=.")
        return request.column % width, width
    columns = [[row[at] for row in top[has_names:] if any(row[at : at + 1])] for at in range(width)]
    places = request.places(first if has_names else []) or list(range(width))
    if len(places) > 1 and _has_path(first):  # Numbers before a path are ids, unless they repeat.
        places = [at for at, cells in enumerate(columns) if cells and not _most(map(_PATH.search, cells))]
        places = [] if places == [0] and len(set(columns[0])) == len(columns[0]) else places
    if len(places) != 1:
        is_one_hot = sum(bool(cells) and set(cells[1:]) <= {"0", "1", "0.0", "1.0"} for cells in columns) > 1
        advice = " If the columns are one-hot, read each one in Python, and take np.argmax(columns, axis=0)."
        raise ValueError(
            f"it is not clear which column holds the {request.content}: it begins {shown(first)}. "
            f"Pass column= with its name, or its number from 0.{advice if is_one_hot else ''}"
        )
    if request.wants_sets and has_names and not any(first[places[0] + 1 :]):
        width = places[0] + 1  # Cells under unnamed columns may be more labels, so they must be empty.
    return places[0], width


def _read(
    rows: Rows, top: list[list[str]], position: int, width: int, delimiter: str, request: Request, kept: set[int]
) -> Column:
    """The wanted cell of every row that is not empty. The lines in `kept` are samples, even if they are."""
    lines = array("q")
    blanks = []
    last: list[str] = []
    may_be_short = request.delimiter not in (None, " ") and request.column not in (None, position - width)

    def wanted() -> Iterator[str]:
        nonlocal last
        for line, cells in rows:
            if len(cells) != width or not cells[position].strip():
                if not "".join(cells).strip() and line not in kept:
                    blanks.append(line if len(cells) == width else 0)
                    continue
                if request.wants_sets and delimiter == "path" and _has_path(cells[-1:]):
                    cells = [*cells, ""]  # A path that stands alone has no labels.
                if len(cells) < (position + 1 if may_be_short else width) or "".join(cells[width:]).strip():
                    raise ValueError(
                        f"line {line} has {len(cells)} cells, not {width}: {shown(cells)}. Fix it if it is a sample. "
                        "Pass skip_rows= to skip lines above the table, or delimiter= to say where the cells end. If "
                        "the header has a name too few or too many, skip it too, and pass column= as a number."
                    )
            lines.append(line)
            last = cells
            yield cells[position]

    raw, codes = coded(wanted())
    texts, recoded = coded(map(_unquoted if delimiter == "path" else str.strip, raw))
    if not texts:
        raise ValueError(_EMPTY)
    # In a single column, or a table with no ids, an empty row may be a sample. Skipping it would shift later ones.
    inner = [line for line in blanks if lines[0] < line < lines[-1]]
    has_no_ids = width == 1 or ("" in texts and not all(row[0] for row in top[1:] if any(row)))
    if inner and has_no_ids and (len(lines) < 3 or (np.diff(lines) != 2).any()):  # Double spacing is no sign.
        raise ValueError(
            f"line {inner[0]} is blank, and could be a sample. Remove it, or give it a label (or [] for none)."
        )
    lacks_path = len(top) > 3 and not _has_path(last) and all(map(_has_path, top[1:-1]))
    is_total = any(_TOTAL.fullmatch(cell.strip()) for cell in last[:position] + last[position + 1 :])
    lacks_id = len(top) > 3 and position > 0 and not last[0].strip() and all(row[0] for row in top[1:-1])
    if lacks_path or lacks_id or is_total or last == ["```"]:
        request.doubt(f"line {lines[-1]} looks like a total or a note: {shown(last)}. Remove it.", "it is a sample")
    return Column(texts, recoded[codes], np.array(lines), delimiter)


def _is_header(top: list[list[str]], position: int, column: Column, request: Request) -> bool:
    """Whether the first row is a header. It is a sample if each of its cells is like another in the same column."""
    first = top[0]
    kinds = set(map(_kind, column.without_first().texts))
    alike = _alike(first, top[1:])
    alike[position : position + 1] = [_kind(column.texts[0]) in kinds]  # Its like may come much later.
    # pandas names its columns "0,1,2" if they have no names.
    is_like_names = len(first) > 1 and (first == list(map(str, range(len(first)))) or request.places(first))
    is_lone_sample = len(top) == 1 and (_has_path(first) or all(map(NUMBER.fullmatch, first)))
    if _begins_with_file(top) or is_lone_sample or (all(alike) and not is_like_names):
        return False
    if not any(re.match(r"[-+.]?\d|\[", cell) for cell in first) and not MISSING.fullmatch(column.texts[0]):
        is_over_values = not any(alike) and (kinds == {"0"} or (not _has_path(first) and all(map(_has_path, top[1:]))))
        if is_over_values or (request.places(first) and not alike[position]):
            return True
    raise ValueError(
        f"line {column.lines[0]} could be a header or a sample: {shown(first)}. "
        "Pass header=True if it is a header, or header=False if it is a sample."
    )


def _without_header(column: Column, lines: list[str], width: int, request: Request) -> Column:
    header, *others = column.lines[column.codes == 0].tolist()
    for line in (line for line in others if lines[line - 1] == lines[header - 1]):
        if width > 1 or not request.header:
            way_out = " If it is a sample, pass header=True." if width == 1 else ""
            raise ValueError(f"line {line} repeats the header, as if files were joined. Remove it.{way_out}")
    if len(column.codes) == 1:
        raise ValueError(_EMPTY)
    return column.without_first()


def _check_words_after_paths(column: Column, top: list[list[str]], has_header: bool, request: Request) -> None:
    """The words in "a.jpg 0 train" may be columns, and "my cat.jpg" has lost its label."""
    labels = [text.split() for text in column.texts if text]
    line_up = any(all(NUMBER.fullmatch(row[at]) for row in labels) for at in (0, -1))
    is_even = len(set(map(len, labels))) == 1
    if request.wants_sets:  # Several numbers are one set, unless the user has asked for one column of them.
        line_up = is_even and isinstance(request.column, int)
    elif not has_header:
        line_up |= is_even
    endings = {row[0][row[0].rfind(".") :] for row in top if _has_path(row[:1])}
    odd = {text for text in column.texts if " " in text} if line_up else set()
    odd |= {text for text in column.texts if "." in text and text[text.rfind(".") :] in endings}
    if odd:
        raise ValueError(
            f"{column.first(odd)} as its label. Pass delimiter='path' if all the words after a path are its label. "
            "If each word is a column, pass delimiter=' ' and column=."
        )


def _alike(cells: list[str], rows: list[list[str]]) -> list[bool]:
    """For each cell, whether one of these rows has a cell of its kind in the same column."""
    return [any(_kind(row[at]) == _kind(cell) for row in rows if at < len(row)) for at, cell in enumerate(cells)]


def _kind(cell: str) -> str:
    """All numbers are of one kind, and so are all paths. Other cells are of one kind if only their digits differ."""
    return "0" if NUMBER.fullmatch(cell) else "/" if _PATH.search(cell) else re.sub(r"\d+", "0", cell)


def _begins_with_file(rows: list[list[str]]) -> bool:
    """Whether the first row holds a file's name. "Sepal.Width" is none, since no later cell ends like it."""
    endings = tuple(cell[cell.rfind(".") :].lower() for cell in rows[0] if re.search(_EXTENSION + "$", cell))
    return any(cell.lower().endswith(endings) for row in rows[1:] for cell in row)


def _has_path(cells: list[str]) -> bool:
    return any(map(_PATH.search, cells))


def _has_number(cells: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, cells))


def _most(truths: Iterable[object]) -> bool:
    counts = Counter(map(bool, truths))
    return counts[True] > counts[False]


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"').strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
