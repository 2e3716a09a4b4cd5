"""JSON Lines: each line is an object with named fields, or a list of labels."""

from __future__ import annotations

import itertools
import json
import re
from typing import Any

import numpy as np

from ..inputs.arguments import shown
from .cells import Request
from .label_values import Column, coded

_NOT_LINES = "it is JSON, but not one entry a line. Load it with json.load, and pass the list of labels."


def is_json(lines: list[str]) -> bool:
    text = "\n".join(itertools.islice(filter(str.strip, lines), 5))
    return bool(re.match(r'\s*((#|//).*\n)?(\[\s*([\[{"\]]|-?[0-9]+\s*[,\]]\s*[-0-9\[])|\{\s*")', text))


def json_column(lines: list[str], request: Request) -> Column:
    """A value that is not a string is written as JSON."""
    cells: dict[int, str] = {}  # by line
    name, is_by_default = None, False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            is_spread = not cells and line.lstrip()[0] in "[{"
            raise ValueError(_NOT_LINES if is_spread else f"line {number} is not JSON ({error}). Mend it.") from None
        if not cells and isinstance(value, dict):
            name = request.field(list(value), "JSON Lines")
            is_by_default = not request.places([name])  # It was taken only because it stood alone.
        if is_by_default and isinstance(value, dict) and len(value) > 1 and request.places(list(value)):
            raise ValueError(f"line {number} has a field that line {min(cells)} lacks. Add it, or pass column=.")
        if name is not None:
            if not isinstance(value, dict) or name not in value:
                raise ValueError(f"line {number} has no field {shown(name)}. Give it one.")
            value = value[name]
        elif not isinstance(value, list) or request.column not in (None, 0):
            raise ValueError(f"line {number} is not an object with named fields. Write every line as one.")
        cells[number] = _text(value)
    if len(cells) == 1 and min(cells.values()).startswith(("[", "{")):
        raise ValueError(_NOT_LINES)
    return Column(*coded(cells.values()), lines=np.array(list(cells)))


def _text(value: Any) -> str:
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
