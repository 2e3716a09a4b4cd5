"""Plans from the dicts that YAML and JSON give, in which a number or a class is often text.

A config can name every public plan. Its arguments are read from its signature.
"""

from __future__ import annotations

import contextlib
import difflib
import inspect
import re
import sys
from collections import abc
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Callable, Collection, Iterable, Iterator

from .arguments import MAX_NESTING, MAX_PLANS, checked_seed, shown
from .labels.class_index import ClassIndex
from .labels.keys import indexed_keys
from .plans._proportions import Stages
from .plans.base import Plan
from .plans.multi_scale import checked_scales

# These arguments hold the user's data. The others are settings.
DATA_ARGUMENTS = ("n", "labels", "label_sets", "keys", "lengths", "weights", "costs", "sizes", "indices", "sampler")


def plan_classes() -> dict[str, type[Plan]]:
    """Every public plan, by name. A plan needs no line here: exporting it is enough."""
    package = sys.modules[__name__.partition(".")[0]]
    public = {name: getattr(package, name) for name in package.__all__}
    plans = {name: kind for name, kind in public.items() if inspect.isclass(kind) and issubclass(kind, Plan)}
    return {name: kind for name, kind in plans.items() if not inspect.isabstract(kind)}


def parameters_of(name: str) -> list[inspect.Parameter]:
    return list(inspect.signature(plan_classes()[name]).parameters.values())


def plan_name(text: Any) -> str:
    """A plan's own name, for "PerClass", "per_class" or "per-class"."""
    for name in plan_classes():
        if isinstance(text, str) and name.lower() == text.lower().replace("-", "").replace("_", ""):
            return name
    raise ValueError(f"{shown(text)} is not a plan. {suggestion(text, plan_classes())}")


def suggestion(text: Any, names: Iterable[str]) -> str:
    """The end of an error about an unknown name."""
    by_lower = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(str(text)[:100].lower(), by_lower, n=1)
    choices = f"The choices are {', '.join(by_lower.values())}."
    return f"Did you mean {by_lower[nearest[0]]!r}? {choices}" if nearest else choices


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


def from_config(config: Mapping[str, Any], **data: Any) -> Plan:
    """Build a plan from a dict such as YAML or JSON gives. Nothing in it is evaluated or imported.

    Args:
        config: "type" names the plan, and the other keys are its arguments. A child is a dict of the same form. Numbers
            and class keys may be text. A schedule of proportions is a dict from an epoch to the proportions that begin
            there. A child without a seed takes its parent's. Proportions may name each source by its data entry.
        data: Labels, lengths, datasets and so on. If a plan's data argument is text, it names one of these entries. If
            the config leaves that argument out, the entry with the argument's name is used. But an optional one, such
            as the `weights` of `Bucketed`, must be named.

    >>> config = {"type": "Balanced", "batch_size": 4, "proportions": {"0": "natural", "9": {"0": 1, "1": 0}}}
    >>> sorted(from_config(config, labels=[0, 0, 0, 0, 1]).batch(epoch=9, k=0))
    [0, 1, 2, 3]
    """
    builder = Builder(data, lambda name, argument: data[name])
    plan = builder.plan(config)
    for name in sorted((builder.left_out & data.keys()) - builder.used):
        raise ValueError(
            f"{name} was passed, but the config does not say whether its plan should use them. Add "
            f"'{name}: {name}' to that plan, or '{name}: null'."
        )
    return plan


class Builder:
    """Builds one config. `fetch(name, argument)` gives one of the named data entries, for a plan's argument."""

    def __init__(self, names: Collection[str], fetch: Callable[[str, str], Any]) -> None:
        self._names, self._fetch, self._count = names, fetch, 0
        self.used: set[str] = set()  # data entries
        self.left_out: set[str] = set()  # optional data arguments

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
                seed = checked_seed(setting(arguments["seed"]))
        if "plan" in arguments:
            arguments["plan"] = self.plan(arguments["plan"], f"{where}.plan", depth + 1, seed)
        if isinstance(arguments.get("plans"), (list, tuple)):
            children = enumerate(arguments["plans"])
            arguments["plans"] = [self.plan(child, f"{where}.plans[{n}]", depth + 1, seed) for n, child in children]
        with _located(where):
            make: Any = plan_classes()[name]
            arguments = _with_settings_read(arguments, _source_names(config))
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
            if key in DATA_ARGUMENTS and key not in given and parameter.default is None:
                self.left_out.add(key)
            elif key in DATA_ARGUMENTS:
                given[key] = self._data(key, given.get(key, key))
            elif key not in given and parameter.default is parameter.empty:
                raise ValueError(f"{name} needs {key!r}. Add that key.")
        return given

    def _data(self, argument: str, value: Any) -> Any:
        if argument == "sizes" and isinstance(value, (list, tuple)):
            return [self._data("n", source) for source in value]
        if isinstance(value, str) and value in self._names:
            self.used.add(value)
            data = self._fetch(value, argument)
            return list(data) if isinstance(data, abc.Iterator) and argument != "sampler" else data
        if argument == "n" and isinstance(value, (list, tuple, Mapping)):
            raise TypeError(
                f"A number of samples is {shown(value)}. Give one count, or the name of a dataset. In sizes, give one "
                "of those for each source."
            )
        value = value if argument.startswith(("label", "keys")) else setting(value)
        if isinstance(value, str):
            known = suggestion(value, self._names) if self._names else "No data was passed."
            raise ValueError(f"{argument} needs the data entry {shown(value)}, which is missing. {known}")
        return value


def _source_names(config: Mapping[str, Any]) -> list[str | None]:
    """For each child or source, the name of the data entry that it reads."""
    sources = config.get("plans", config.get("sizes"))
    return list(map(_data_name, sources)) if isinstance(sources, (list, tuple)) else []


def _data_name(source: Any) -> str | None:
    if isinstance(source, Mapping):
        return next(filter(None, (_data_name(source.get(key)) for key in (*DATA_ARGUMENTS, "plan"))), None)
    return source if isinstance(source, str) and isinstance(number(source), str) else None


def _by_number(value: Any, names: list[str | None]) -> Any:
    """Proportions such as {"web": 7, "code": 3} as a list in the sources' order. Other forms stay as they are."""
    if not isinstance(value, Mapping) or not any(names):
        return value
    if all(map(_is_stage, value.values())):
        return {epoch: _by_number(stage, names) for epoch, stage in value.items()}
    if not any(map(_data_name, value)):
        return value
    if set(value) != set(names) or len(value) != len(names):
        raise ValueError(
            f"proportions names {shown(list(value))}, but the sources read {shown(names)}. Name each source once, and "
            "write 0 for one that you do not want. Or give a list."
        )
    return [value[name] for name in names]


def _with_settings_read(arguments: dict[str, Any], source_names: list[str | None]) -> dict[str, Any]:
    for name, value in arguments.items():
        if name not in (*DATA_ARGUMENTS, "plan", "plans"):
            keys = _keys_of(arguments) if isinstance(value, Mapping) else []
            if name == "proportions":
                arguments[name] = proportions(_by_number(value, source_names), keys)
            else:
                arguments[name] = setting(value, keys)
    return arguments


def _keys_of(arguments: dict[str, Any]) -> list[Any]:
    """What a dict among these arguments can have as its keys."""
    if "labels" in arguments:
        index = arguments["labels"] = ClassIndex(arguments["labels"])
        return [*index.classes.tolist(), *([] if index.names is None else index.names.tolist())]
    if "scales" in arguments:
        return checked_scales(setting(arguments["scales"]))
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
