"""The stored form of one rank's trace: lines of JSON, only ever appended to.

A process begins with a header, an object. Each step is then an array, with the fields of `Record`. Format 1 lacks
the last field.
"""

from __future__ import annotations

import json
import os
import re
from typing import Any, NamedTuple

from .columns import Column, is_column

FORMAT = 2
NAME = re.compile(r"rank-[0-9]+\.jsonl")


class Record(NamedTuple):
    epoch: int
    consumed: int  # the plan's batches before this step, which means the same on any world size
    step: int
    size: int
    digest: str
    values_digest: str | None  # of the values that were recorded with no name
    first_indices: list[int]
    columns: dict[str, Column]  # Values with no name have the name "".


class RankTrace(NamedTuple):
    header: dict[str, Any]
    records: list[Record]
    world_sizes: list[int]  # of the process that wrote each record


def path_of(folder: str, rank: int) -> str:
    return os.path.join(folder, f"rank-{rank:05}.jsonl")


def begin(path: str, header: dict[str, Any]) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "ab+") as file:
        file.seek(0)
        content = file.read()
        if content and not content.startswith(b'{"kind":"trace"'[: len(content)]):
            raise ValueError(f"{path!r} is not a trace, and recording would damage it. Record into another folder.")
        first = _parsed(content[: content.find(b"\n") + 1])
        if isinstance(first, dict) and first.get("plan") != header["plan"]:
            raise ValueError(f"{path!r} traces another plan, whose steps would be lost. Record into another folder.")
        file.truncate(content.rfind(b"\n") + 1)  # A killed process or a full disk may have left half a line.
    append(path, {"kind": "trace", **header})


def append(path: str, entry: dict[str, Any] | tuple[Any, ...]) -> None:
    entry = entry[:-1] if isinstance(entry, Record) and not entry.columns else entry
    with open(path, "ab") as file:
        file.write(json.dumps(entry, separators=(",", ":")).encode() + b"\n")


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
        elif header and _is_record(entry):
            columns = {name: Column(*fields) for name, fields in entry[7].items()} if len(entry) > 7 else {}
            record = Record._make([*entry[:7], columns])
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
    return RankTrace(header, records, world_sizes)


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _is_record(entry: Any) -> bool:
    kinds = [type(value) for value in entry] if isinstance(entry, list) else []
    if kinds[7:] and (kinds[7:] != [dict] or not all(map(is_column, entry[7].values()))):
        return False
    return kinds[:7] in ([int, int, int, int, str, str, list], [int, int, int, int, str, type(None), list])
