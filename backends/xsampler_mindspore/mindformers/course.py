"""Which rows of the plan each of MindFormers' steps gets.

Each of the plan's batches is one row, and a step takes the next `global_batch` rows, whatever the number of cards.
MindFormers counts steps as if every epoch had today's length. After a new blend or another global batch, that count is
no longer the plan's place. So a restored state says where one step lies in the plan, and the others follow from it.
"""

from __future__ import annotations

import functools
import re
from typing import Any, Mapping

import numpy as np

from xsampler import Plan
from xsampler.backend import BaseStream, Position, Share, State, World


class Course:
    """The steps of one job. `options` are those of a sampler."""

    def __init__(self, plan: Plan, global_batch: int, **options: Any) -> None:
        if len(plan) < global_batch:
            raise ValueError(
                f"The plan has {len(plan)} rows, fewer than a global batch of {global_batch}. Use a smaller batch."
            )
        self.plan = plan
        self.global_batch = global_batch
        self._length = len(plan) // global_batch
        self._changes = [name for name in ("reblend", "adapt") if options.get(name)]
        self._stream_of = functools.partial(
            BaseStream, world=World(0, 1), tail="drop", batches_per_update=global_batch, **options
        )
        self._stream = self._stream_of(plan=plan)
        self._begun = False
        self._restored = Position()
        self.steps_ahead = 0  # of the dataset's count

    def resume(self, state: Mapping[str, Any] | None, step: int) -> None:
        """Go on from a checkpoint. Its state's position becomes this step. With no state, the job's count holds."""
        self._begun = True
        if state is None:
            for name in self._changes:
                raise ValueError(
                    f"The checkpoint has no state of xsampler, which {name} needs. First resume with the plan as it "
                    f"was and without {name}, until the next checkpoint is saved. Then change the plan."
                )
            self._stream = self._stream_of(plan=self.plan.take_over({}, {}))
            return
        try:
            self._restored = self._stream.feed.adopt(state)
        except ValueError as error:
            raise ValueError(_for_yaml(str(error))) from None
        self._stream.feed.check_faults()
        self.steps_ahead = self._steps_before_restored() - step

    def begin(self, step: int) -> None:
        """The data is about to be read from this step on."""
        if self._begun:
            return
        if not step:
            self._stream.feed.check_faults()
        elif self.plan.take_over({}, {}).fingerprint != self.plan.fingerprint:
            raise ValueError(
                f"The data starts at step {step}, but no checkpoint tells which seeds the run had. Write its seed on "
                "each plan. If the run's checkpoints have no state of xsampler, write 0 wherever there was none."
            )
        self._begun = True

    def rows(self, step: int, places: range) -> list[list[int]]:
        """The samples of the rows at these places of a step's global batch. A ban may leave a row empty."""
        share, first = self._place(step)
        indices = range(first + places.start, first + places.stop)
        share.take(np.array(indices, np.int64))  # The share keeps them, which is faster than finding each alone.
        return [share.indices(index)[: share.num_real(index)] for index in indices]

    def state_before(self, step: int) -> State:
        """It is taken at the end of the step before, so that an epoch's last state still belongs to that epoch."""
        share, first = self._place(step - 1)
        return share.state_before(first + self.global_batch)

    def _steps_before_restored(self) -> int:
        epoch, row = self._restored[:2]
        return (epoch + 1) * self._length - (len(self.plan) - row) // self.global_batch

    def _place(self, step: int) -> tuple[Share, int]:
        """The stream has one row in each of its steps. Return its share, and the index of this step's first row."""
        step += self.steps_ahead
        epoch, index = divmod(step, self._length)
        start = Position(epoch)
        if epoch == self._restored.epoch and step >= self._steps_before_restored():
            start = self._restored
            index = step - self._steps_before_restored()
        share = self._stream.share(start)
        return share, share.start + index * self.global_batch


def _for_yaml(message: str) -> str:
    """A sampler's advice, in the words of a job's YAML."""
    message = re.sub(
        r"(?:call restore\(state,|restore its state with) (\w+)=True\)?", r"give data_loader \1=True", message
    )
    message = re.sub(r"(reblend|adapt)=True", r"`\1: true`", message)
    kept = [one for one in message.rstrip(".").split(". ") if not re.search("strict=False|If a trainer", one)]
    return ". ".join([*kept, "To read this plan from its start, write `ignore_data_skip: true` in the job."])
