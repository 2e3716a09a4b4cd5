"""Going on with another mix of sources: which child is which, and what would repeat trained samples."""

from __future__ import annotations

import collections
from typing import Any, Dict, List, Mapping, Sequence

from ..environment import warn
from .adapting import WHAT_ADAPTS, AdaptablePlan
from .base import Plan
from .contract import fingerprint_of
from .promises import broken_by_a_cut

# For each fingerprint, how many batches the children that have it have given. Children that were removed are kept.
Progress = Dict[str, List[int]]

_USE_INTERLEAVED = "Use Interleaved as the outermost plan, with a child for each source"
_ADAPT = "If it is the same source, with samples appended or cut another way, restore its state with adapt=True"
_NEW_SOURCE = "If it is a new source, give it another seed, or keep the old child too, with the proportion 0."


def carried(plan: Plan, old: Mapping[str, str], handed: Mapping[str, Any], call: str) -> tuple[Progress, list[Plan]]:
    """The progress from which the children go on after the plan with the parts `old`, and those that had to adapt."""
    if "progress" not in handed:
        raise ValueError(
            "The state is from xsampler 0.2.0, and has no counts for the children. To get them, restore it into a "
            "stream of the old plan: old.restore(state); state = old.checkpoint(). Then reblend that state."
        )
    progress, children = dict(handed["progress"]), plan.traits.children
    for name, count in collections.Counter(map(fingerprint_of, children_parts(old))).items():
        progress.setdefault(name, [0] * count)  # It was added at an epoch's end, and has given nothing yet.
    adapted: list[Plan] = []
    for number, parts in changed_children(plan, old, progress).items():
        child, fingerprint = children[number], fingerprint_of(parts or {})
        cause = f"plans[{number}] is not in the state, but a child of its kind and seed is gone"
        if not isinstance(child, AdaptablePlan) or (parts and not child._takes(parts, "adapt")):
            raise ValueError(f"{cause}, so its samples might be repeated. {WHAT_ADAPTS} {_NEW_SOURCE}")
        if call != "adapt":
            raise ValueError(f"{cause}, so its samples might be repeated. {_ADAPT}. {_NEW_SOURCE}")
        if not parts or len(progress[fingerprint]) > 1 or any(one.fingerprint == child.fingerprint for one in adapted):
            raise ValueError(
                f"{cause}. Several children have that kind and seed, so they cannot be told apart. First adapt them "
                "one at a time and in their old order, and add, move or remove others at a later checkpoint. Equal "
                "children cannot adapt."
            )
        stages, align = (
            handed.get("stages", {}).get(fingerprint, ()),
            int(old["align"]) if child.traits.align > 1 else 1,
        )
        adapted.append(child.adapted(parts, stages, 0, progress.pop(fingerprint)[0], align, f"plans[{number}]"))
        epoch, batch = adapted[-1]._goes_on_at()
        progress[child.fingerprint] = [epoch * len(child) + batch]
    away = set(removed_sources(plan, old, handed, progress).values())
    for number, child in enumerate(children):
        if child.fingerprint not in progress and _source_of(child.traits.fingerprint_parts) in away:
            raise ValueError(
                f"plans[{number}] is not in the state, but a child of its kind and seed was removed earlier, so its "
                "samples might be repeated. If it is the same source, first reblend with that child as it was. Then "
                f"restore that sampler's checkpoint() with adapt=True. {_NEW_SOURCE}"
            )
    _check_children(plan, old, progress, call)
    return progress, adapted


def removed_sources(
    plan: Plan, old: Mapping[str, str], handed: Mapping[str, Any], progress: Progress
) -> dict[str, str]:
    """For the fingerprint of each child that has given batches and is not in this plan: its kind and seed."""
    sources = {**handed.get("removed", {}), **{fingerprint_of(one): _source_of(one) for one in children_parts(old)}}
    present = {child.fingerprint for child in plan.traits.children}
    return {name: source for name, source in sources.items() if name not in present and any(progress.get(name, ()))}


def changed_children(plan: Plan, old: Mapping[str, str], known: Any) -> dict[int, dict[str, str] | None]:
    """For each new child that looks like one that is gone: that one's parts, or None if it is not clear which it is."""
    present = {child.fingerprint for child in plan.traits.children}
    olds, news = collections.defaultdict(list), collections.defaultdict(list)
    for parts in children_parts(old):
        olds[_source_of(parts)].append(None if fingerprint_of(parts) in present else parts)
    for number, child in enumerate(plan.traits.children):
        news[_source_of(child.traits.fingerprint_parts)].append(None if child.fingerprint in known else number)
    changed = {}
    for source, numbers in news.items():
        in_order = [one is None for one in olds[source]] == [one is None for one in numbers]
        for place, own in enumerate(numbers):
            if own is not None and any(olds[source]):
                changed[own] = olds[source][place] if in_order else None
    return changed


def _check_children(plan: Plan, old: Mapping[str, str], progress: Progress, call: str) -> None:
    children = plan.traits.children
    counts = collections.Counter(child.fingerprint for child in children)
    if not counts.keys() & progress.keys() and call != "set_plan":
        raise ValueError(
            "No child of this plan is in the state, so every source would start again. Build the children as they "
            "were, with the same batch size and seed. Or pass strict=False, to start them again on purpose."
        )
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


def counts_of(children: Sequence[Plan], progress: Progress) -> list[int]:
    """How many batches each child has given."""
    counts = {fingerprint: iter(own) for fingerprint, own in progress.items()}
    return [next(counts.get(child.fingerprint, iter(())), 0) for child in children]


def finisher(plan: Plan, progress: Progress, batch: int, old_batch: int) -> int | None:
    """The child that must finish the open block of `align` batches, so that aligned children stay in whole blocks.

    The old plan stopped at `old_batch`, and this one goes on at `batch`. It is None if no child must.
    """
    align, children = plan.traits.align, plan.traits.children
    counts, rest = counts_of(children, progress), old_batch % align
    began = [number for number, count in enumerate(counts) if rest and count % align == rest]
    chosen = None
    if batch and began and any(child.traits.align > 1 for child in children):
        chosen = max(began, key=lambda number: children[number].traits.align)
    for number, child in enumerate(children):
        if not broken_by_a_cut(child.traits.promises):
            continue
        if rest and chosen is None and (batch or number in began):
            raise ValueError(
                f"plans[{number}] is aligned, so the block of {align} batches that the state is inside must be "
                f"finished first. Train {align - rest} more batches with the old plan, and save again."
            )
        if counts[number] % align and number != chosen:
            raise ValueError(
                f"plans[{number}] is aligned, so it must go on at the start of a block of {align} batches, but an "
                "earlier blend has left it inside one. Go back to the checkpoint before that blend, and keep the child "
                "with the proportion 0. Or give it another seed, to start it anew."
            )
    return chosen


def _source_of(parts: Mapping[str, str]) -> str:
    """What suggests that two children read one source. Where there is no seed to tell them apart, the size counts."""
    while "plan.kind" in parts:  # A wrapper gives its child's samples, so it is the same source.
        parts = {name[len("plan.") :]: text for name, text in parts.items() if name.startswith("plan.")}
    facts = _seeds_of_sources(parts) or {k: v for k, v in parts.items() if k.rpartition(".")[2] == "dataset_size"}
    return fingerprint_of({**{k: v for k, v in parts.items() if k.rpartition(".")[2] == "kind"}, **facts})


def children_parts(parts: Mapping[str, str]) -> list[dict[str, str]]:
    """The parts of each child, in the children's order."""
    children = collections.defaultdict(dict)  # type: ignore[var-annotated]
    for name, text in parts.items():
        child, _, inner = name.partition(".")
        if inner:
            children[child][inner] = text
    return [children[f"plans[{number}]"] for number in range(len(children))]


def check_replay(old: Mapping[str, str], plan: Plan, epoch: int, on_purpose: bool) -> None:
    """Raise if a mix takes over from another mix with the parts `old`. It cannot know what that one has drawn.

    It only warns if the user starts anew `on_purpose`, or with other seeds.
    """
    new = plan.traits.fingerprint_parts
    kinds = [{text for name, text in parts.items() if name.rpartition(".")[2] == "kind"} for parts in (old, new)]
    changed = {name.rpartition(".")[2] for name in {*old, *new} if old.get(name) != new.get(name)}
    if not epoch or not _carries_over(plan):
        return
    if all(own & {"mixture", "interleaved"} for own in kinds):
        noun, way_out = "source", f"{_USE_INTERLEAVED}, and change it with set_plan or restore(state, reblend=True)."
    elif "balanced" in kinds[1] and changed == {"proportions"}:
        noun, way_out = "class", "Keep one plan, and give it a function of the epoch as its proportions."
    else:
        return
    message = (
        f"The new plan does not know what the old one has drawn from each {noun}, so it may repeat samples that were "
        f"trained on, and skip others. {way_out}"
    )
    if not on_purpose and {*_seeds_of_sources(old).values()} & {*_seeds_of_sources(new).values()}:
        raise ValueError(f"{message} To start anew on purpose, give the new plan other seeds.")
    warn(message)


def check_child_alone(old: Plan, stop: tuple[int, int], plan: Plan, epoch: int) -> None:
    """Raise if a child of `old` is to go on alone from an epoch of its own that it has begun already."""
    if any(child.fingerprint == plan.fingerprint for child in old.traits.children):
        progress = old.hand_over(old.open_epoch(stop[0]), stop).get("progress", {})
        if max(progress.get(plan.fingerprint, [0])) > epoch * len(plan):
            raise ValueError(
                f"The new plan is a child of the old one, and has already given batches of its epoch {epoch}, so it "
                "would repeat them. Keep Interleaved, and give the other children the proportion 0."
            )


def _seeds_of_sources(parts: Mapping[str, str]) -> dict[str, str]:
    seeds = {name[: -len("seed")]: text for name, text in parts.items() if name.rpartition(".")[2] == "seed"}
    return {f"{path}seed": text for path, text in seeds.items() if parts.get(f"{path}kind") != "interleaved"}


def _carries_over(plan: Plan) -> bool:
    return plan._carries_over or any(map(_carries_over, plan.traits.children))
