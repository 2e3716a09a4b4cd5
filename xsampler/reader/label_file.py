"""Reading one column of a file. The steps are `text`, `table`, `header`, `label_column` and `label_values`."""

from __future__ import annotations

import io
import os
import re
from typing import Any, Callable

import numpy as np

from ..inputs.arguments import check_listed_size, flag, integer, shown
from ..inputs.labels import flat_labels
from ..system.stack import warn
from ..system.storage import FilePath
from .cells import Request
from .json_lines import field_cells, is_json
from .label_column import column_cells
from .label_values import Column, sets_of, values_of
from .table import rows_of
from .text import decoded

MAX_FILE_BYTES = 2**33


def read_labels(
    path: FilePath,
    *,
    column: int | str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
) -> np.ndarray:
    r"""One label, weight or length for each sample.

    Row `i` is sample `i`. The values are numbers if all of them are, and text otherwise. An argument that is left out
    is found from the file. Where the file leaves it in doubt, the error says what to pass.

    Args:
        path: A CSV, TSV, JSON Lines or `.npy` file, a `path label` list, or a file with one label a line.
        column: The column's name, in any case, or its number from 0. For JSON Lines, the field's name.
        delimiter: The character between columns. `" "` means any run of spaces, and `"\n"` means a single column.
        header: Whether the table has a line of column names.
        encoding: The text's encoding, such as `"big5"`.
    """
    labels: np.ndarray = read_file(path, values_of, Request(column, delimiter, header), encoding)
    return labels


def read_label_sets(
    path: FilePath,
    *,
    column: int | str | None = None,
    separator: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
) -> list[list[Any]]:
    """A list of labels for each sample, as `RepeatFactor` takes them.

    A cell holds labels with a separator between them, like `Rain|Fog`, or a list, like `[1, 2]`. An empty cell is a
    sample with no label. The labels are numbers if all of them are, and text otherwise.

    Args:
        path: A text file of a kind that `read_labels` reads.
        column: As in `read_labels`.
        separator: The text between the labels in one cell. It is found if only one reading is likely.
        delimiter: As in `read_labels`.
        header: As in `read_labels`.
        encoding: As in `read_labels`.
    """
    sets = read_file(path, sets_of, Request(column, delimiter, header, separator), encoding)
    return sets if isinstance(sets, list) else sets[:, None].tolist()  # A .npy file has one label a sample.


def read_file(path: FilePath, convert: Callable[[Column, Request], Any], request: Request, encoding: str | None) -> Any:
    """What `convert` makes of the column, or the array in a `.npy` file."""
    request, path = _checked(request), os.path.expanduser(path)
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise ValueError(f"it is past the limit of {MAX_FILE_BYTES:,} bytes. Load it yourself, and pass the array.")
        with open(path, "rb") as file:
            data = file.read()
        if data.startswith(b"\x93NUMPY"):
            return _from_npy(data, request.column)
        return convert(_column(data, request, encoding), request)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read {request.content} from {path!r}: {error}") from None


def _checked(request: Request) -> Request:
    column, delimiter, header, separator = request.column, request.delimiter, request.header, request.separator
    if column is not None and not isinstance(column, str):
        column = integer("column", column, -(2**31), 2**31)
    if delimiter is not None and (not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\0'):
        raise ValueError(f"delimiter={shown(delimiter)} cannot separate columns. Pass one character, such as ','.")
    if separator is not None and (not isinstance(separator, str) or not separator):
        raise ValueError(f"separator={shown(separator)} cannot separate labels. Pass some text, such as '|'.")
    header = None if header is None else flag("header", header)
    if header is False and isinstance(column, str):
        raise ValueError(f"column={column!r} is a name, but header=False says there are none. Pass a column's number.")
    return request._replace(column=column, header=header)


def _column(data: bytes, request: Request, encoding: str | None) -> Column:
    text, doubtful = decoded(data, encoding)
    fenced = re.fullmatch("```[^\n]*\n(.+)\n```\n*", text, re.DOTALL)  # copied out of Markdown
    text = fenced[1] if fenced else text
    if request.delimiter is None and is_json(text):
        column = Column(field_cells(text, request), None)
    else:
        rows, delimiter = rows_of(text, request)
        column = Column(column_cells(rows, delimiter, request), delimiter)
    check_listed_size("it", len(column.cells))
    foreign = next((cell for _, cell in column.cells if not cell.isascii()), None) if doubtful else None
    if foreign:
        warn(
            f"The file is read as GB18030, which gives labels such as {shown(foreign)}. If that is right, pass "
            "encoding='gb18030'. If it is garbled, pass the file's own encoding, such as 'big5' or 'euc-kr'."
        )
    return column


def _from_npy(data: bytes, column: int | str | None) -> np.ndarray:
    try:
        array: np.ndarray = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception:  # Damage to the header surfaces as errors of the tokenizer, of memory and of NumPy.
        raise ValueError("it is damaged, or holds pickled objects. Save an array of numbers or strings.") from None
    if column is not None and (array.ndim, column) != (1, 0):
        try:
            array = array[column] if isinstance(column, str) else array[:, column]
        except (IndexError, ValueError):
            raise ValueError(f"its array of shape {array.shape} has no column={column!r}. Leave column out.") from None
    if array.dtype.kind == "f" and array.ndim == 1 and np.isfinite(array).all() and (array % 1).any():
        return array
    values = flat_labels(array).values
    return values.astype(str) if values.dtype.kind == "O" else values
