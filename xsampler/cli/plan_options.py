"""The plans' options, read from their signatures: a new public plan is on the command line with no edit here."""

from __future__ import annotations

import argparse
import json
import os
from typing import Any

from ..config.registry import parameters_of, plan_classes, plan_name
from ..plans.base import Plan
from .source import Source

_DEFAULT = "Shuffled"
_PREFIX = "plan."  # keeps the plans' options apart from the command's


def describe_plans() -> str:
    lines = ["plans, with what each takes SOURCE as:"]
    for name, kind in plan_classes().items():
        lines.append(f"  {name}({parameters_of(name)[0].name}): {(kind.__doc__ or '').splitlines()[0]}")
    return "\n".join(lines)


def add_plan_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the plan", "A list is a,b,c and a dict is cat=1,dog=3; JSON works too.")
    group.add_argument(
        "--plan",
        action="append",
        type=_plan_name,
        help=f"its name (default: {_DEFAULT}); give it again to wrap one plan in another",
    )
    users: dict[str, list[str]] = {}
    flags = set()
    for name in plan_classes():
        for parameter in parameters_of(name)[1:]:
            users.setdefault(parameter.name, []).append(name)
            flags |= {parameter.name} if isinstance(parameter.default, bool) else set()
    users.pop("world_size")  # The command has this option already, and a plan that takes it gets the same value.
    for name, plans in users.items():
        common: dict[str, Any] = {"dest": _PREFIX + name, "default": argparse.SUPPRESS}
        used_by = "for " + (", ".join(plans) if len(plans) < 6 else "most plans")
        if name in flags:
            group.add_argument(_option(name), action="store_true", help=used_by, **common)
            group.add_argument(_option(f"no_{name}"), action="store_false", **common)
        else:
            group.add_argument(_option(name), metavar="VALUE", help=used_by, **common)


def chain_of(arguments: argparse.Namespace) -> list[str]:
    """The plans named, innermost first."""
    names: list[str] = arguments.plan or []
    for name in (name for name in names if first_parameter([name]) == "plans"):
        raise ValueError(f"{name} takes several plans. Write them in a file, and pass it as --config.")
    chain = names if names and first_parameter(names) != "plan" else [_DEFAULT, *names]
    for name in chain[1:]:
        if first_parameter([name]) != "plan":
            raise ValueError(f"{name} cannot wrap {chain[0]}. Pass only one of them as --plan.")
    return chain


def first_parameter(chain: list[str]) -> str:
    return parameters_of(chain[0])[0].name


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {key[len(_PREFIX) :]: value for key, value in vars(arguments).items() if key.startswith(_PREFIX)}


def build_plan(arguments: argparse.Namespace, chain: list[str], source: Source) -> Plan:
    given = given_options(arguments)
    known = [parameter for name in chain for parameter in parameters_of(name)[1:]]
    for name in sorted(set(given) - {parameter.name for parameter in known}):
        takes = ", ".join(_option(parameter.name) for parameter in known)
        raise ValueError(
            f"{_option(name)} is not an option of {' or '.join(chain)}, which takes {takes}. Leave it out, or choose "
            "another plan with --plan."
        )
    for parameter in known:
        if parameter.default is parameter.empty and parameter.name not in given:
            needy = next(name for name in chain if parameter in parameters_of(name))
            raise ValueError(f"{needy} needs {_option(parameter.name)}. Pass it with a value.")
    values = {name: value if isinstance(value, bool) else _value(name, value, source) for name, value in given.items()}
    values["world_size"] = arguments.world_size
    built = (source.part(values["indices"]) if "indices" in values else source).argument(first_parameter(chain))
    if chain[0] == "Mixture" and not all(built):
        raise ValueError("Mixture reads SOURCE as the size of each dataset, and one is 0. For labels, use Balanced.")
    for name in chain:
        own = {parameter.name for parameter in parameters_of(name)}
        make: Any = plan_classes()[name]
        built = make(built, **{key: value for key, value in values.items() if key in own})
        values.pop("batch_size", None)  # It belongs to the innermost plan.
    assert isinstance(built, Plan)
    return built


def lengths_of(arguments: argparse.Namespace, chain: list[str], source: Source) -> Any:
    """The samples' lengths, if a plan has them. With Remapped they would belong to other indices."""
    given = getattr(arguments, _PREFIX + "lengths", None)
    if given is not None and chain[-1] != "Remapped":
        return _value("lengths", given, source)
    return source.values if first_parameter(chain) == "lengths" and "Remapped" not in chain else None


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


def _plan_name(text: str) -> str:
    try:
        return plan_name(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _value(name: str, text: str, source: Source) -> Any:
    if name in ("indices", "lengths", "keys") and os.path.isfile(text):
        return source.other_file(name, text)
    value = _scalar(text)
    if isinstance(value, str) and "=" in text:
        value = {key.strip(): _scalar(weight) for key, _, weight in (pair.rpartition("=") for pair in text.split(","))}
    elif isinstance(value, str) and "," in text:
        value = [_scalar(part) for part in text.split(",") if part]
    if (
        isinstance(value, dict)
        and not source.names
        and not (source.values is not None and isinstance(source.values[0], str))
    ):
        return {_scalar(key): weight for key, weight in value.items()}
    return value


def _scalar(text: str) -> Any:
    for parse in (int, float, json.loads):
        try:
            return parse(text)
        except ValueError:
            continue
        except RecursionError:
            raise ValueError("An option's value is nested too deeply. Pass a flat list or dict.") from None
    return text
