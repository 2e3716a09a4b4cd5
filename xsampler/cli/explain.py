"""What a run has trained, from its saved state."""

from __future__ import annotations

import argparse
import json
from typing import Any

from ..stream.checkpoint import decode
from ..stream.explain import Entry
from ..stream.share import TAILS
from ..stream.standalone import Stream
from . import plan_options
from .planned import add_config_options, planned
from .source import add_file_options


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s STATE [SOURCE] [--plan PLAN | --config FILE] (--update N | --sample I) [options]"
    parser.epilog = plan_options.describe_plans()
    parser.add_argument("state", metavar="STATE", help="a JSON file that holds a sampler's checkpoint")
    parser.add_argument("source", nargs="?", metavar="SOURCE", help="the plan's data, as for preview")
    question = parser.add_mutually_exclusive_group(required=True)
    question.add_argument("--update", type=int, metavar="N", help="list the samples of this update, from 0 in the run")
    question.add_argument("--sample", type=int, metavar="I", help="list each time that this sample was trained")
    parser.add_argument("--tail", choices=TAILS, default="even", help="the run's tail, if the state does not have it")
    add_file_options(parser)
    plan_options.add_plan_options(parser)
    add_config_options(parser)


def answer(arguments: argparse.Namespace) -> str:
    state = _read(arguments.state)
    saved = decode(state)
    options: dict[str, Any] = {**saved.layout._asdict(), "tail": saved.tail or arguments.tail}
    options["batches_per_update"] = dict(options.pop("ramp")) or None
    arguments.world_size = int(saved.parts.get("world_size", saved.layout.world_size))  # for a plan that takes it
    plan = planned(arguments).plan
    stream = Stream(plan, rank=0, **options)
    try:
        stream.restore(state)
    except ValueError as error:
        cause = str(error).partition(". To go on")[0]
        raise ValueError(f"{cause}. Describe the plan that saved the state.") from error
    entries = stream.explain(update=arguments.update, sample=arguments.sample)
    rows = [{**entry._asdict(), "span": entry.span and [entry.span.start, entry.span.stop]} for entry in entries]
    if arguments.json:
        return json.dumps(rows)
    if not rows:
        return "nothing was trained"
    names = [name for name in Entry._fields if any(row[name] is not None for row in rows)]
    lines = [names, *([_cell(row[name]) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)


def _cell(value: Any) -> str:
    return "-" if value is None else "{}:{}".format(*value) if isinstance(value, list) else str(value)


def _read(path: str) -> Any:
    with open(path, encoding="utf-8") as file:
        try:
            return json.load(file)
        except ValueError:
            raise ValueError(f"{path} is not JSON. Save the state with json.dump(step.checkpoint(), file).") from None
