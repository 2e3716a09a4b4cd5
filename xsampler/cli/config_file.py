"""Reading a config file for the command."""

from __future__ import annotations

import json
import os
from typing import Any

from ..arguments import shown
from ..environment import require
from ..labels.files import decoded

_MOST_BYTES = 1 << 22


def read_config(path: str) -> Any:
    """The dict in a JSON or YAML file. A key that appears twice is an error, since one of its values would be lost."""
    with open(os.path.expanduser(path), "rb") as file:
        content = file.read(_MOST_BYTES + 1)
    try:
        if len(content) > _MOST_BYTES:
            raise ValueError(f"it is past the limit of {_MOST_BYTES:,} bytes. Pass labels and lengths with --data.")
        text = _text(content)
        if not text.strip():
            raise ValueError("it is empty. Write a plan in it.")
        return _json(text) if path.lower().endswith(".json") else _yaml(text)
    except RecursionError:
        raise ValueError(f"Cannot read {path!r}: it is nested too deeply. Use fewer levels.") from None
    except ValueError as error:
        raise ValueError(f"Cannot read {path!r}: {error}") from None


def _text(content: bytes) -> str:
    try:
        return decoded(content, None)
    except ValueError:  # The reader's advice is for label files.
        raise ValueError("it is not text. Save it as UTF-8.") from None


def _without_twins(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping: dict[Any, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {shown(key)} appears twice in one dict. Remove one of them.")
        mapping[key] = value
    return mapping


def _json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_twins)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"it is not JSON ({error}). JSON allows no comments, and no comma after the last entry."
        ) from None


def _yaml(text: str) -> Any:
    yaml = require("yaml", "yaml")

    class Loader(yaml.SafeLoader):  # type: ignore[misc, name-defined]
        def compose_mapping_node(self, anchor: Any) -> Any:
            node = super().compose_mapping_node(anchor)
            _without_twins([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
            return node

        def construct_object(self, node: Any, deep: bool = False) -> Any:
            try:
                return super().construct_object(node, deep)
            except (yaml.YAMLError, RecursionError):
                raise
            except Exception:  # PyYAML does not check a value against its type, so any error can come.
                kind = node.tag.rpartition(":")[2]
                advice = f"the value is not a valid {kind}. Fix it, or write it in quotes with no tag if it is text,"
                raise yaml.MarkedYAMLError(problem=advice, problem_mark=node.start_mark) from None

    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, OverflowError) as error:  # An escape such as "\UFFFFFFFF" overflows.
        raise ValueError(" ".join(str(error).split())) from None
