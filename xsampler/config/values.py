"""A config's values as the plans take them. YAML and JSON often give a number or a class as text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Iterable

from ..arguments import shown
from ..plans._proportions import Stages

_NUMBER = re.compile(r"[-+]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")


def number(value: Any) -> Any:
    """The number that a text spells. A whole number, even 1e6, becomes an `int`. Other values stay as they are."""
    if isinstance(value, str) and len(value) < 100 and _NUMBER.fullmatch(value.strip()):
        exact = Decimal(value)
        return int(exact) if exact == exact.to_integral_value() else float(exact)
    return int(Decimal(repr(value))) if type(value) is float and value.is_integer() else value


def setting(value: Any, keys: Iterable[Any] = ()) -> Any:
    """A number, a list of numbers, or a dict of them by one of these keys."""
    if isinstance(value, Mapping):
        return {key: number(entry) for key, entry in _with_keys(value, keys).items()}
    return [number(entry) for entry in value] if isinstance(value, (list, tuple)) else number(value)


def proportions(value: Any, keys: list[Any]) -> Any:
    """Proportions, or a schedule of them: a dict from an epoch to the proportions that begin there."""
    entries = list(value.values()) if isinstance(value, Mapping) else []
    if not entries or not all(map(_is_stage, entries)):
        return setting(value, keys)
    stages = {number(epoch): setting(stage, keys) for epoch, stage in value.items()}
    if len(stages) < len(value) or any(type(epoch) is not int or epoch < 0 for epoch in stages) or 0 not in stages:
        raise ValueError(
            f"proportions is a schedule, but its keys are {shown(list(value))}. Give each stage's first epoch once, "
            "from 0, as in {0: natural, 160: uniform}."
        )
    return Stages(stages)


def _is_stage(value: Any) -> bool:
    """Whether a value is whole proportions, such as "sqrt" or [1, 2], and not one class's number."""
    return value.isalpha() if isinstance(value, str) else isinstance(value, (list, tuple, Mapping))


def _with_keys(mapping: Mapping[Any, Any], keys: Iterable[Any]) -> dict[Any, Any]:
    """JSON writes the class 3 as "3", and YAML reads the class "3" as 3. Match each key to a known one."""
    known = set(keys)
    by_spelling = {_spelling(key): key for key in known if not isinstance(key, str)}
    found: dict[Any, Any] = {}
    for key, value in mapping.items():
        own = key
        if key not in known:
            own = by_spelling.get(_spelling(key), key) if isinstance(key, str) else str(key)
        if own not in known and isinstance(key, bool):
            raise ValueError(
                f"The key {key} is not a class. YAML reads yes, no, on and off as True or False, so put the name in "
                "quotes."
            )
        if own in found:
            raise ValueError(f"The key {shown(own)} is given twice, once as text. Keep one.")
        found[own if own in known else key] = value
    return found


def _spelling(key: Any) -> str:
    """The same for (4, 3) and "[4, 3]", for True and "true", and for 2.0 and "2"."""
    return ",".join(str(number(part)) for part in re.sub(r"[\s()\[\]]", "", str(key)).lower().strip(",").split(","))
