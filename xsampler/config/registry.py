"""The plans that a config and the command can name. Their arguments are read from their signatures."""

from __future__ import annotations

import difflib
import inspect
import sys
from typing import Any, Iterable

from ..arguments import shown
from ..plans.base import Plan

# These arguments hold the user's data. The others are settings.
DATA_ARGUMENTS = ("n", "labels", "label_sets", "keys", "lengths", "weights", "sizes", "indices", "sampler")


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
