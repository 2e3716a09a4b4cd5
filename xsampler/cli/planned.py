"""The plan that a command line describes, by options or by a config file."""

from __future__ import annotations

import argparse
from typing import Any, Callable, NamedTuple

from ..config import DATA_ARGUMENTS, Builder
from ..plans._parent import ParentPlan
from ..plans.base import Plan
from . import plan_options
from .config_file import read_config
from .source import Classes, Source, classes_end_to_end, load_source


class Planned(NamedTuple):
    """A plan, and what a preview needs to know of its data. Finding the classes can be slow, so it is put off."""

    plan: Plan
    title: str
    dataset_size: int
    classes: Callable[[], Classes | None]
    lengths: Any


def add_config_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("a plan from a file")
    group.add_argument("--config", metavar="FILE", help="a YAML or JSON file with the plan, in place of --plan")
    group.add_argument(
        "--data", action="append", default=[], metavar="NAME=SOURCE", help="a data entry that the config names"
    )


def planned(arguments: argparse.Namespace) -> Planned:
    if arguments.config is not None:
        return _from_config(arguments)
    if arguments.source is None or arguments.data:
        raise ValueError(
            "Pass SOURCE: an image folder, a label file or a count. Use --data only together with --config."
        )
    chain = plan_options.chain_of(arguments)
    parameter = plan_options.first_parameter(chain)
    if parameter == "folder":  # The plan reads it by itself.
        source = Source(0, arguments.source)
    else:
        source = load_source(arguments.source, parameter, arguments)
    values = plan_options.option_values(arguments, chain, source)
    plan = plan_options.build_plan(chain, values, source)
    size = plan.dataset_size if parameter in ("sizes", "sampler", "folder") else source.size
    lengths = plan_options.lengths_of(chain, values, source)
    return Planned(plan, " in ".join(chain), size, lambda: source.classes(parameter), lengths)


def _from_config(arguments: argparse.Namespace) -> Planned:
    if arguments.plan or plan_options.given_options(arguments):
        raise ValueError("--config holds the whole plan. Move --plan and the plan's options into that file.")
    paths = {} if arguments.source is None else dict.fromkeys(DATA_ARGUMENTS, arguments.source)
    named: dict[str, str] = {}
    for name, _, path in (entry.partition("=") for entry in arguments.data):
        if not name or not path:
            raise ValueError(f"--data {name or path} lacks a name or a source. Write it as --data labels=train.csv.")
        if name in named:
            raise ValueError(f"--data gives {name!r} twice. Keep one.")
        paths[name] = named[name] = path
    sources: dict[tuple[str, str], Source] = {}

    def fetch(name: str, argument: str) -> Any:
        if (name, argument) not in sources:
            sources[name, argument] = load_source(paths[name], argument, arguments)
        return sources[name, argument].argument(argument)

    plan = Builder(paths, fetch).plan(read_config(arguments.config))
    for name in sorted(named.keys() - {name for name, _ in sources}):
        raise ValueError(f"--data gives {name!r}, but the config does not use it. Name it there, or leave it out.")
    used = {argument: source for (_, argument), source in sources.items()}
    parts = plan.traits.dataset_parts if isinstance(plan, ParentPlan) else ()
    # A source describes the plan's samples only if it is the one source of its kind, and the plan indexes it directly.
    if parts or len(used) < len(sources) or "indices" in used or not plan.traits.knows_size:
        used = {}
    used = {argument: source for argument, source in used.items() if source.size == plan.dataset_size}

    def classes() -> Classes | None:
        if parts:
            return classes_end_to_end(parts, [f"plans[{number}]" for number in range(len(parts))])
        return next(filter(None, (source.classes(argument) for argument, source in used.items())), None)

    lengths = used["lengths"].values if "lengths" in used else None
    return Planned(plan, type(plan).__name__, plan.dataset_size, classes, lengths)
