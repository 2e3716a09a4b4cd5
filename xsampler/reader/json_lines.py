"""JSON Lines: each line is an object with named fields, or a list of labels."""

from __future__ import annotations

import json
import re
from typing import Any

from ..inputs.arguments import shown
from .cells import Request

_NOT_LINES = "it is JSON, but not one entry a line. Load it with json.load, and pass the list of labels."


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*((#|//).*\n)?(\[\s*([\[{"\]]|-?[0-9]+\s*[,\]]\s*[-0-9\[])|\{\s*")', text))


def field_cells(text: str, request: Request) -> list[tuple[int, str]]:
    """The line and the text of each sample's value. A value that is not a string is written as JSON."""
    cells: list[tuple[int, str]] = []
    name = None
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            is_spread = not cells and line.lstrip()[0] in "[{"
            raise ValueError(_NOT_LINES if is_spread else f"line {number} is not JSON ({error}). Mend it.") from None
        if not cells and isinstance(value, dict):
            name = _field(list(value), request)
        if name is not None:
            if not isinstance(value, dict) or name not in value:
                raise ValueError(f"line {number} has no field {shown(name)}. Give it one.")
            value = value[name]
        elif not isinstance(value, list) or request.column not in (None, 0):
            raise ValueError(f"line {number} is not an object with named fields. Write every line as one.")
        cells.append((number, _text(value)))
    if len(cells) == 1 and cells[0][1].startswith(("[", "{")):
        raise ValueError(_NOT_LINES)
    return cells


def _field(names: list[str], request: Request) -> str:
    found = [0] if len(names) == 1 and request.column is None else request.places(names)
    if len(found) != 1 or isinstance(request.column, int):
        raise ValueError(f"it is JSON Lines with the fields {shown(names)}. Pass column= with one of those names.")
    return names[found[0]]


def _text(value: Any) -> str:
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
