"""Going on with another mix of sources: exactly for `Interleaved`, and with a warning for the rest."""

from __future__ import annotations

import collections
from typing import Mapping

from ..environment import warn
from .base import Plan
from .contract import fingerprint_of

_USE_INTERLEAVED = "Use Interleaved as the outermost plan, with a child for each source"


def can_reblend(plan: Plan, old: Mapping[str, str]) -> bool:
    """Whether both this plan and the one with the parts `old` are `Interleaved`."""
    return plan.traits.fingerprint_parts["kind"] == old.get("kind") == "interleaved"


def check_reblend(plan: Plan, old: Mapping[str, str], progress: Mapping[str, list[int]] | None) -> None:
    """Raise unless each child can go on from its progress in the plan with the parts `old`."""
    if progress is None:
        raise ValueError(
            "The state is from xsampler 0.2.0, and has no counts for the children. To get them, restore it into a "
            "stream of the old plan: old.restore(state); state = old.checkpoint(). Then reblend that state."
        )
    children = plan.traits.children
    counts = collections.Counter(child.fingerprint for child in children)
    if not counts.keys() & progress.keys():
        raise ValueError(
            "No child of this plan is in the state, so every source would start again. Build the children as they "
            "were, with the same batch size and seed. Or pass strict=False, to start them again on purpose."
        )
    gone = [_source_of(parts) for parts in _children_parts(old) if fingerprint_of(parts) not in counts]
    for number, child in enumerate(children):
        known = progress.get(child.fingerprint, [])
        if known and len(known) != counts[child.fingerprint]:
            raise ValueError(
                f"The state has {len(known)} children equal to plans[{number}], and this plan has "
                f"{counts[child.fingerprint]}, so they cannot be told apart. Give a new child its own seed. To leave "
                "out one of several equal children, keep it with the proportion 0."
            )
        if known and child.traits.align > 1 and old["align"] != str(plan.traits.align):
            raise ValueError(
                f"plans[{number}] is aligned, so the order of its batches depends on the align of Interleaved. Keep "
                f"align={old['align']}."
            )
        if not known and _source_of(child.traits.fingerprint_parts) in gone:
            raise ValueError(
                f"plans[{number}] is not in the state, but a child of its kind, size and seed is gone. If it is the "
                "same source, its samples would be repeated, so build it with the arguments that it had. If it is a "
                "new source, give it another seed, or keep the old child too, with the proportion 0."
            )


def _source_of(parts: Mapping[str, str]) -> dict[str, str]:
    """What suggests that two children read one source."""
    return {name: text for name, text in parts.items() if name.rpartition(".")[2] in ("kind", "dataset_size", "seed")}


def _children_parts(parts: Mapping[str, str]) -> list[dict[str, str]]:
    children = collections.defaultdict(dict)  # type: ignore[var-annotated]
    for name, text in parts.items():
        child, _, inner = name.partition(".")
        if inner:
            children[child][inner] = text
    return list(children.values())


def warn_of_replay(old: Mapping[str, str], plan: Plan, epoch: int) -> None:
    """Warn if a mix takes over from another mix with the parts `old`. It cannot know what that one has drawn."""
    new = plan.traits.fingerprint_parts
    kinds = [{text for name, text in parts.items() if name.rpartition(".")[2] == "kind"} for parts in (old, new)]
    changed = {name.rpartition(".")[2] for name in {*old, *new} if old.get(name) != new.get(name)}
    if not epoch or not _carries_over(plan):
        return
    if all(own & {"mixture", "interleaved"} for own in kinds):
        warn(
            "The new plan does not know what the old one has drawn from each source, so it may repeat samples that "
            f"were trained on, and skip others. {_USE_INTERLEAVED}, and change it with restore(state, reblend=True)."
        )
    elif "balanced" in kinds[1] and changed == {"proportions"}:
        warn(
            "The new plan does not know what the old one has drawn from each class, so it may repeat samples that were "
            "trained on, and skip others. Keep one plan, and give it a function of the epoch as its proportions."
        )


def _carries_over(plan: Plan) -> bool:
    return plan._carries_over or any(map(_carries_over, plan.traits.children))
