"""What SOURCE on the command line holds: a count, an image folder, or a file with a value for each sample."""

from __future__ import annotations

import json
import os
import re
from decimal import Decimal
from typing import Any, Callable, NamedTuple

import numpy as np

from ..data.folder_scan import scan
from ..data.label_file import read_labels
from ..data.text import decoded
from ..inputs.arguments import shown, whole_amounts
from ..inputs.class_index import ClassIndex
from ..inputs.label_sets import label_pairs

_COUNT = re.compile(r"[0-9][0-9_]*|[0-9]+(\.[0-9]+)?e[0-9]{1,2}")


class Classes(NamedTuple):
    """The groups whose shares a preview shows."""

    names: list[str]
    counts: np.ndarray
    of: Callable[[np.ndarray], np.ndarray]  # the group of each of these samples


class Source(NamedTuple):
    size: int
    values: Any = None  # None for a count
    names: list[str] | None = None  # a folder's classes, which the values index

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
            raise ValueError(f"This plan needs {parameter}, and SOURCE is {what}. Pass a file with one entry a line.")
        if parameter == "sizes" and not isinstance(self.values, list) and not all(self.values.tolist()):
            raise ValueError(
                "Mixture reads SOURCE as the size of each dataset, and one is 0. For labels, use Balanced."
            )
        return self.values

    def classes(self, parameter: str) -> Classes | None:
        if self.values is None:
            return None
        if parameter == "sizes":
            sizes = whole_amounts("sizes", self.argument(parameter))
            names = self.names or [f"source {number}" for number in range(len(sizes))]
            return Classes(names, sizes, lambda samples: np.searchsorted(np.cumsum(sizes), samples, side="right"))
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


def load_source(text: str, parameter: str, column: int | str | None, encoding: str | None) -> Source:
    parts = text.split(",")
    if not os.path.exists(text) and all(_COUNT.fullmatch(part) for part in parts):
        counts = [int(Decimal(part)) for part in parts]
        if len(counts) > 1 and parameter != "sizes":
            raise ValueError(f"SOURCE {text!r} is several counts, which only Mixture takes. Write one without commas.")
        return Source(sum(counts), counts if len(counts) > 1 else None)
    if os.path.isdir(text):
        names, targets = scan(text).labelled(text)
        return Source(len(targets), targets, names)
    if not os.path.exists(text):
        raise ValueError(f"SOURCE {text!r} does not exist. Pass an image folder, a label file or a count.")
    values = (
        _from_json(text, encoding)
        if text.lower().endswith(".json")
        else read_labels(text, column=column, encoding=encoding)
    )
    return Source(len(values), values)


def _from_json(path: str, encoding: str | None) -> Any:
    try:
        with open(path, "rb") as file:
            values = json.loads(decoded(file.read(), encoding))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Cannot read {path!r} as JSON: {error}") from None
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
