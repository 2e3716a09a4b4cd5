"""What a run has been through: its bans, and enough of its changes to say later what each update had.

A *leg* is a part of a run in which nothing was skipped, and the plan, the layout and the bans stayed the same. The
current leg is not stored, only where it began. So a run that never changes stores nothing.
"""

from __future__ import annotations

import json
from typing import Any, Mapping, NamedTuple

import numpy as np

from ..arguments import MAX_PAST_BYTES
from ..plans.base import Plan
from .bans import Ban, Banned, Sources, ban_of, check_count, indices_in
from .counting import Counter, Layout, Position, Segment, Shape


class Leg(NamedTuple):
    """A leg from the position `start` to `stop`.

    Attributes:
        segment: The segment of the history that it is in.
        earlier_steps: The steps before that segment's epoch.
        bans: How many of the run's bans it had.
        memo: If the plan changed at its end, what `Plan._memo` gave. Otherwise None.
    """

    start: Position
    stop: Position
    layout: Layout
    tail: str
    segment: Segment
    earlier_steps: int
    bans: int
    memo: Any = None

    @classmethod
    def of_json(cls, values: list[Any]) -> Leg:
        start, stop, (*steps, ramp), tail, (shape, *place), *others = values
        layout = Layout(*steps)._replace(ramp=tuple(map(tuple, ramp)))
        return cls(Position(*start), Position(*stop), layout, tail, Segment(Shape(*shape), *place), *others)


class Past(NamedTuple):
    """A past never changes. Its methods return a new one.

    Attributes:
        legs: The legs that have ended.
        since: Where the current leg began.
        whole: False if what came before the first leg is not known.
        bans: Each call of `ban`.
        sources: If there are bans, the sources of today's plan.
        banned: The bans in today's plan, or None. It is not stored.
    """

    legs: tuple[Leg, ...] = ()
    since: Position = Position()
    whole: bool = True
    bans: tuple[Ban, ...] = ()
    sources: Sources = ()
    banned: Banned | None = None

    @classmethod
    def of_json(cls, run: Mapping[str, Any]) -> Past:
        legs, since, whole = run.get("past", ((), (), True))
        bans, sources = run.get("bans", ((), ()))
        return cls(tuple(map(Leg.of_json, legs)), Position(*since), whole, tuple(bans), sources)

    def as_json(self) -> dict[str, Any]:
        return {
            **({"past": self[:3]} if self.legs or self.since != Position() else {}),
            **({"bans": (self.bans, self.sources)} if self.bans else {}),
        }

    def ended(self, stop: Position, since: Position, counter: Counter, memo: Any = None) -> Past:
        """The past if the current leg ends at `stop`, and the next begins at `since`. `counter` is the ending leg's."""
        past = self.back_to(stop.epoch) if stop < self.since else self
        segment = counter.history[-1]._replace(left_at=None)
        steps = Counter(counter.history, counter.layout, counter.tail).steps_before_epoch(segment.epoch)
        legs, whole = past.legs, past.whole
        if past.since < stop:
            legs += (Leg(past.since, stop, counter.layout, counter.tail, segment, steps, len(self.bans), memo),)
        elif legs and legs[-1].memo is None:
            legs = (*legs[:-1], legs[-1]._replace(memo=memo))
        while len(json.dumps(legs)) > MAX_PAST_BYTES:
            legs, whole = legs[1 + len(legs) // 8 :], False
        return past._replace(legs=legs, since=since, whole=whole)

    def forgotten(self, since: Position) -> Past:
        """The past if nothing before this position is known."""
        return self._replace(legs=(), since=since, whole=since == Position())

    def back_to(self, epoch: int) -> Past:
        """The past if the run has gone back, and trains this epoch from its start."""
        start = Position(epoch)
        if any(leg.memo is not None and leg.stop >= start for leg in self.legs):
            return self.forgotten(start)
        legs = tuple(leg._replace(stop=min(leg.stop, start)) for leg in self.legs if leg.start < start)
        return self._replace(legs=legs, since=start, whole=self.whole or not epoch)

    def with_ban(self, indices: np.ndarray, plan: Plan) -> Past:
        """The past with these sorted indices banned too. The caller ends the leg first."""
        check_count(len(indices) + (len(self.banned.indices) if self.banned else 0))
        return self._replace(bans=(*self.bans, ban_of(indices, plan._sources()))).of_plan(plan, True)

    def not_banned(self, indices: np.ndarray) -> np.ndarray:
        return np.delete(indices, self.banned.places_in(indices)) if self.banned else indices

    def of_plan(self, plan: Plan, follows: bool) -> Past:
        """The past for another plan. A ban follows its source.

        If that source is gone, the ban waits for it. But unless the plan `follows` the old one's sources, nothing shows
        which is which, so the ban keeps its index.
        """
        if not self.bans:
            return self
        sources, bans = plan._sources(), self.bans
        names = {name for name, _, _ in sources}
        gone = [source for source in self.sources if source[0] not in names]
        if gone and not (follows and "shared" not in names.union(name for name, _, _ in gone)):
            bans += (ban_of(indices_in(bans, gone), sources),)
            lost = {name for name, _, _ in gone}
            bans = tuple(filter(None, ({k: v for k, v in ban.items() if k not in lost} for ban in bans)))
        indices = indices_in(bans, sources)
        return self._replace(bans=bans, sources=sources, banned=Banned(indices, plan) if len(indices) else None)
