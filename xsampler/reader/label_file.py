"""Reading one column of a file.

`table` and `layout` find what the user left out, from a sample of the lines. `column` then reads every row in one pass,
and `label_values` turns the cells into values.
"""

from __future__ import annotations

import csv
import os
import re
from typing import Any, Callable

import numpy as np

from ..inputs.arguments import check_listed_size, flag, integer, shown
from ..system.stack import warn
from ..system.storage import FilePath
from .arrays import npy_column, parquet_column
from .cells import Request
from .column import column_of
from .json_lines import is_json, json_column
from .label_values import Column, sets_of, values_of
from .table import NO_ROW, table_of
from .text import decoded

MAX_FILE_BYTES = 2**33


def read_labels(
    path: FilePath,
    *,
    column: int | str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    comment: str | None = None,
    encoding: str | None = None,
) -> np.ndarray:
    r"""One label, weight or length for each sample.

    Row `i` is sample `i`. The values are numbers if all of them are, and text otherwise. Pass `column`, `delimiter` and
    `header` to state the layout. What you leave out is found from the file, or the error says what to pass.

    Args:
        path: A CSV, TSV, JSON Lines, Parquet or `.npy` file, a `path label` list, or a file with one label a line.
        column: The column's name, in any case, or its number from 0. For JSON Lines, the field's name.
        delimiter: The character between columns. `" "` means any run of spaces, and `"\n"` means a single column.
        header: Whether the table has a line of column names.
        comment: Lines that begin with this text, such as `"#"`, are skipped.
        encoding: The text's encoding, such as `"big5"`.
    """
    request = Request(column, delimiter, header, None, comment, encoding)
    labels: np.ndarray | list[Any] = read_file(path, values_of, request)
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
        comment: As in `read_labels`.
        encoding: As in `read_labels`.
    """
    sets = read_file(path, sets_of, Request(column, delimiter, header, separator, comment, encoding))
    return sets if isinstance(sets, list) else sets[:, None].tolist()  # An array has one label a sample.


def read_file(path: FilePath, convert: Callable[[Column, Request], Any], request: Request) -> Any:
    """What `convert` makes of a column of text, or the values of a column that has another type."""
    request, path = _checked(request), os.path.expanduser(path)
    limit, hint = csv.field_size_limit(2**31 - 1), ""  # A cell may hold a whole document.
    try:
        with open(path, "rb") as file:
            if file.peek().startswith(b"PAR1\x15"):
                column = parquet_column(file, request)
                return convert(column, request) if isinstance(column, Column) else column
            if os.path.getsize(path) > MAX_FILE_BYTES:
                raise ValueError(f"it is past the limit of {MAX_FILE_BYTES:,} bytes. Load the column yourself.")
            if file.peek().startswith(b"\x93NUMPY"):
                return npy_column(file.read(), request.column)
            text, doubtful = decoded(file.read(), request.encoding)
        mark = re.match("#|//", text) or re.search("\n#", text)
        if mark and request.comment is None:
            hint = f" To skip comment lines, pass comment={mark[0].strip()!r}."
        fenced = re.fullmatch("```[^\n]*\n(.+)\n```\n*", text, re.DOTALL)  # copied out of Markdown
        lines = (fenced[1] if fenced else text).split("\n")
        del text
        return convert(_column(lines, doubtful, request), request)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read {request.content} from {path!r}: {error}{hint}") from None
    finally:
        csv.field_size_limit(limit)


def _checked(request: Request) -> Request:
    column, delimiter, header, separator = request.column, request.delimiter, request.header, request.separator
    if column is not None and not isinstance(column, str):
        column = integer("column", column, -(2**31), 2**31)
    if delimiter is not None and (not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\0'):
        raise ValueError(f"delimiter={shown(delimiter)} cannot separate columns. Pass one character, such as ','.")
    if separator is not None and (not isinstance(separator, str) or not separator):
        raise ValueError(f"separator={shown(separator)} cannot separate labels. Pass some text, such as '|'.")
    if request.comment is not None and (not isinstance(request.comment, str) or not request.comment.strip()):
        raise ValueError(f"comment={shown(request.comment)} cannot begin a comment. Pass some text, such as '#'.")
    header = None if header is None else flag("header", header)
    if header is False and isinstance(column, str):
        raise ValueError(f"column={column!r} is a name, but header=False says there are none. Pass a column's number.")
    return request._replace(column=column, header=header)


def _column(written: list[str], doubtful: bool, request: Request) -> Column:
    mark = request.comment
    lines = [NO_ROW if line.lstrip(" ").startswith(mark) else line for line in written] if mark else written
    is_table = request.delimiter is not None or not is_json(lines)
    column = column_of(table_of(lines, written, request), request) if is_table else json_column(lines, request)
    check_listed_size("it", len(column.codes))
    foreign = next((text for text in column.texts if not text.isascii()), None) if doubtful else None
    if foreign:
        warn(
            f"The file is read as GB18030, which gives labels such as {shown(foreign)}. If that is right, pass "
            "encoding='gb18030'. If it is garbled, pass the file's own encoding, such as 'big5' or 'euc-kr'."
        )
    return column
