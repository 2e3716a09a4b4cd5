"""Tables whose columns are separated by spaces. A path or a name may hold spaces too, so not every space is a cut."""

from __future__ import annotations

import re

from ..inputs.arguments import shown
from ..system.stack import warn
from .cells import EXTENSION, Request, Row, has_path, is_file_name, is_number, unquoted

PATH_THEN_REST = re.compile(rf"(.*?{EXTENSION})\s+((?!.*{EXTENSION}\s).*)")


def is_spaced(sample: list[str], request: Request) -> bool:
    """Whether the lines are like "a.jpg 3" or "id7 cat", and not names of classes like "sea lion"."""
    split = [words for words in map(str.split, sample) if len(words) > 1]
    if 2 * len(split) <= len(sample):
        return False
    top = request.header_among(map(str.split, sample))
    if isinstance(request.column, int):
        asked = request.column > 0 or (request.column == 0 and all("/" in words[-1] for words in split))
    else:
        asked = top is not None and (request.column is not None or (top == 0 and bool(re.search(r"\d", sample[-1]))))
    if asked or 2 * sum(has_path(words) or "/" in words[0] for words in split) > len(split):
        return True
    if 2 * sum(all(map(is_number, words)) for words in split) > len(split):
        return request.separator != " "
    last = [words[-1] for words in split]
    like_labels = len(set(last)) < len(last) or sum(map(is_number, last)) >= len(last) - 1 > 0
    if not like_labels or len({tuple(words[:-1]) for words in split}) < len(split):
        return False
    if top == 0 or request.column == -1 or all(re.search(r"\d", line) for line in sample[1:]):
        return True
    if request.column is None and request.separator is None:
        raise ValueError(
            f"a line such as {shown(sample[-1])} could be one label, or an id and a label. "
            "Pass column=0 if the whole line is the label, or column=1 if its last word is."
        )
    return False


def spaced_rows(lines: list[str], request: Request) -> list[Row]:
    """Each word is a cell, and a path is one word. In a table of two columns, one of them may hold spaces."""
    lines = [line.strip() for line in lines]
    filled = [line for line in lines if line and not line.startswith("# ")]
    top = request.header_among(map(str.split, filled))
    names = 0 if top is None else len(filled[top].split())
    listed = list(filter(PATH_THEN_REST.fullmatch, filled))
    body = listed if 2 * len(listed) > len(filled) else filled[len(filled) > 2 if top is None else top + 1 :] or lines
    rows, plain = list(map(_words, body)), list(map(str.split, body))
    column = request.column if isinstance(request.column, int) else 0
    firsts, counts = {words[0] for words in plain if words}, set(map(len, plain))
    numbered = len(firsts) > 1 and all(map(str.isdecimal, firsts))
    widest, is_named = max(map(len, rows)), names == min(counts) or (names > 2 and len(firsts) == len(rows))
    if min(counts) > widest and (is_named or column >= widest or (numbered and request.column == 0)):
        cut = list(map(str.split, lines))  # What comes before the path is a column of its own.
    elif _has_two_columns(rows, names, column, request):
        ends_in_numbers = all(is_number(words[-1]) for words in rows)
        has_ids = len(firsts) == len(rows) and all(re.search(r"\d", first) for first in firsts)
        first_is_one_word = numbered or (has_ids and not ends_in_numbers) or request.separator == " "
        cut = [_two_cells(line, first_is_one_word) for line in lines]
        longest = max(rows, key=len)
        is_sure = len(counts) > 1 or names if body is listed else first_is_one_word or ends_in_numbers
        if len(longest) > 2 and not is_sure and request.separator != " ":
            cells = shown(_two_cells(" ".join(longest), first_is_one_word))
            warn(f"A line is read as {cells}. If every word is a column, pass delimiter=' ' and column=.")
    else:
        cut = list(map(_words, lines))
        if body is listed and not names and column in (1, -1) and not is_number(rows[0][1]):  # as in "a.jpg Saab 2000"
            warn(f"A line is read as {shown(rows[0])}. If that is right, pass delimiter=' '. If not, save it as CSV.")
    return [Row(number, list(map(unquoted, cells))) for number, cells in enumerate(cut, 1)]


def _words(line: str) -> list[str]:
    match = PATH_THEN_REST.fullmatch(line)
    return [match[1], *match[2].split()] if match else line.split()


def _has_two_columns(rows: list[list[str]], names: int, column: int, request: Request) -> bool:
    """Numbers that line up are columns. Words that do not line up are parts of one name."""
    if request.separator == " " or all(len(words) < 3 or is_file_name(words[-1]) for words in rows):
        return max(map(len, rows)) < 3 or names < 3 or request.separator == " "
    if column > 1 or all(is_number(word) for words in rows for word in words[1:]):
        return False
    if names:
        return names == 2
    if len(set(map(len, rows))) > 1:
        return column == -1 or not any(all(is_number(w[at]) for w in rows if len(w) > 1) for at in (1, -2))
    return is_file_name(rows[0][0]) and not any(all(map(is_number, cells)) for cells in zip(*rows))


def _two_cells(line: str, first_is_one_word: bool) -> list[str]:
    match = PATH_THEN_REST.fullmatch(line)
    if match:
        return list(match.groups())
    if is_file_name(line):  # The path comes last, or it stands alone and has lost its label.
        return [line] if "/" in line.split()[0] else line.split(None, 1)
    return line.split(None, 1) if first_is_one_word else line.rsplit(None, 1)
