"""The stored form of one rank's trace: lines of JSON, only ever appended to.

A process begins with a header, an object. Each step is then an array, with the first fields of `Record`: 7 in format 1,
up to 8 in format 2, and up to 10 in format 3. Format 3 also has objects with logged numbers.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
from typing import Any, Iterator, NamedTuple, Sequence

import numpy as np

from ..algorithms.hashing import digest
from ..draw import fields_of
from .columns import Column, holds_bytes, is_column

FORMAT = 3
NAME = re.compile(r"rank-[0-9]+\.jsonl")
_FIRST_INDICES = 4
_UNTRAINED = (
    "logged no number in epoch {}, so that pass was no training. Record it again, and make such a pass, as for the "
    "data's mean, with the loader that is not watched. If it was training, log in it too"
)


class Record(NamedTuple):
    epoch: int
    consumed: int  # the plan's batches before this step, which means the same on any world size
    step: int
    size: int
    digest: str  # of the indices; "" if they are not known
    values_digest: str | None  # of the values that were recorded with no name
    first_indices: list[int]
    columns: dict[str, Column]  # Values with no name have the name "".
    indices: list[int] | None = None  # all of them. It is None in a step of `Trace.record`.
    marks: str = ""  # see `marks_of`
    numbers: dict[str, float] | None = None  # what was logged. It is stored in lines of its own.


class RankTrace(NamedTuple):
    header: dict[str, Any]
    records: list[Record]
    world_sizes: list[int]  # of the process that wrote each record
    path: str

    def untrained(self) -> dict[int, str]:
        """A message for each watched pass that has no number, although a later one has numbers in all its steps."""
        logged: dict[int, list[bool]] = {}
        for record in () if self.header["plan"] else self.records:
            logged.setdefault(record.epoch, []).append(bool(record.numbers))
        last = max((epoch for epoch, own in logged.items() if len(own) > 1 and all(own)), default=0)
        return {epoch: _UNTRAINED.format(epoch) for epoch, own in logged.items() if epoch < last and not any(own)}


def record_of(where: tuple[int, int, int], indices: Sequence[int], columns: dict[str, Column]) -> Record:
    fields = [repr(sorted(own.items())) for own in map(fields_of, indices) if own]
    unnamed = columns[""].digest if "" in columns else None
    first = list(map(int, indices[:_FIRST_INDICES]))
    return Record(*where, len(indices), digest(np.array(indices), *fields) if indices else "", unnamed, first, columns)


def format_of(record: Record) -> int:
    if record.indices is not None or any(column.brief for column in record.columns.values()):
        return 3
    return 2 if record.columns else 1


def path_of(folder: str, rank: int) -> str:
    return os.path.join(folder, f"rank-{rank:05}.jsonl")


def kept_path(path: str, step: int) -> str:
    return os.path.join(os.path.splitext(path)[0], f"step-{step:06}.npz")


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write the trace {path!r}: {error.strerror or error}. The steps before this one stay readable. "
            "Make room, or record into another folder.",
        ) from error


class Writer:
    """Appends to one rank's file.

    Attributes:
        header: The latest header that it wrote.
        count: One more than the number of the latest step.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.header: dict[str, Any] = {}
        self.count = 0
        self._first = 0  # The steps from this number on lie in the file one after another.
        self._lacking: dict[str, int] = {}  # for each logged name, the step after the last that has it
        self._is_torn = False

    def begin(self, header: dict[str, Any], fresh: bool = False) -> None:
        """Write a header. With `fresh`, the file must have no step yet."""
        path = self.path
        with explained(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "ab+") as file:
                file.seek(0)
                content = file.read()
        if content and not content.startswith(b'{"kind":"trace"'[: len(content)]):
            raise ValueError(f"{path!r} is not a trace, and recording would damage it. Record into another folder.")
        first = _parsed(content[: content.find(b"\n") + 1])
        if isinstance(first, dict) and first.get("plan") != header["plan"] and not fresh:
            raise ValueError(f"{path!r} traces another plan, whose steps would be lost. Record into another folder.")
        if fresh and b"\n[" in content:
            raise ValueError(f"{path!r} holds another recording. Record into another folder, or remove that one.")
        self._is_torn = True  # A killed process may have left half a line.
        self._append({"kind": "trace", **header})
        self.header = header

    def add(self, record: Record, number: int) -> None:
        """Append a step. `number` counts the whole run's steps."""
        columns = {name: column if column.brief else column[:-1] for name, column in record.columns.items()}
        length = 10 if record.indices is not None else 8 if columns else 7
        self._append(record._replace(columns=columns)[:length])  # type: ignore[arg-type]
        if number != self.count:
            self._first, self._lacking = number, {}
        self.count = number + 1

    def oldest_without(self, name: str) -> int:
        """The step that the next number with this name belongs to."""
        return self._lacking.get(name, self._first)

    def skip_to(self, step: int, name: str) -> None:
        self._lacking[name] = step

    def log(self, step: int | None, numbers: dict[str, float]) -> None:
        by_step: dict[int, dict[str, float]] = {}
        for name, value in numbers.items():
            number = self.oldest_without(name) if step is None else step
            if not self._first <= number < self.count:
                raise ValueError(
                    f"{name} would belong to step {number}, but this trace has the steps {self._first} to "
                    f"{self.count - 1}. Log once after each step, or pass the step's number in the run, from 0."
                )
            by_step.setdefault(number, {})[name] = value
        if self.header["format"] < 3:
            self.begin({**self.header, "format": 3})
        for number, own in by_step.items():
            self._append({"kind": "log", "back": self.count - 1 - number, "numbers": own})
            self._lacking.update({name: max(number + 1, self._lacking.get(name, 0)) for name in own})

    @classmethod
    def after(cls, trace: RankTrace) -> Writer:
        """A writer that logs numbers for the steps of a finished recording."""
        writer = cls(trace.path)
        writer.header = {name: value for name, value in trace.header.items() if name != "kind"}
        writer.count, writer._is_torn = len(trace.records), True
        writer._lacking = {name: step + 1 for step, one in enumerate(trace.records) for name in one.numbers or ()}
        return writer

    def _append(self, entry: Any) -> None:
        was_torn, self._is_torn = self._is_torn, True  # On a full disk, it stays True.
        with explained(self.path), open(self.path, "ab+") as file:
            if was_torn:
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
            file.write(json.dumps(entry, separators=(",", ":")).encode() + b"\n")
        self._is_torn = False


def read_all(path: str, shown_as: str) -> dict[int, RankTrace]:
    """The ranks in a folder, or the one rank in a file."""
    paths = [path]
    if os.path.isdir(path):
        paths = [os.path.join(path, name) for name in sorted(filter(NAME.fullmatch, os.listdir(path)))]
    if not paths:
        inner = [name for name in sorted(os.listdir(path)) if holds_a_trace(os.path.join(path, name))]
        way_out = f"one of its folders: {', '.join(inner)}" if inner else "the folder that Trace recorded into"
        raise ValueError(f"{shown_as!r} holds no rank-*.jsonl file. Pass {way_out}.")
    return {trace.header["rank"]: trace for trace in map(read, paths)}


def holds_a_trace(folder: str) -> bool:
    return os.path.isdir(folder) and any(map(NAME.fullmatch, os.listdir(folder)))


def read(path: str) -> RankTrace:
    with open(path, "rb") as file:
        lines = file.read().split(b"\n")
    header: dict[str, Any] = {}
    records: list[Record] = []
    world_sizes: list[int] = []
    resumed = False
    for number, line in enumerate(lines, 1):
        entry = _parsed(line)
        if isinstance(entry, dict) and entry.get("kind") == "trace" and type(entry.get("format")) is int:
            if entry["format"] > FORMAT:
                raise ValueError(f"{path!r} has format {entry['format']}, newer than {FORMAT}. Upgrade xsampler.")
            if [type(entry.get(name)) for name in ("rank", "world_size", "plan")] == [int, int, dict]:
                header, resumed = entry, True
                continue
        elif _is_log(entry, len(records)):
            logged = records[-1 - entry["back"]]
            records[-1 - entry["back"]] = logged._replace(numbers={**(logged.numbers or {}), **entry["numbers"]})
            resumed = False
            continue
        elif header and _is_record(entry):
            columns = {name: Column(*fields) for name, fields in entry[7].items()} if len(entry) > 7 else {}
            entry[7:8] = [columns]
            record = Record(*entry)
            while resumed and records and records[-1][:3] >= record[:3]:
                records.pop()  # The new process went back to a checkpoint, and these steps were lost with the old.
            world_sizes[len(records) :] = [header["world_size"]]
            records.append(record)
            resumed = False
            continue
        if line.strip() and not (number == len(lines) and header):  # A killed process may leave half a line.
            raise ValueError(
                f"Line {number} of {path!r} is damaged, or the file is not a trace. Copy or record it again."
            )
    if not records:
        raise ValueError(f"{path!r} holds no step. Call trace.record(step) in the training loop.")
    return RankTrace(header, records, world_sizes, path)


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _is_log(entry: Any, steps: int) -> bool:
    if not isinstance(entry, dict) or [type(entry.get("back")), type(entry.get("numbers"))] != [int, dict]:
        return False
    return 0 <= entry["back"] < steps and all(type(value) is float for value in entry["numbers"].values())


def _is_record(entry: Any) -> bool:
    kinds = [type(value) for value in entry] if isinstance(entry, list) else []
    if kinds[:7] not in ([int, int, int, int, str, str, list], [int, int, int, int, str, type(None), list]):
        return False
    if kinds[7:] and (kinds[7:] not in ([dict], [dict, list, str]) or not all(map(is_column, entry[7].values()))):
        return False
    if not kinds[8:]:
        return True
    size, indices, marks = entry[3], entry[8], entry[9]
    return holds_bytes(marks, 4 * size) and set(map(type, indices)) <= {int} and len(indices) in (0, size)
