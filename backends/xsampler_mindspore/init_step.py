"""What `dataset.set_init_step(n)` means for a sampler: go on after step `n` of the whole run.

Without our help, MindSpore would skip `n` steps from the sampler's current position, or would only count them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from xsampler.backend import Position, Share

if TYPE_CHECKING:
    from .samplers import SelfSharding


def as_mindspore_counts(stream: SelfSharding, position: Position) -> int:
    """The steps before a position, if every earlier epoch had today's length. `Model.train` knows no other count."""
    share = stream.share().at(position)
    return position.epoch * share.length + share.start


def go_back(stream: SelfSharding, first: Share, step: int) -> None:
    """Move to where MindSpore has counted this many steps. `first` is where the pipeline or the training began."""
    epoch, index = divmod(step + stream._uncounted, first.length)
    share = first.at(Position(epoch)) if epoch != first.position.epoch else first
    share = share if index >= share.start else share.rewound()  # type: ignore[assignment]
    if share is None:
        raise ValueError(
            f"MindSpore goes back to step {step}, which was trained on another number of cards. Start the job again "
            "from a checkpoint."
        )
    stream.restore(share.state_before(index))


def start_of(stream: SelfSharding, init_step: int, position: Position) -> tuple[Position, int]:
    """Where a pipeline starts if its sampler is at this position, and how many steps MindSpore must then skip."""
    if not init_step:
        return position, 0
    if init_step in (stream.feed.steps_before(position), as_mindspore_counts(stream, position)):
        # Up to 2.5, a dataset with our sampler cannot run a part of an epoch. But it can skip the steps of a whole one.
        share = stream.share().at(position)
        skips = stream._length_is_fixed and share.rewound()
        return (position.epoch_start(), share.start) if skips else (position, 0)
    epoch, index = divmod(init_step, max(1, stream.steps_per_epoch))
    if position == Position(position.epoch) and not epoch:  # a step within the sampler's epoch
        return position, index
    if position in (Position(), Position(epoch)):
        return Position(epoch), index
    if not epoch and index == stream.share().at(position).start:
        return position, 0
    raise ValueError(
        f"The dataset has set_init_step({init_step}), but the sampler goes on after step "
        f"{stream.feed.steps_before(position)}. The sampler resumes by itself: call dataset.set_init_step(0)."
    )
