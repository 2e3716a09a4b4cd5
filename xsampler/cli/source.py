"""What the command's SOURCE holds: a count, an image folder, token files, or a file with a value for each sample."""

from __future__ import annotations

import argparse
import json
import os
import re
from decimal import Decimal
from typing import Any, Callable, NamedTuple

import numpy as np

from ..arguments import shown, whole_amounts
from ..datasets.folder_scan import scan
from ..datasets.token_file import TokenFile, names_token_files
from ..labels.cells import Request
from ..labels.class_index import ClassIndex
from ..labels.files import decoded, read_file
from ..labels.sets import label_pairs

_COUNT = re.compile(r"[0-9][0-9_]*|[0-9]+(\.[0-9]+)?e[0-9]{1,2}")
_MARKS = {"tab": "\t", "\\t": "\t", "space": " ", "none": "\n", "\\n": "\n"}  # They are hard to type in a shell.
_LAYOUT = ("column", "delimiter", "header", "skip_rows", "comment", "encoding", "separator")


class Classes(NamedTuple):
    """The groups whose proportions a preview shows."""

    names: list[str]
    counts: np.ndarray
    of: Callable[[np.ndarray], np.ndarray]  # the group of each of these samples


def classes_end_to_end(sizes: Any, names: list[str]) -> Classes:
    return Classes(names, np.asarray(sizes), lambda samples: np.searchsorted(np.cumsum(sizes), samples, side="right"))


class Source(NamedTuple):
    size: int
    values: Any = None  # None for a count
    names: list[str] | None = None  # a folder's classes, which the values index
    options: argparse.Namespace | None = None  # the command's, which say how to read the other files

    def other_file(self, name: str, path: str) -> Any:
        """The values in the file given to an option such as --lengths."""
        request = Request(getattr(self.options, f"{name}_column", None), content="labels" if name == "keys" else name)
        return _read(path, request, f"--{name}-column")

    def argument(self, parameter: str) -> Any:
        """The source as a plan's first parameter wants it."""
        if parameter == "n":
            return self.size
        if self.names and parameter == "sizes":
            return np.bincount(self.values)
        if self.names and parameter.startswith(("label", "keys")):
            return np.array(self.names, dtype=object)[self.values]
        if self.values is None and parameter in ("sizes", "sampler"):
            return [self.size] if parameter == "sizes" else range(self.size)
        if self.values is None or self.names:
            what = "a folder" if self.names else "a bare count"
            raise ValueError(
                f"This plan needs {parameter}, and SOURCE is {what}. Pass a file with one entry on each line."
            )
        return self.values

    def classes(self, parameter: str) -> Classes | None:
        if self.values is None:
            return None
        if parameter == "sizes":
            sizes = whole_amounts("sizes", self.argument(parameter))
            return classes_end_to_end(sizes, self.names or [f"source {number}" for number in range(len(sizes))])
        if parameter not in ("n", "labels", "label_sets", "keys"):
            return None
        if isinstance(self.values, list):
            return _by_rarest_label(self.values)
        if self.values.dtype.kind == "f":
            return None
        index = ClassIndex(self.argument("labels"))
        return Classes(list(map(str, index.classes.tolist())), index.counts, index.class_numbers().take)

    def part(self, indices: Any) -> Source:
        chosen = whole_amounts("indices", indices)
        if chosen.max() >= self.size:
            raise ValueError(f"indices holds {chosen.max()}, but SOURCE has {self.size} samples. Keep them below that.")
        if isinstance(self.values, list):
            return Source(len(chosen), [self.values[index] for index in chosen])
        return Source(len(chosen), None if self.values is None else self.values[chosen], self.names)


def add_file_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the files", "What you leave out of the layout is found from the file.")
    group.add_argument("--column", type=_column, help="SOURCE's column: its name, or its number from 0")
    group.add_argument(
        "--delimiter", type=_mark, help="what stands between its columns: a character, tab, space, path or none"
    )
    group.add_argument("--header", action="store_true", default=None, help="it has a line of column names")
    group.add_argument("--no-header", action="store_false", default=None, dest="header", help="it has no such line")
    group.add_argument("--skip-rows", type=int, metavar="N", help="skip this many lines at its top")
    group.add_argument("--separator", type=_mark, help="what stands between the labels in a cell, for RepeatFactor")
    group.add_argument("--comment", metavar="MARK", help="skip the lines that begin with this, such as '#'")
    group.add_argument("--encoding", help="its encoding")
    for name in ("lengths", "weights", "costs", "indices", "keys"):
        group.add_argument(f"--{name}-column", type=_column, metavar="COLUMN", help=f"the column of the --{name} file")


def _column(text: str) -> int | str:
    return int(text) if re.fullmatch("-?[0-9]+", text) else text


def _mark(text: str) -> str:
    return _MARKS.get(text, text)


def load_source(text: str, parameter: str, options: argparse.Namespace) -> Source:
    """A source, for a plan's argument of this name."""
    if options.separator is not None and parameter != "label_sets" and options.config is None:
        raise ValueError(
            "--separator is for samples that have several labels. Pass --plan RepeatFactor, or leave it out."
        )
    return _source(os.path.expanduser(text), parameter, options)._replace(options=options)


def _source(text: str, parameter: str, options: argparse.Namespace) -> Source:
    parts = text.split(",")
    if not os.path.exists(text) and all(_COUNT.fullmatch(part) for part in parts):
        counts = [int(Decimal(part)) for part in parts]
        if len(counts) > 1 and parameter != "sizes":
            raise ValueError(f"SOURCE {text!r} is several counts, and this plan takes one. Write it without commas.")
        return Source(sum(counts), counts if len(counts) > 1 else None)
    if os.path.isdir(text):
        names, targets = scan(text).labelled(text)
        return Source(len(targets), targets, names)
    if names_token_files(text):
        lengths = TokenFile(text).lengths
        if parameter not in ("n", "lengths"):
            raise ValueError(f"This plan needs {parameter}, and SOURCE holds tokens. Pass --plan Chunked or Packed.")
        return Source(len(lengths), lengths if parameter == "lengths" else None)
    if not os.path.exists(text):
        raise ValueError(f"SOURCE {text!r} does not exist. Pass an image folder, a label file, token files or a count.")
    values = _from_json(text, options.encoding) if text.lower().endswith(".json") and not options.comment else None
    if values is None:
        content = parameter if parameter in ("weights", "costs", "lengths", "sizes") else "labels"
        layout = {name: getattr(options, name) for name in _LAYOUT}
        values = _read(text, Request(**layout, wants_sets=parameter == "label_sets", content=content))
    return Source(len(values), values)


def _read(path: str, request: Request, column_flag: str = "--column") -> Any:
    """The reader's errors name Python's arguments. Here they name the flags."""
    try:
        return read_file(path, request)
    except ValueError as error:
        message = str(error)
    flags = {f"delimiter={mark!r}": f"--delimiter {word}" for word, mark in _MARKS.items() if word.isalpha()}
    flags.update({"header=True": "--header", "header=False": "--no-header", "header=": "--header or --no-header"})
    flags.update({f"{name}=": f"--{name.replace('_', '-')} " for name in _LAYOUT if name != "header"})
    flags.update({"column=": column_flag + " ", "read_label_sets": "--plan RepeatFactor"})
    # Text in quotes is the user's own, and stays as it is.
    pattern = r"(?<!\w)'[^']*'|" + "|".join(map(re.escape, flags))
    message = re.sub(r"(--[a-z-]+) (?=[ ,.])", r"\1", re.sub(pattern, lambda m: flags.get(m[0], m[0]), message))
    if column_flag != "--column":  # The other flags describe SOURCE, so advice that names them would not work.
        others = "|".join([*_LAYOUT[1:], "no-header", "skip-rows", "plan"])
        message, count = re.subn(rf"(?<=\.) (Pass|If|To) [^.]*--({others})\b[^.]*\.", "", message)
        if count:
            message += f" Pass {column_flag} with a name from its header. If it has none, add one."
    raise ValueError(message)


def _from_json(path: str, encoding: str | None) -> Any:
    """The list in a JSON file. The result is None for JSON Lines, which are often named .json too."""
    try:
        with open(path, "rb") as file:
            text = decoded(file.read(), encoding)
        if re.match(r"\s*\{.*\}\s*\n\s*\{", text):
            return None
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Cannot read {path!r} as JSON: {error}") from None
    if isinstance(values, dict):  # as in COCO's annotations
        raise ValueError(
            f"{path!r} holds one JSON object. Save a JSON list with an entry for each sample, and pass that. "
            "For COCO, list the categories of each image: [[1, 18], [3]]."
        )
    if not isinstance(values, list) or not values:
        raise ValueError(f"{path!r} holds {shown(values)}. Pass a JSON list with an entry for each sample.")
    numbers = all(type(value) in (int, float) for value in values) and any(value % 1 for value in values)
    return np.array(values) if numbers else values


def _by_rarest_label(label_sets: list[Any]) -> Classes:
    size, samples, classes, labels = label_pairs(label_sets)
    commonest_first = np.argsort(-np.bincount(classes, minlength=len(labels)), kind="stable")
    rarest = np.full(size, -1)
    np.maximum.at(rarest, samples, np.argsort(commonest_first)[classes])
    names = [*map(str, labels[commonest_first].tolist()), "(no label)"]
    index = ClassIndex(rarest)
    return Classes([names[number] for number in index.classes], index.counts, index.class_numbers().take)
