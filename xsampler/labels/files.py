"""Reading one column of a file, whatever its format. `tables` cuts text into cells, and `cells` gives their values."""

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
from unicodedata import normalize

import numpy as np

from ..arguments import flag, integer, shown
from ..environment import require
from ..files import FilePath
from .arrays import flat_labels
from .cells import Column, Request, sets_of, values_of
from .tables import table_column

_ENCODINGS = ["utf_8", "gb2312", "gb18030", "cp1252", "utf_16", "utf_32"]
_JSON = re.compile(r'\s*(\{\s*("|$)|\[\s*([-\d"\[\]{]|$))')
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

    `separator` is the text between the labels in one cell. It is needed unless that is `|`, or the labels are whole
    numbers. The other arguments are those of `read_labels`.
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
            # The csv module refuses spaces after a quoted cell.
            lines = re.sub(r'" +(?=\n|$)', '"', decoded(_content(file), request.encoding)).split("\n")
        _, first = next(request.filled(lines), (0, ""))
        is_json = not first or (request.delimiter is None and _JSON.match(first))
        column = _json_column(lines, request) if is_json else table_column(lines, request)
        if not column.cells:
            raise ValueError("it has no samples. Pass a file with a line for each sample.")
        return sets_of(column, request) if request.wants_sets else values_of(column, request)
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


def decoded(data: bytes, encoding: str | None) -> str:
    """The text, with a newline between lines."""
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
    return normalize("NFC", re.sub("\r\r?\n|\r", "\n", text.rstrip("\x1a").replace("\ufeff", "")))


def _field(names: list[str], form: str, request: Request) -> str:
    found = request.places(names)
    if len(found) != 1 or isinstance(request.column, int):
        raise ValueError(f"it is {form} with the fields {shown(names)}. Pass column= with one of those names.")
    return names[found[0]]


def _json_column(lines: list[str], request: Request) -> Column:
    """Each line is an object with named fields, or a list of labels. A value that is no string is written as JSON."""
    column, name = Column([], []), None
    advice = "Write one sample a line. Load a JSON document with json.load. For a table, pass delimiter=."
    for number, line in request.filled(lines):
        try:
            value = json.loads(line)
            if isinstance(value, dict) and not column.cells:
                name = _field(list(value), "JSON Lines", request)
            value = value if isinstance(value, list) and not name and not request.column else value[name]
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"line {number} is not JSON ({error}). {advice}") from None
        except (KeyError, TypeError):
            raise ValueError(f"line {number} has no field {shown(name or request.column)}. Give it one.") from None
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        column.cells.append("" if value is None else text.strip())
        column.lines.append(number)
    if len(column.cells) == 1 and column.cells[0].startswith(("[", "{")):
        raise ValueError(f"it is JSON in a single line. {advice}")
    return column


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
        texts = Column(cells, range(1, len(cells) + 1))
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
