"""The plans' options, read from their signatures: a new public plan is on the command line with no edit here.

The options are turned into a config, and `from_config` builds the plan.
"""

from __future__ import annotations

import argparse
import json
import os
import re
from typing import Any

from ..config import DATA_ARGUMENTS, from_config, number, parameters_of, plan_classes, plan_name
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


def option_values(arguments: argparse.Namespace, chain: list[str], source: Source) -> dict[str, Any]:
    """The plans' options by name, with their files read."""
    given = given_options(arguments)
    known = [parameter.name for name in chain for parameter in parameters_of(name)[1:]]
    for name in sorted(set(given) - set(known)):
        raise ValueError(
            f"{_option(name)} is not an option of {' or '.join(chain)}, which takes {', '.join(map(_option, known))}. "
            "Leave it out, or choose another plan with --plan."
        )
    values = {name: text if isinstance(text, bool) else _value(name, text, source) for name, text in given.items()}
    return {**values, "world_size": arguments.world_size}


def build_plan(chain: list[str], values: dict[str, Any], source: Source) -> Plan:
    data = {name: value for name, value in values.items() if name in DATA_ARGUMENTS}
    data["SOURCE"] = (source.part(data["indices"]) if "indices" in data else source).argument(first_parameter(chain))
    if chain[0] == "Mixture" and not all(data["SOURCE"]):
        raise ValueError("Mixture reads SOURCE as the size of each dataset, and one is 0. For labels, use Balanced.")
    config = _config_of(chain, values, source.values if first_parameter(chain) == "folder" else "SOURCE")
    try:
        return from_config(config, **data)
    except (ValueError, TypeError) as error:  # The user wrote no config, so a place in it would mean nothing.
        raise ValueError(re.sub(r"^In config[.a-z]*: ", "", str(error))) from None


def _config_of(chain: list[str], values: dict[str, Any], inner: Any) -> Any:
    """The config that the options stand for. Each data argument names the entry that has its own name."""
    values = dict(values)
    for name in chain:
        first, *others = parameters_of(name)
        inner = {"type": name, first.name: inner}
        for parameter in others:
            if parameter.name not in values and parameter.default is parameter.empty:
                raise ValueError(f"{name} needs {_option(parameter.name)}. Pass it with a value.")
            if parameter.name in values:
                inner[parameter.name] = parameter.name if parameter.name in DATA_ARGUMENTS else values[parameter.name]
        if "Aligned" in chain[chain.index(name) + 1 :]:  # It makes the blocks, in place of the plans inside it.
            inner.pop("align", None)
        if "batch_size" in inner:  # It belongs to the innermost plan that takes it.
            del values["batch_size"]
    return inner


def lengths_of(chain: list[str], values: dict[str, Any], source: Source) -> Any:
    """The samples' lengths, if a plan has them. With Remapped they would belong to other indices."""
    if "lengths" in values and chain[-1] != "Remapped":
        return values["lengths"]
    return source.values if first_parameter(chain) == "lengths" and "Remapped" not in chain else None


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


def _plan_name(text: str) -> str:
    try:
        return plan_name(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _value(name: str, text: str, source: Source) -> Any:
    """What a config would hold for this text: a file's column, JSON, a dict such as a=1,b=2, or a list."""
    if name in DATA_ARGUMENTS and os.path.isfile(text):
        return source.other_file(name, text)
    value = _scalar(text)
    if isinstance(value, str) and "=" in text:
        return {key.strip(): _scalar(entry) for key, _, entry in (pair.rpartition("=") for pair in text.split(","))}
    if isinstance(value, str) and "," in text:
        return [_scalar(part) for part in text.split(",") if part]
    return value


def _scalar(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return number(text)
