"""The plan and the dataset that a block of YAML describes."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from typing import Any

from xsampler import Concatenated, Plan, Sliced, TokenFile, from_config
from xsampler.backend import MASKS, names_token_files, shown

_TABLES = {".json": "json", ".jsonl": "json", ".parquet": "parquet", ".arrow": "arrow"}


def plan_and_dataset(config: Any, data: Any) -> tuple[Plan, Any]:
    config, data = _plain(config), data if isinstance(data, Mapping) else {"lengths": data}
    opened = {name: _opened(name, source) for name, source in data.items()}
    plan = from_config(config, **{name: lengths for name, (_, lengths) in opened.items()})
    return plan, _dataset_of(config, {name: dataset for name, (dataset, _) in opened.items()})


def _plain(value: Any) -> Any:
    """MindFormers' kind of dict claims to have every attribute."""
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    return list(map(_plain, value)) if isinstance(value, (list, tuple)) else value


def _opened(name: str, source: Any) -> tuple[Any, Any]:
    """A dataset that follows spans, and its samples' lengths."""
    if not isinstance(source, (str, os.PathLike)):
        raise TypeError(f"data[{name!r}] is {shown(source)}. Pass the path of token files or of tokenised samples.")
    path = os.path.expanduser(source)
    if names_token_files(path):
        tokens = TokenFile(path)
        return tokens, tokens.lengths
    table = _table(path)
    columns = getattr(table, "column_names", None)
    if not isinstance(columns, list) or "input_ids" not in columns:
        raise ValueError(f"{path!r} has the columns {shown(columns)}. Pass one table with a column 'input_ids'.")
    kept = [column for column in ("input_ids", "labels", "attention_mask", *MASKS) if column in columns]
    table = table.select_columns(kept)
    return Sliced(table.with_format("numpy")), _checked_lengths(table.with_format("arrow")[:], path)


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


def _dataset_of(config: Mapping[str, Any], datasets: Mapping[str, Any]) -> Any:
    """The datasets in the order in which the plan lays them end to end."""
    if "indices" in config or config.get("shared"):
        raise ValueError("This loader gives each child its own data. Leave out Remapped and shared.")
    if "plans" in config:
        return Concatenated([_dataset_of(child, datasets) for child in config["plans"]])
    if "plan" in config:
        return _dataset_of(config["plan"], datasets)
    name = config.get("lengths", "lengths")
    if not isinstance(name, str) or name not in datasets:
        raise ValueError(f"The plan {shown(config)} names no entry of data. Use Chunked or Packed, with lengths: NAME.")
    return datasets[name]
