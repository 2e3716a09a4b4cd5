"""Tables whose columns are separated by spaces. A path or a name may hold spaces too, so not every space is a cut."""

from __future__ import annotations

import re
from typing import Callable, List

from ..inputs.arguments import shown
from ..system.stack import warn
from .cells import EXTENSION, TOP_LINES, Request, has_path, is_file_name, is_number, most

Split = Callable[[str], List[str]]  # the cells of one stripped line
PATH_THEN_REST = re.compile(rf"(.*{EXTENSION})\s+(.*)")
_HEADER = re.compile(r"(id|path|file|image)\s\D*", re.IGNORECASE)  # "id species split"
_DIGIT = re.compile(r"\d")
_WAYS_OUT = "If every word is a column, pass delimiter=' ' and column=. Otherwise, save the file with tabs or commas."


def is_spaced(sample: list[str], request: Request) -> bool:
    """Whether the lines are like "a.jpg 3" or "id7 cat", and not names of classes like "sea lion"."""
    if not most(len(line.split()) > 1 for line in sample):
        return False
    rows = [words for words in map(str.split, sample) if len(words) > 1]
    if request.number > 0 or (_HEADER.fullmatch(sample[0]) and request.places(rows[0])):
        return True
    # Among words alone, "target practice" is a label, though "target" is a usual name. "text label" is a header.
    labels = [words[-1] for words in rows]
    ends_in_name = request.places(labels[:1]) and labels.count(labels[0]) == 1
    trusts_name = isinstance(request.column, str) or ends_in_name or _DIGIT.search(sample[-1])
    if trusts_name and request.has_header([line.split() for line in sample]):
        return True
    if most(has_path(words) or "/" in words[0] + words[-1] for words in rows):
        return True
    if most(all(map(is_number, words)) for words in rows):
        return request.separator != " "
    # What is left must be an id and a label. Ids never repeat. Labels do, or they are numbers.
    ids = {tuple(words[:-1]) for words in rows}
    like_labels = len(set(labels)) < len(rows) or most(map(is_number, labels))
    if len(ids) < len(rows) or not like_labels:
        return False
    has_digits = all(_DIGIT.search(line) for line in sample[1:]) or most(_DIGIT.search(words[0]) for words in rows)
    if request.number < 0 or has_digits:
        return True
    if request.column is not None or request.separator is not None:
        return False
    doubt = f"line such as {shown(sample[-1])} could be one label, or an id and a label"
    ways_out = "Pass column=0 if the whole line is the label, or column=-1 if its last word is."
    if len(rows) < 10 * len(set(labels)):
        raise ValueError(f"a {doubt}. {ways_out}")
    warn(f"A {doubt}. The last word is read, since only it repeats. {ways_out}")
    return True


def found_split(lines: list[str], request: Request) -> Split:
    """A line is a sample and its label, unless the header, `column` or numbers that line up show more columns."""
    filled = [line for line in lines if line and not line.startswith("# ")] or [line for line in lines if line]
    top = request.header_among([line.split() for line in filled[:TOP_LINES]])
    if top is None and _HEADER.fullmatch(filled[0]):
        top = 0
    names = [] if top is None else filled[top].split()
    # Even without a name that we know, the first line may be a header, unless its last word comes again.
    is_sample = top is None and any(line.endswith(" " + filled[0].split()[-1]) for line in filled[1:])
    body = filled if is_sample else filled[(top or 0) + 1 :] or filled
    if most(map(PATH_THEN_REST.fullmatch, body[:TOP_LINES])):
        return _after_paths(lines, names, request)
    return _without_paths(lines, [line.split() for line in body], names, request)


def _after_paths(lines: list[str], names: list[str], request: Request) -> Split:
    """In "a.jpg Saab 2000" the rest of the line is the label. In "a.jpg 0 train" a number comes first, so it is not."""
    matches = list(filter(None, map(PATH_THEN_REST.fullmatch, lines)))
    rests = [match[2].split() for match in matches]
    width, said = 1 + max(map(len, rests)), max(len(names), request.number + 1)
    if all(" " in match[1] for match in matches):  # In "7 a.jpg 3", the 7 may be a column or part of the path.
        ids = {match[1].split()[0] for match in matches}
        if len(names) == 3 and len(ids) == len(matches) and all(_DIGIT.search(one) and "/" not in one for one in ids):
            return _at_path(lambda match: [*match[1].split(None, 1), match[2]], str.split)  # "id file label"
        if said > width or request.column == 0:
            return str.split
        if said > 2:
            raise ValueError(f"its lines have words before the file's name, so the columns are unclear. {_WAYS_OUT}")
    counts, numbers_first = set(map(len, rests)), all(is_number(words[0]) for words in rests)
    # "2012 Acura RL" above "2007 Audi S4 Avant" could be names. They stay whole, unless column=1 asks for the number.
    names_like = [" ".join(words) for words in rests if len(words) > 2 and not any(map(is_number, words[1:3]))]
    could_be_names = names_like and 1 not in counts and request.number != 1
    if width > 2 and (said > 2 or (numbers_first and not could_be_names)) and request.separator != " ":
        if names_like and request.number == 1 and not names:
            warn(f"Only the number in {shown(names_like[0])} is read. If the words belong to it, pass column=-1.")
        return _at_path(lambda match: [match[1], *match[2].split()], str.split)
    could_be_columns = numbers_first or len(counts) == 1 or all(is_number(words[-1]) for words in rests)
    if width > 2 and could_be_columns and not (names or request.separator):
        warn(f"{shown(' '.join(rests[0]))} is read as one label. {_WAYS_OUT}")
    # A line such as "my cat.jpg" has lost its label.
    return _at_path(
        lambda match: [*match.groups()], lambda line: [line] if is_file_name(line) else line.rsplit(None, 1)
    )


def _at_path(cells: Callable[[re.Match[str]], list[str]], otherwise: Split) -> Split:
    def split(line: str) -> list[str]:
        match = PATH_THEN_REST.fullmatch(line)
        return cells(match) if match else otherwise(line)

    return split


def _without_paths(lines: list[str], body: list[list[str]], names: list[str], request: Request) -> Split:
    """Words that line up are columns. Otherwise there are two columns, and one of them holds spaces."""
    ends_in_path = len(names) < 3 and most(is_file_name(words[-1]) for words in body)
    if ends_in_path and any(len(words) > 2 and words[0].isalpha() for words in map(str.split, lines)):
        warn(f"Only the first word of a line is read as its label. {_WAYS_OUT}")  # "sea lion a.jpg"
    if ends_in_path or request.separator == " ":  # "3 my cat.jpg"
        return lambda line: line.split(None, 1)
    lines_up = len(set(map(len, body))) == 1 and len(names) != 2
    has_more = len(names) > 2 or request.number > 1 or all(all(map(is_number, words[1:2])) for words in body)
    if lines_up or has_more:  # "0 train 5"
        if request.number == 1 and not has_more and len(body[0]) > 2:
            warn(f"Only the second word of {shown(' '.join(body[0]))} is read. If that is right, pass delimiter=' '.")
        return str.split
    cut_after_first = _has_spaces_in_label(body, request.column == 0 or request.places(names) == [0], request)
    return lambda line: line.split(None, 1) if cut_after_first else line.rsplit(None, 1)


def _has_spaces_in_label(body: list[list[str]], wants_first: bool, request: Request) -> bool:
    """Whether the second of two columns holds the spaces, and not the first."""
    if all(is_number(words[-1]) for words in body) and not all(words[0].isdecimal() for words in body):
        return False  # "it was good 1"
    firsts_differ = len({words[0] for words in body}) == len(body)
    has_digit = [_DIGIT.search(words[0]) for words in body if len(words) > 2]
    if all(has_digit) or (firsts_differ and most(has_digit)):
        return True  # "11 Saab 2000" or "id1 sea lion"
    if all(len(words) < 3 or "/" in words[-2] for words in body):
        return False  # "ball games/v_1 golf"
    if wants_first or (request.column != -1 and firsts_differ):
        way_out = "" if wants_first else "If it is the last word, pass column=-1. "
        longest = max(body, key=len)
        raise ValueError(f"it is not clear where the label begins in {shown(' '.join(longest))}. {way_out}{_WAYS_OUT}")
    warn(f"Only the last word of a line is read as its label. {_WAYS_OUT}")  # "it was good yes"
    return False
