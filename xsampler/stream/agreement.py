"""What `check_ranks` compares. The backends only carry the summaries between processes."""

from __future__ import annotations

import json
from typing import Any, Callable, Mapping, Sequence

from ..algorithms.hashing import digest
from ..plans.contract import differences
from .stream import BaseStream


def check_agreement(
    stream: BaseStream, gather: Callable[[Any], Sequence[Any]] | None, initialise: str, copies: bool = False
) -> None:
    """Raise unless all processes hold the same plan and position, and each has its own rank.

    Args:
        stream: This process's sampler.
        gather: A function that takes this process's JSON value and returns those of all processes. Pass None if the
            processes cannot talk to each other yet.
        initialise: The call that connects the processes, for the error message.
        copies: Whether several processes may have the same rank. Every rank must then have equally many.
    """
    if gather:
        fault = disagreement(gather(summary_of(stream)), copies)
        if fault:
            raise RuntimeError(fault)
    elif stream.world_size > 1:
        raise RuntimeError(
            f"check_ranks() cannot reach the other {stream.world_size - 1} ranks. Call {initialise} first."
        )


def summary_of(stream: BaseStream) -> dict[str, Any]:
    """A rank's plan, options and position, as JSON values."""
    share, plan = stream.share(), stream.plan
    at = share.position
    past = [share.history[1:], plan.hand_over(share.opened, at[:2])]
    banned = share.past.banned
    return {
        "rank": share.rank,
        "fingerprint": plan.fingerprint,
        "plan": plan.traits.fingerprint_parts,
        "stream": {
            **share.layout.of_steps()._asdict(),
            "batches_per_update": str(stream.batches_per_update),
            "tail": stream.tail,
            "seeded": stream.seeded,
            "epoch": at.epoch,
            "the position in the epoch": f"batch {at.batches}, part {at.parts}, echo {at.echoes}",
            "what earlier epochs had": digest(json.dumps(past, sort_keys=True)),
            "the banned samples": f"{len(banned.indices)} #{digest(banned.indices)}" if banned else "none",
            "what your function gives for this epoch": share.opened.digest,
        },
    }


def difference(summaries: Mapping[int, dict[str, Any]]) -> str | None:
    """Say how the summaries of these processes differ in more than their rank, or return None."""
    first = min(summaries)
    for process, summary in sorted(summaries.items()):
        part = "stream" if summary["fingerprint"] == summaries[first]["fingerprint"] else "plan"
        text = differences(summary[part], summaries[first][part], (f"in process {process}", f"in process {first}"))
        if text or part == "plan":
            return (
                f"The ranks disagree: {text or 'their plans differ'}. Give every rank the same seed (not seed + rank), "
                "the same labels in the same order, and the same epoch or checkpoint."
            )
    return None


def disagreement(summaries: Sequence[dict[str, Any]], copies: bool = False) -> str | None:
    """Say what is wrong with the summaries of all processes, or return None. Every process gets the same text."""
    text = difference(dict(enumerate(summaries)))
    ranks, world_size = [summary["rank"] for summary in summaries], summaries[0]["stream"]["world_size"]
    if not text and sorted(ranks) != sorted(list(range(world_size)) * (len(ranks) // world_size if copies else 1)):
        return (
            f"The {len(summaries)} processes hold the ranks {ranks} of a world size of {world_size}, so data would be "
            "repeated or lost. Give each its own rank; if some share data by design, pass the data-parallel group"
            f"{'' if copies else ', or call check_ranks(all_processes=True)'}."
        )
    return text
