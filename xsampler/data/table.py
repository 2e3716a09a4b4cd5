"""Cutting text into rows of cells, whichever way its columns are separated."""

from __future__ import annotations

import csv
import itertools
import re
from collections import Counter
from typing import Iterator, NamedTuple

_DELIMITERS = "\t;,|\uff0c"
_LINES_TO_GUESS_BY = 200
_EXTENSION = r"\.[A-Za-z][A-Za-z0-9]{1,4}"
_PATH = re.compile(rf"{_EXTENSION}$|[/\\].*[/\\]")
_PATH_THEN_REST = re.compile(rf"(.*?{_EXTENSION})\s+((?!.*{_EXTENSION}\s).*)")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d{1,3})?")


class Row(NamedTuple):
    line: int  # from 1, as an editor shows it
    cells: list[str]  # none for a blank line
    hollow: bool = False  # whether it is blank but for its delimiters


def is_path(cell: str) -> bool:
    return bool(_PATH.search(cell))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def rows_of(text: str) -> list[Row]:
    lines = text.rstrip("\n").split("\n")
    if len(lines) > 2 and lines[0].startswith("```") and lines[-1] == "```":  # copied out of Markdown
        lines = lines[1:-1]
    hint = re.fullmatch("sep=(.)", lines[0])  # Excel's
    if hint:
        return list(_delimited(["", *lines[1:]], hint.group(1)))
    sample = list(itertools.islice(filter(str.strip, lines), _LINES_TO_GUESS_BY))
    delimiter = max(_DELIMITERS, key=lambda candidate: _agreement(sample, candidate))
    delimited = _agreement(sample, delimiter)[0]
    # "a,b.jpg 3" is a path and a label; "a b.jpg, 3" is not.
    listed = sum(bool(_PATH_THEN_REST.fullmatch(line.strip())) and not _ends_path(line, delimiter) for line in sample)
    if 2 * delimited > len(sample) and 2 * listed <= len(sample):
        return list(_delimited(lines, delimiter))
    if _has_ids_then_words(sample):  # If their number varies the words are one name; if not, they may be columns.
        widths = {len(line.split()) for line in lines} - {0}
        is_name = len(widths) > 1 and not all(is_number(word) for line in sample for word in line.split())
        if is_name or min(widths) > 2:
            return [Row(number, line.strip().split(None, 1 if is_name else -1)) for number, line in enumerate(lines, 1)]
    if _is_spaced(sample):
        return [Row(number, _spaced(line.strip())) for number, line in enumerate(lines, 1)]
    return [Row(number, [_unquoted(line.strip())] if line.strip() else []) for number, line in enumerate(lines, 1)]


def usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, the greater in a tie, and how many rows have it."""
    return max(Counter(map(len, filter(None, rows))).items(), key=lambda item: item[::-1], default=(0, 0))


def _agreement(sample: list[str], delimiter: str) -> tuple[int, bool]:
    """How many lines have the same number of cells, if that is several; then whether the delimiter is no comma."""
    try:
        width, count = usual_width(list(csv.reader(sample, delimiter=delimiter, skipinitialspace=True)))
    except csv.Error:
        return 0, False
    return count if width > 1 else 0, delimiter != ","


def _ends_path(line: str, delimiter: str) -> bool:
    return bool(re.search(rf"{_EXTENSION}\"? *{re.escape(delimiter)}", line))


def _delimited(lines: list[str], delimiter: str) -> Iterator[Row]:
    source = (line.rstrip(" ") + "\n" for line in lines)
    reader, start = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            spanned = lines[start - 1 : reader.line_num]
            if (
                delimiter != ","
                and len(spanned) > 1
                and {line.count(delimiter) for line in spanned} == {len(cells) - 1}
            ):
                raise csv.Error("it joins several whole rows")
            yield Row(start, cells if any(cells) else [], len(cells) > 1 and not any(cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {start} has a stray quotation mark or a huge cell ({error}). Mend that line.") from None


def _has_ids_then_words(sample: list[str]) -> bool:
    """Whether the lines are like "1340192 Boeing 717", where the last word may be only part of the name."""
    split = [line.split() for line in sample]
    if not split or not all(len(words) > 1 and words[0].isdigit() and not any(map(is_path, words)) for words in split):
        return False
    names = {tuple(words[1:]) for words in split}
    return len({words[0] for words in split}) == len(split) >= 2 * len(names)


def _is_spaced(sample: list[str]) -> bool:
    """Whether the lines are like "a.jpg 3" or "id7 cat", and not names of classes like "sea lion"."""
    split = [cells for cells in map(_spaced, map(str.strip, sample)) if len(cells) > 1]
    if 2 * len(split) <= len(sample):
        return False
    with_paths = sum(any(map(is_path, cells)) or "/" in cells[0] for cells in split)
    numeric = sum(is_number(cells[-1]) for cells in split)
    distinct = len({cells[0] for cells in split}) == len(split)
    repeating = len({cells[-1] for cells in split}) < len(split)
    all_numbers = sum(all(map(is_number, cells)) for cells in split)
    return 2 * max(with_paths, all_numbers) > len(split) or (distinct and (repeating or numeric >= len(split) - 1 > 0))


def _spaced(line: str) -> list[str]:
    words = line.split()
    if len(words) < 2 or all(map(is_number, words)):
        return words
    match = _PATH_THEN_REST.fullmatch(line)
    if match:
        rest = match.group(2).split()
        return [match.group(1), *(rest if all(map(is_number, rest)) else [_unquoted(match.group(2))])]
    if is_path(line) and "/" in words[0]:  # a path with spaces, whose label is missing
        return [line]
    return [_unquoted(cell) for cell in (line.split(None, 1) if is_path(line) else line.rsplit(None, 1))]


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
