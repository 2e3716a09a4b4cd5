"""What `check_ranks` compares. The backends only carry the summaries between processes."""

from __future__ import annotations

import json
from typing import Any, Callable, Sequence

from ..frozen.hashing import digest
from ..plans.interleaved import blend_of
from .checkpoint import differences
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
    share, at = stream.share(), stream.bookmark.position
    return {
        **stream.plan.traits.fingerprint_parts,
        **share.layout.of_steps()._asdict(),
        "batches_per_update": str(stream.batches_per_update),
        "what earlier epochs had": digest(json.dumps([share.history[1:], blend_of(stream.plan)], sort_keys=True)),
        "tail": share.tail,
        "seeded": stream.seeded,
        "epoch": share.position.epoch,
        "the position in the epoch": f"batch {at.batches}, part {at.parts}, echo {at.echoes}",
        "what your function gives for this epoch": share.opened.digest,
        "rank": share.rank,
    }


def disagreement(summaries: Sequence[dict[str, Any]], copies: bool = False) -> str | None:
    """Say what is wrong, or return None if the summaries differ only in their rank.

    Every process gets the same text.
    """
    for process, summary in enumerate(summaries):
        difference = differences(
            {**summary, "rank": 0}, {**summaries[0], "rank": 0}, (f"in process {process}", "in process 0")
        )
        if difference:
            return (
                f"The ranks disagree: {difference}. Give every rank the same seed (not seed + rank), "
                "the same labels in the same order, and the same epoch or checkpoint."
            )
    ranks, world_size = [summary["rank"] for summary in summaries], summaries[0]["world_size"]
    if sorted(ranks) != sorted(list(range(world_size)) * (len(ranks) // world_size if copies else 1)):
        return (
            f"The {len(summaries)} processes hold the ranks {ranks} of a world size of {world_size}, so data would be "
            "repeated or lost. Give each its own rank; if some share data by design, pass the data-parallel group, "
            "or call check_ranks(all_processes=True)."
        )
    return None
