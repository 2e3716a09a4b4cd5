"""The plan and the dataset that a block of YAML describes."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from xsampler import Concatenated, Draw, Plan, Sliced, TokenFile
from xsampler.backend import MASKS, Builder, integer, names_token_files, shown

_TABLES = {".json": "json", ".jsonl": "json", ".parquet": "parquet", ".arrow": "arrow"}
_PHASES = ("train", "dev", "test")  # MindFormers' own names


class _Opened(NamedTuple):
    dataset: Any  # It follows spans.
    lengths: Any
    form: str


def part_of(split: Any, phase: str) -> tuple[Fraction, Fraction]:
    """Where a phase begins and ends in each file, from 0 to 1. Without a split, it has the whole file."""
    if phase not in _PHASES:
        raise ValueError(f"phase is {shown(phase)}. Write train, dev or test.")
    if split is None:
        return Fraction(0), Fraction(1)
    try:
        shares = [Fraction(str(share)) for share in (split.split(",") if isinstance(split, str) else split)]
    except (TypeError, ValueError, ZeroDivisionError):
        shares = []
    own = _PHASES.index(phase)
    if not own < len(shares) <= 3 or min(shares) < 0 or not shares[own]:
        raise ValueError(
            f"split is {shown(split)}. Give up to three numbers, for train, dev and test, as in [98, 1, 1]. The phase "
            f"{phase} needs more than 0."
        )
    whole = sum(shares, Fraction(0))
    return sum(shares[:own]) / whole, sum(shares[: own + 1]) / whole


def plan_and_sources(
    config: Any, data: Any, part: tuple[Fraction, Fraction], seed: int, gives_labels: bool
) -> tuple[Plan, list[tuple[str, Any]]]:
    """The plan, and the name and the dataset of each source, in the order in which the plan lays them end to end."""
    config = _plain(config)
    data = data if isinstance(data, Mapping) else {"lengths": data}
    opened = {name: _source(name, paths, part) for name, paths in data.items()}
    plan = Builder(opened, lambda name, _: opened[name].lengths).plan(config, seed=seed)
    names = _names_in(config, opened)
    for name in names:
        if opened[name].form == "with labels" and not gives_labels:
            raise ValueError(
                f"data[{name!r}] has labels, which input_columns leaves out, so masked prompts would be trained. Add "
                "labels to input_columns, or remove them from the table."
            )
    return plan, [(name, opened[name].dataset) for name in names]


def indices_of(banned: Any, sources: list[tuple[str, Any]]) -> Any:
    """Indices by source, as indices of all sources end to end."""
    if not isinstance(banned, Mapping):
        return banned
    names = [name for name, _ in sources]
    if not banned.keys() <= set(names) or not all(isinstance(own, (list, tuple)) for own in banned.values()):
        raise ValueError(f"banned is {shown(banned)}. Give a list of indices for some of {names}.")
    indices: list[int] = []
    first = 0
    for name, dataset in sources:
        indices += [first + integer(f"banned[{name!r}]", index, 0, len(dataset) - 1) for index in banned.get(name, ())]
        first += len(dataset)
    return indices


def _plain(value: Any) -> Any:
    """MindFormers' kind of dict claims to have every attribute."""
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    return list(map(_plain, value)) if isinstance(value, (list, tuple)) else value


def _source(name: str, paths: Any, part: tuple[Fraction, Fraction]) -> _Opened:
    listed = paths if isinstance(paths, (list, tuple)) else [paths]
    if not listed or not all(isinstance(path, (str, os.PathLike)) for path in listed):
        raise TypeError(f"data[{name!r}] is {shown(paths)}. Pass the paths of token files or of tokenised samples.")
    files = [_cut(_opened(file), part) for path in listed for file in _matches(os.path.expanduser(path))]
    if len({file.form for file in files}) > 1:
        forms = sorted({file.form for file in files})
        raise ValueError(f"data[{name!r}] has files of several forms: {forms}. Make each form a source of its own.")
    lengths = np.concatenate([file.lengths for file in files]) if len(files) > 1 else files[0].lengths
    if not len(lengths):
        raise ValueError(f"data[{name!r}] has no samples in this phase. Give the phase a larger part of split.")
    return _Opened(Concatenated([file.dataset for file in files]), lengths, files[0].form)


def _matches(path: str) -> list[str]:
    """The files of a glob, sorted so that every card has the same order. A pair of token files comes once."""
    if os.path.exists(path) or names_token_files(path):
        return [path]
    found = glob.glob(path, recursive=True) + glob.glob(f"{path}.idx", recursive=True)
    return sorted({file[:-4] if file.endswith((".bin", ".idx")) else file for file in found}) or [path]


def _cut(file: _Opened, part: tuple[Fraction, Fraction]) -> _Opened:
    start, stop = (round(edge * len(file.lengths)) for edge in part)
    return file._replace(dataset=_Range(file.dataset, start, stop), lengths=file.lengths[start:stop])


class _Range:
    """Some neighbouring samples of a dataset."""

    def __init__(self, dataset: Any, start: int, stop: int) -> None:
        self._dataset = dataset
        self._range = range(start, stop)

    def __len__(self) -> int:
        return len(self._range)

    def __getitem__(self, index: int) -> Any:
        own = self._range[index]
        return self._dataset[index.with_index(own) if isinstance(index, Draw) else own]


def _opened(path: str) -> _Opened:
    if names_token_files(path):
        tokens = TokenFile(path)
        return _Opened(tokens, tokens.lengths, "token files")
    table = _table(path)
    columns = getattr(table, "column_names", None)
    if not isinstance(columns, list) or "input_ids" not in columns:
        raise ValueError(f"{path!r} has the columns {shown(columns)}. Pass one table with a column 'input_ids'.")
    kept = [column for column in ("input_ids", "labels", "attention_mask", *MASKS) if column in columns]
    table = table.select_columns(kept)
    lengths = _checked_lengths(table.with_format("arrow")[:], path)
    return _Opened(Sliced(table.with_format("numpy")), lengths, "with labels" if "labels" in kept else "without labels")


def _checked_lengths(table: Any, path: str) -> Any:
    import pyarrow.compute as compute

    for name in table.column_names:
        kind = getattr(table[name].type, "value_type", None)
        is_numbers = kind is not None and str(kind).startswith(("int", "uint", "bool", "float", "double"))
        if not is_numbers or table[name].null_count or any(part.flatten().null_count for part in table[name].chunks):
            raise ValueError(f"In {path!r}, some {name} is missing or is no list of numbers. Give each sample one.")
    if "labels" not in table.column_names and set(MASKS) & set(table.column_names):
        raise ValueError(f"{path!r} has a mask, which would be ignored. Give it 'labels', with -100 on masked tokens.")
    return compute.list_value_length(table["input_ids"]).to_numpy()


def _table(path: str) -> Any:
    import datasets  # MindFormers depends on it.

    if os.path.isdir(path):
        return datasets.load_from_disk(path)
    kind = _TABLES.get(os.path.splitext(path)[1].lower())
    if not kind or not os.path.isfile(path):
        raise ValueError(
            f"There are no token files or samples at {path!r}. Pass the prefix of a .bin and an .idx file, a folder "
            f"from save_to_disk, or a file that ends in {', '.join(_TABLES)}."
        )
    readers = {"json": datasets.Dataset.from_json, "parquet": datasets.Dataset.from_parquet}
    try:
        return readers[kind](glob.escape(path)) if kind in readers else datasets.Dataset.from_file(path)
    except (StopIteration, ValueError, datasets.exceptions.DatasetGenerationError) as error:
        cause = str(error.__cause__ or error) or "it is empty"
        raise ValueError(f"{path!r} cannot be read as {kind}: {cause}. Save it again with `datasets`.") from error


def _names_in(config: Mapping[str, Any], known: Mapping[str, Any]) -> list[str]:
    if "indices" in config or config.get("shared"):
        raise ValueError("This loader gives each child its own data. Leave out Remapped and shared.")
    if "plans" in config:
        return [name for child in config["plans"] for name in _names_in(child, known)]
    if "plan" in config:
        return _names_in(config["plan"], known)
    name = config.get("lengths", "lengths")
    if not isinstance(name, str) or name not in known:
        raise ValueError(f"The plan {shown(config)} names no entry of data. Use Chunked or Packed, with lengths: NAME.")
    return [name]
