"""Reading one column of a file, whatever its format. `text` cuts tables, and `values` turns cells into values."""

from __future__ import annotations

import csv
import gzip
import io
import json
import os
import re
import zlib
from itertools import islice
from typing import Any

import numpy as np

from ..arguments import check_listed_size, flag, integer, shown
from ..environment import require
from ..files import FilePath
from .arrays import flat_labels
from .cells import Column, Request, coded, sets_of, values_of
from .tables import SKIPPED, decoded, table_column

_JSON = re.compile(r'\s*(\{\s*("|$)|\[\s*([-\d"\[\]{]|$))')
_NOT_LINES = "it is not JSON with one entry a line. Load it with json.load, or pass delimiter= if it is a table."
_CHUNK_BYTES = 2**24
MAX_FILE_BYTES = 2**33


def read_labels(
    path: FilePath,
    *,
    column: int | str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    comment: str | None = None,
    encoding: str | None = None,
) -> np.ndarray:
    r"""One label, weight or length for each sample.

    Row `i` is sample `i`. The values are numbers if all of them are, and text otherwise. What you state is believed.
    What you leave out is found if the file leaves no doubt. Otherwise the error says what to pass.

    Args:
        path: A CSV, TSV, JSON Lines, Parquet or `.npy` file, a `path label` list, or a file with one label a line.
            It may be compressed with gzip.
        column: The column's name, in any case, or its number from 0. For JSON Lines, the field's name.
        delimiter: The character between columns. `" "` means any run of spaces, `"\n"` means a single column, and
            `"path"` means the space after a path.
        header: Whether the table has a line of column names.
        skip_rows: The number of lines to skip at the top of the file, blank ones included.
        comment: Lines that begin with this text, such as `"#"`, are skipped.
        encoding: The text's encoding, such as `"big5"`.
    """
    labels = read_file(path, Request(column, delimiter, header, skip_rows, comment, encoding))
    if isinstance(labels, list):
        raise ValueError(f"The column of {os.fspath(path)!r} holds a list for each sample. Use read_label_sets.")
    return labels


def read_label_sets(
    path: FilePath,
    *,
    column: int | str | None = None,
    separator: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    comment: str | None = None,
    encoding: str | None = None,
) -> list[list[Any]]:
    """A list of labels for each sample, as `RepeatFactor` takes them.

    A cell holds labels with a separator between them, like `Rain|Fog`, or a list, like `[1, 2]`. An empty cell is a
    sample with no label. The labels are numbers if all of them are, and text otherwise.

    Args:
        path: A file of a kind that `read_labels` reads.
        column: As in `read_labels`.
        separator: The text between the labels in one cell. It is found if only one reading is likely.
        delimiter: As in `read_labels`.
        header: As in `read_labels`.
        skip_rows: As in `read_labels`.
        comment: As in `read_labels`.
        encoding: As in `read_labels`.
    """
    sets = read_file(path, Request(column, delimiter, header, skip_rows, comment, encoding, separator, wants_sets=True))
    return sets if isinstance(sets, list) else sets[:, None].tolist()  # An array has one label a sample.


def read_file(path: FilePath, request: Request) -> np.ndarray | list[Any]:
    """The column's values, as an array, or as a list of labels for each sample."""
    request = _checked(request)
    path = os.path.expanduser(path)
    limit = csv.field_size_limit(2**31 - 1)  # A cell may hold a whole document.
    try:
        with open(path, "rb") as file:
            if file.peek().startswith(b"PAR1\x15"):
                return _from_parquet(file, request)
            if file.peek().startswith(b"\x93NUMPY"):
                return _from_npy(_content(file), request.column)
            text = decoded(_content(file), request.encoding)[0]
        lines = re.sub(r'" +(?=\n|$)', '"', text).split("\n")  # The csv module refuses spaces after a quoted cell.
        del text
        return _from_text(lines, request)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read {request.content} from {path!r}: {error}") from None
    finally:
        csv.field_size_limit(limit)


def _checked(request: Request) -> Request:
    column, delimiter, header, skip_rows = request[:4]
    if column is not None and not isinstance(column, str):
        column = integer("column", column, -(2**31), 2**31)
    if delimiter not in (None, "path") and not (isinstance(delimiter, str) and re.fullmatch('[^"\r\0]', delimiter)):
        raise ValueError(f"delimiter={shown(delimiter)} cannot separate columns. Pass one character, such as ','.")
    for name, mark in (("separator", request.separator), ("comment", request.comment)):
        if mark is not None and not (isinstance(mark, str) and (mark.strip() if name == "comment" else mark)):
            raise ValueError(f"{name}={shown(mark)} is no mark. Pass some text, such as '#'.")
    header = None if header is None else flag("header", header)
    if header is False and isinstance(column, str):
        raise ValueError(f"column={column!r} is a name, but header=False says there are none. Pass a column's number.")
    skip_rows = None if skip_rows is None else integer("skip_rows", skip_rows, 0, 2**31)
    return request._replace(column=column, header=header, skip_rows=skip_rows)


def _content(file: io.BufferedReader) -> bytes:
    too_large = ValueError(f"it is past the limit of {MAX_FILE_BYTES:,} bytes. Load the column yourself.")
    if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
        raise too_large
    if not file.peek().startswith(b"\x1f\x8b"):
        return file.read()
    try:
        with gzip.open(file) as unpacked:
            chunks = list(islice(iter(lambda: unpacked.read(_CHUNK_BYTES), b""), MAX_FILE_BYTES // _CHUNK_BYTES + 1))
    except (EOFError, OSError, zlib.error) as error:
        raise ValueError(f"it is a damaged gzip file ({error}). Save it again.") from None
    if sum(map(len, chunks)) > MAX_FILE_BYTES:
        raise too_large
    return b"".join(chunks)


def _from_text(written: list[str], request: Request) -> np.ndarray | list[Any]:
    skipped = min(request.skip_rows or 0, len(written))
    written[:skipped] = [SKIPPED] * skipped
    mark = request.comment
    lines = [SKIPPED if line.lstrip(" ").startswith(mark) else line for line in written] if mark else written
    is_json = request.delimiter is None and _JSON.match(next(filter(str.strip, lines), ""))
    try:
        column = _json_column(lines, request) if is_json else table_column(lines, written, request)
        check_listed_size("it", len(column.codes))
        return sets_of(column, request) if request.wants_sets else values_of(column, request)
    except ValueError as error:
        starts = {line[:3] for line in lines} if mark is None else set()
        marks = (found for found in ("#", "//", "```") if any(start.startswith(found) for start in starts))
        hints = [f"To skip comment lines, pass comment={found!r}." for found in marks]
        raise ValueError(" ".join([str(error), *hints])) from None


def _field(names: list[str], form: str, request: Request) -> str:
    found = request.places(names)
    if len(found) != 1 or isinstance(request.column, int):
        raise ValueError(f"it is {form} with the fields {shown(names)}. Pass column= with one of those names.")
    return names[found[0]]


def _json_column(lines: list[str], request: Request) -> Column:
    """Each line is an object with named fields, or a list of labels. A value that is no string is written as JSON."""
    cells: dict[int, str] = {}  # by line
    name = None
    for number, line in ((number, line) for number, line in enumerate(lines, 1) if line.strip()):
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            is_spread = not cells and line.lstrip()[0] in "[{"
            raise ValueError(_NOT_LINES if is_spread else f"line {number} is not JSON ({error}). Fix it.") from None
        if not cells and isinstance(value, dict):
            name = _field(list(value), "JSON Lines", request)
        if name is not None:
            if not isinstance(value, dict) or name not in value:
                raise ValueError(f"line {number} has no field {shown(name)}. Give it one.")
            value = value[name]
        elif not isinstance(value, list) or request.column not in (None, 0):
            raise ValueError(f"line {number} is not an object with named fields. Write every line as one.")
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        cells[number] = "" if value is None else text.strip()
    if len(cells) == 1 and min(cells.values()).startswith(("[", "{")):
        raise ValueError(_NOT_LINES)
    return Column(*coded(cells.values()), lines=np.array(list(cells)))


def _from_parquet(file: io.BufferedReader, request: Request) -> np.ndarray | list[Any]:
    """No other column is loaded."""
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    try:
        table = parquet.ParquetFile(file)
        names, column = table.schema_arrow.names, request.column
        if isinstance(column, int) and -len(names) <= column < len(names):
            request = request._replace(column=names[column])
        name = names[0] if len(names) == 1 and column is None else _field(names, "Parquet", request)
        cells: list[Any] = table.read([name]).column(0).to_pylist()
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"it is a damaged Parquet file ({error}). Save it again.") from None
    for row in (row for row, cell in enumerate(cells) if cell is None or (type(cell) is list and None in cell)):
        raise ValueError(f"row {row} has no label (it is null). Give it one.")
    if cells and isinstance(cells[0], str):
        texts = Column(*coded(cells), np.arange(1, len(cells) + 1))
        return sets_of(texts, request) if request.wants_sets else values_of(texts, request, is_text=True)
    return cells if cells and isinstance(cells[0], list) else _flat(np.array(cells))


def _from_npy(data: bytes, column: int | str | None) -> np.ndarray:
    try:
        array: np.ndarray = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception:  # Damage to the header surfaces as errors of the tokenizer, of memory and of NumPy.
        raise ValueError("it is damaged, or holds pickled objects. Save an array of numbers or strings.") from None
    if column is not None and (array.ndim, column) != (1, 0):
        try:
            array = array[column] if isinstance(column, str) else array[:, column]
        except (IndexError, ValueError):
            raise ValueError(f"its array of shape {array.shape} has no column={column!r}. Leave it out.") from None
    return _flat(array)


def _flat(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "f" and array.ndim == 1 and np.isfinite(array).all() and (array % 1).any():
        return array
    values = flat_labels(array).values
    return values.astype(str) if values.dtype.kind == "O" else values
