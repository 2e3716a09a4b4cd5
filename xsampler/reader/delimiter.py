"""Finding the delimiter from the first lines."""

from __future__ import annotations

import csv
import re

from ..system.stack import warn
from .cells import EXTENSION, Request, most, unquoted, usual_width
from .spaced import PATH_THEN_REST

_DELIMITERS = "\t;|\uff0c,"  # The comma is last, since it is the likeliest to be part of a cell.


def found_delimiter(sample: list[str], request: Request) -> str | None:
    """The mark that sets the column's name apart. Failing that, the one that cuts most lines to the same width."""
    scores = {}
    for mark in _DELIMITERS:
        # Each line is cut alone, so that a stray quotation mark spoils no other.
        rows = [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in sample]
        cut = [cells for cells in rows if len(cells) > 1]
        agreeing = usual_width(cut)[1]
        named = request.has_header(rows) and (isinstance(request.column, str) or 2 * len(cut) > len(rows))
        after_paths = most(re.search(rf'{EXTENSION}"? *{re.escape(mark)}', line) for line in sample)
        fits = 2 * len(cut) >= len(rows) if request.number > 0 else 2 * agreeing > len(rows)
        if named or after_paths or (fits and not _is_inside_cells(mark, sample, request)):
            # The comma wins in "a.jpg,Rain|Fog".
            scores[mark] = (named, agreeing, mark == "\t", after_paths, mark != request.separator)
    is_name_alone = isinstance(request.column, str) and request.places(list(map(unquoted, sample[:1])))
    if is_name_alone and not any(named for named, *_ in scores.values()):  # "species" above "tench, Tinca"
        return None if request.has_header([line.split() for line in sample]) else "\n"
    if not scores and most(re.match(r'"[^"]*" ', line) for line in sample):  # R writes "a.jpg" "cat".
        return " "
    best = max(scores, key=scores.__getitem__, default=None)
    rivals = [mark for mark in scores if best and mark != best and scores[mark] == scores[best]]
    if best and best != "\t" and not scores[best][0] and not scores[best][3] and _space_fits(best, sample):
        rivals.append(" ")
    if rivals and not (best == ";" and most(re.search(r";-?\d+,\d", line) for line in sample)):  # "v1;0,5"
        warn(f"The columns are cut at {best!r}, but {rivals[0]!r} fits as well. Pass delimiter= to be sure.")
    return best


def _is_inside_cells(mark: str, sample: list[str], request: Request) -> bool:
    """The comma in "a,b.jpg 3" is part of a path. With separator=",", the one in "1,2" stands between labels."""
    is_separator = mark == request.separator and request.number < 1 and '"' not in "".join(sample)
    return is_separator or most(PATH_THEN_REST.fullmatch(line.strip()) for line in sample)


def _space_fits(mark: str, sample: list[str]) -> bool:
    """As in "u1 61,108": every line is two words, and the mark is inside the second."""
    return all(re.fullmatch(rf'[^\s"{mark}]+\s+[^\s{mark}]\S*', line.strip()) for line in sample)
