from __future__ import annotations

import contextlib
from collections import abc
from collections.abc import Mapping
from typing import Any, Callable, Collection, Iterator

from ..arguments import checked_seed, shown
from ..labels.class_index import ClassIndex
from ..labels.keys import indexed_keys
from ..limits import MAX_NESTING, MAX_PLANS
from ..plans.base import Plan
from ..plans.multi_scale import checked_scales
from . import values
from .registry import DATA_ARGUMENTS, parameters_of, plan_classes, plan_name, suggestion


def from_config(config: Mapping[str, Any], **data: Any) -> Plan:
    """Build a plan from a dict such as YAML or JSON gives. Nothing in it is evaluated or imported.

    Args:
        config: "type" names the plan, and the other keys are its arguments. A child is a dict of the same form. Numbers
            and class keys may be text. A schedule of proportions is a dict from an epoch to the proportions that begin
            there. A child without a seed takes its parent's.
        data: Labels, lengths, datasets and so on. If a plan's data argument is text, it names one of these entries. If
            the config leaves that argument out, the entry with the argument's name is used.

    >>> config = {"type": "Balanced", "batch_size": 4, "proportions": {"0": "natural", "9": {"0": 1, "1": 0}}}
    >>> sorted(from_config(config, labels=[0, 0, 0, 0, 1]).batch(epoch=9, k=0))
    [0, 1, 2, 3]
    """
    return Builder(data, lambda name, argument: data[name]).plan(config)


class Builder:
    """Builds one config. `fetch(name, argument)` gives one of the named data entries, for a plan's argument."""

    def __init__(self, names: Collection[str], fetch: Callable[[str, str], Any]) -> None:
        self._names, self._fetch, self._count = names, fetch, 0

    def plan(self, config: Any, where: str = "config", depth: int = 0, seed: int = 0) -> Plan:
        """`seed` is that of the nearest plan around this one that has a seed."""
        # YAML's anchors can make a small file into an endless tree.
        if depth >= MAX_NESTING or self._count > MAX_PLANS:
            raise ValueError(
                f"config is past the limit of {MAX_PLANS:,} plans, nested {MAX_NESTING} deep. Use fewer plans."
            )
        self._count += 1
        if not isinstance(config, Mapping) or "type" not in config:
            raise ValueError(f"{where} is {shown(config)}. Pass a dict whose 'type' names a plan, such as 'Shuffled'.")
        with _located(where):
            name = plan_name(config["type"])
            arguments = self._arguments(name, {key: value for key, value in config.items() if key != "type"})
            if "seed" in arguments:
                seed = checked_seed(values.setting(arguments["seed"]))
        if "plan" in arguments:
            arguments["plan"] = self.plan(arguments["plan"], f"{where}.plan", depth + 1, seed)
        if isinstance(arguments.get("plans"), (list, tuple)):
            children = enumerate(arguments["plans"])
            arguments["plans"] = [self.plan(child, f"{where}.plans[{n}]", depth + 1, seed) for n, child in children]
        with _located(where):
            make: Any = plan_classes()[name]
            arguments = _with_settings_read(arguments)
            built: Plan = make(**arguments)
            if seed and "seed" not in arguments and any(one.name == "seed" for one in parameters_of(name)):
                with_seed_0 = built  # A checkpoint may need it.
                built = make(**arguments, seed=seed)
                built._with_seed_0 = with_seed_0
        return built

    def _arguments(self, name: str, given: dict[Any, Any]) -> dict[str, Any]:
        parameters = {parameter.name: parameter for parameter in parameters_of(name)}
        for key in given:
            if key not in parameters:
                raise ValueError(f"{name} takes no {shown(key)}. {suggestion(key, parameters)}")
        for key, parameter in parameters.items():
            if key in DATA_ARGUMENTS:
                given[key] = self._data(key, given.get(key, key))
            elif key not in given and parameter.default is parameter.empty:
                raise ValueError(f"{name} needs {key!r}. Add that key.")
        return given

    def _data(self, argument: str, value: Any) -> Any:
        if argument == "sizes" and isinstance(value, (list, tuple)):
            return [self._data("n", source) for source in value]
        if isinstance(value, str) and value in self._names:
            data = self._fetch(value, argument)
            return list(data) if isinstance(data, abc.Iterator) and argument != "sampler" else data
        if argument == "n" and isinstance(value, (list, tuple, Mapping)):
            raise TypeError(
                f"A number of samples is {shown(value)}. Give one count, or the name of a dataset. In sizes, give one "
                "of those for each source."
            )
        value = value if argument.startswith(("label", "keys")) else values.setting(value)
        if isinstance(value, str):
            known = suggestion(value, self._names) if self._names else "No data was passed."
            raise ValueError(f"{argument} needs the data entry {shown(value)}, which is missing. {known}")
        return value


def _with_settings_read(arguments: dict[str, Any]) -> dict[str, Any]:
    for name, value in arguments.items():
        if name not in (*DATA_ARGUMENTS, "plan", "plans"):
            keys = _keys_of(arguments) if isinstance(value, Mapping) else []
            arguments[name] = values.proportions(value, keys) if name == "proportions" else values.setting(value, keys)
    return arguments


def _keys_of(arguments: dict[str, Any]) -> list[Any]:
    """What a dict among these arguments can have as its keys."""
    if "labels" in arguments:
        index = arguments["labels"] = ClassIndex(arguments["labels"])
        return [*index.classes.tolist(), *([] if index.names is None else index.names.tolist())]
    if "scales" in arguments:
        return checked_scales(values.setting(arguments["scales"]))
    if "keys" in arguments:
        return indexed_keys(arguments["keys"])[1]
    parts = arguments.get("sizes", arguments.get("plans"))
    return list(range(len(parts))) if hasattr(parts, "__len__") else []  # type: ignore[arg-type]


@contextlib.contextmanager
def _located(where: str) -> Iterator[None]:
    """Put the place in the config before the message of an error."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise (ValueError if isinstance(error, ValueError) else TypeError)(f"In {where}: {error}") from None
