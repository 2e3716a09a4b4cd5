"""What `check_ranks` compares. The backends only carry the cards between processes."""

from __future__ import annotations

from typing import Any, Callable, Sequence

from .checkpoint import differences
from .stream import BaseStream


def check_agreement(stream: BaseStream, gather: Callable[[Any], Sequence[Any]] | None, initialise: str) -> None:
    """`gather` gives every process's card, and is None while the processes cannot talk to each other."""
    if gather:
        fault = disagreement(gather(card_of(stream)))
        if fault:
            raise RuntimeError(fault)
    elif stream.world_size > 1:
        raise RuntimeError(
            f"check_ranks() cannot reach the other {stream.world_size - 1} ranks. Call {initialise} first."
        )


def card_of(stream: BaseStream) -> dict[str, Any]:
    """A rank's plan, options and position, as JSON values."""
    share = stream._share()
    return {
        **stream.plan._description,
        **share.layout._asdict(),
        "tail": share.tail,
        "epoch": share.position.epoch,
        "the position in the epoch": f"batch {share.position.batches}, echo {share.position.echoes}",
        "what your function gives for this epoch": stream.plan._epoch_digest(share.position.epoch),
        "rank": share.rank,
    }


def disagreement(cards: Sequence[dict[str, Any]]) -> str | None:
    """What is wrong, in the same words for every process, unless the cards differ in their rank and in nothing else."""
    for process, card in enumerate(cards):
        difference = differences(
            {**card, "rank": 0}, {**cards[0], "rank": 0}, (f"in process {process}", "in process 0")
        )
        if difference:
            return (
                f"The ranks disagree: {difference}. Give every rank the same seed (not seed + rank), "
                "the same labels in the same order, and the same epoch or checkpoint."
            )
    ranks, world_size = [card["rank"] for card in cards], cards[0]["world_size"]
    if sorted(ranks) != list(range(world_size)):
        return (
            f"The {len(cards)} processes hold the ranks {ranks} of a world size of {world_size}, so data would be "
            "repeated or lost. Give each its own rank; if some share data by design, pass the data-parallel group."
        )
    return None
