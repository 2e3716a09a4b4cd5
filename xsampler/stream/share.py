"""One rank's steps in one epoch, and what each of them holds."""

from __future__ import annotations

import copy
import itertools
from typing import Any, Iterator

import numpy as np

from ..algorithms.seeds import batch_keys, draw_seeds, part_seed
from ..arguments import MAX_SAMPLES
from ..plans.base import Plan, short_batches
from ..plans.batches import Batches, Drawn, in_chunks, samples_spanned
from ..plans.contract import Epoch
from ..ragged import arange
from .bans import Banned, Sieve
from .checkpoint import State, encode
from .counting import Counter, History, Layout, Position, Segment, Shape
from .past import Past
from .pieces import CutPart, Part, Pieces, RecentPieces
from .slots import Slots, may_be_cut

TAILS = ("even", "pad", "pad_full", "drop", "uneven")
NO_PAST = Past()


def ends_short(plan: Plan, tail: str) -> bool:
    """Whether the plan's last batch is short, and this tail neither fills it nor drops it."""
    if short_batches(plan):
        return tail != "pad_full"
    return tail in ("even", "pad", "uneven") and plan.traits.last_batch_size != plan.batch_size


class Share:
    """One rank's steps in one epoch, from a position on. A share never changes.

    Attributes:
        start: The index of the first step that is left.
        stop: One more than the index of the last step.
        length: The number of this rank's steps in a whole epoch.
        used_up: Whether no rank has a step left.
        history: What the earlier epochs had. By default they had this plan.
        counter: Counts the steps and updates of that history.
        past: The bans, and what the run has been through.
        keeps_size: Whether fillers take the places of banned samples, so that each batch keeps its size.
        earlier_steps: The number of the whole run's steps before this epoch.
    """

    def __init__(
        self,
        plan: Plan,
        rank: int,
        layout: Layout,
        tail: str,
        position: Position,
        history: History = (),
        past: Past = NO_PAST,
        keeps_size: bool = False,
    ) -> None:
        self.past = self._saved_past = past
        self.keeps_size = keeps_size or (tail in ("pad_full", "drop") and plan.batch_size is not None)
        self.plan, self.rank, self.layout, self.tail, self.position = plan, rank, layout, tail, position
        self._slots = slots = Slots(plan, layout, tail, position)
        self._update: tuple[range, np.ndarray] = (range(0), arange(0))
        self._recent, self._spanned = RecentPieces(), samples_spanned(plan.batch_size, layout.width)

        shape = Shape.of(plan)
        self.history = history or (Segment(shape),)
        self.counter = Counter(self.history, layout, tail, rank)
        segment = self.history[-1]
        if position.epoch < segment.epoch and position.batches < len(plan):  # The run has gone back.
            self.counter = Counter(self.counter.from_epoch_start(position.epoch, shape), layout, tail, rank)
        self.earlier_steps = self.counter.steps_before_epoch(position.epoch)
        origin = segment.batch if segment.epoch == position.epoch and segment.batch <= position.batches else 0

        # After a restore on another world size, steps are numbered so that the last keeps its number.
        left, own = (layout.rows_from(slots.first, shape, tail, which, origin) for which in (0, rank))
        self._first_row = layout.rows_from(0, shape, tail) - left
        self.used_up = left == 0
        self.length = layout.rows_from(0, shape, tail, rank) * layout.echo
        self.start = self._first_row * layout.echo + (position.echoes if left else 0)
        self.stop = max(self.start, (self._first_row + own) * layout.echo)

    @property
    def opened(self) -> Epoch:
        """The plan's `Epoch` for this share."""
        return self._slots.epoch

    @property
    def leaves_out(self) -> bool:
        """Whether a ban or an adapted source may take samples out of this epoch's batches."""
        return bool(self.past.banned or (self.plan._stages and self.opened.trained))

    @property
    def has_short_batch(self) -> bool:
        """Whether a plan with one batch size gives any rank a smaller batch in a whole epoch."""
        slots = self._slots
        if ends_short(self.plan, self.tail) or (self.leaves_out and not self.keeps_size):
            return True
        if slots.evens:  # A slot of one sample cannot shrink.
            shrinks = self.plan.batch_size != self.layout.split
            return shrinks and (slots.count % slots.width > 0 or slots.even_from is not None)
        return self.tail != "drop" and not slots.pads and slots.count % self.layout.merge > 0

    @property
    def cuts_last_step(self) -> bool:
        """Whether `tail="even"` may cut this plan's batches. It does so on several ranks, if a slot would be empty."""
        return self.tail == "even" and may_be_cut(self.plan)

    @property
    def has_fillers(self) -> bool:
        """Whether any rank gets fillers to complete the epoch's last step."""
        slots, topped_up = self._slots, self.tail == "pad_full" and ends_short(self.plan, "pad")
        if slots.even_from is not None:
            return not slots.even_step.real.all()
        return topped_up or (slots.pads and (slots.count - slots.first) % slots.width > 0)

    @property
    def starts_short(self) -> bool:
        """Whether the first batch is short, because a part of it was consumed with another `split`."""
        return self._slots.skipped > 0 and self.tail != "pad_full"

    def settings(self) -> dict[str, Any]:
        """Everything that decides the steps, except the position, as JSON values."""
        layout = {k: value for k, value in self.layout._asdict().items() if k != "ramp" and (k, value) != ("split", 1)}
        return {"rank": self.rank, **layout, "tail": self.tail, "plan": self.plan.traits.fingerprint_parts}

    def at(self, position: Position) -> Share:
        """The same rank's share from another position."""
        return Share(self.plan, self.rank, self.layout, self.tail, position, self.history, self.past, self.keeps_size)

    def rewound(self) -> Share | None:
        """The share from the epoch's start, or None if the earlier steps do not line up with this world size."""
        as_dealt = self._slot_before(0) == 0 and not self._slots.skipped
        return self.at(Position(self.position.epoch)) if as_dealt or self.position.batches == len(self.plan) else None

    def chunks(self, start: int = 0, stop: int = MAX_SAMPLES) -> Iterator[Batches]:
        """The steps that are left, or those of them in a range."""
        return in_chunks(self.take, max(start, self.start), min(stop, self.stop), self._spanned)

    def lists(self, seeded: bool = False) -> Iterator[list[int]]:
        """The batches that are left. If `seeded`, or if the plan has fields, their indices are `Draw`s."""
        banned = self.past.banned
        if seeded or self.plan.traits.fields:
            return itertools.chain.from_iterable(chunk.lists() for chunk in self.drawn())
        if banned and banned.stand_ins is None and not self.keeps_size and not self.plan._stages:
            return itertools.chain.from_iterable(self._lists_without(banned))
        return itertools.chain.from_iterable(chunk.lists() for chunk in self.chunks())

    def _lists_without(self, banned: Banned) -> Iterator[Iterator[list[int]]]:
        start = self.start
        for chunk in in_chunks(lambda indices: self._pieces(indices).joined(), start, self.stop, self._spanned):
            yield banned.lists(chunk) or self.take(start + arange(len(chunk.sizes))).lists()
            start += len(chunk.sizes)

    def drawn(self) -> Iterator[Drawn]:
        """The steps that are left, with their seeds, many at a time."""
        return in_chunks(self._drawn, self.start, self.stop, self._spanned)

    def with_seeds(self) -> Iterator[np.ndarray]:
        """For each step that is left, an array with its indices in one row and their seeds in another."""
        for chunk in self.drawn():
            table, ends = (
                np.stack([chunk.indices.astype(np.int64), chunk.seeds]),
                np.cumsum(chunk.batches.sizes).tolist(),
            )
            yield from (table[:, start:end] for start, end in zip([0, *ends], ends))

    def take(self, indices: np.ndarray) -> Batches:
        """The batches of these steps, which are in rising order."""
        return self._sifted(indices)[0].joined()

    def indices(self, index: int) -> list[int]:
        """The batch of one step, fillers included."""
        return next((self._drawn if self.plan.traits.fields else self.take)(index + arange(1)).lists())

    def seeds(self, index: int) -> list[int]:
        """The seed of each sample in one step."""
        seeds: list[int] = self._drawn(index + arange(1)).seeds.tolist()
        return seeds

    def parts(self, index: int) -> list[Part]:
        """The plan's batches inside one step."""
        pieces = self._sifted(index + arange(1))[0]
        if not pieces.batches.sizes.all():
            pieces = pieces.select(np.flatnonzero(pieces.batches.sizes))
        firsts = np.flatnonzero(np.diff(pieces.slots, prepend=-1))  # Each slot is one part.
        ends = np.cumsum(np.add.reduceat(pieces.batches.sizes, firsts)).tolist()
        keys = self._keys(pieces, index + arange(1))[firsts].tolist()
        kind = CutPart if self.layout.split > 1 else Part
        return [kind(slice(start, end), part_seed(key)) for start, end, key in zip([0, *ends], ends, keys)]

    def num_real(self, index: int) -> int:
        """How many samples of one step are real.

        They come first, because the slots are in order, and only the last real slot is filled up.
        """
        slot = self._slot_before(index)
        if slot == self._slots.even_from or self.leaves_out:
            return int(self._sifted(index + arange(1))[0].real.sum())
        first = slot + self.rank * self.layout.merge
        count = max(0, min(self.layout.merge, self._slots.count - first))
        size, last_size = self.plan.batch_size, self.plan.traits.last_batch_size
        if not count:
            return 0
        if size is None or last_size is None or self._slots.cuts:
            return int(self._pieces(index + arange(1)).real.sum())
        return count * size - (size - last_size if first + count == len(self.plan) else 0)

    def ranks_with_samples(self, index: int) -> int:
        """How many ranks have a real batch in one step. The later ranks have only fillers, or no step."""
        slots, first = self._slots, self._slot_before(index)
        filled = slots.count - first
        if first == slots.even_from:
            filled = slots.width - int((slots.even_step.real == 0).sum())
        return min(self.layout.world_size, -(-filled // self.layout.merge))

    def real_in_step(self, index: int) -> tuple[int, int]:
        """How many slots the plan's batches take in one step, and how many samples they have, on all ranks."""
        slots, first = self._slots, self._slot_before(index)
        pieces = self._sift(slots.real_between(first, first + slots.width), "none")[0]
        return min(slots.width, slots.count - first), int(pieces.real.sum())

    def loses_samples(self, index: int) -> bool:
        """Whether samples are left out of one step, on any rank."""
        first = self._slot_before(index)
        real = self._slots.real_between(first, first + self._slots.width) if self.leaves_out else None
        return real is not None and self._sift(real, "none")[1] is not None

    def steps_with(self, batches: range) -> range:
        """The steps that hold these batches of the plan. Some may lie before this share's start."""
        slots, layout = self._slots, self.layout
        first, last = (
            (slot - slots.first) // slots.width
            for slot in (batches.start * layout.split, batches.stop * layout.split - 1)
        )
        return range((self._first_row + first) * layout.echo, (self._first_row + last + 1) * layout.echo)

    def update_of(self, index: int) -> int:
        """The number of a step's update in the whole run."""
        if not self.counter.updates:
            return self.earlier_steps + index
        return self.counter.updates.at(self.position.epoch, self.consumed_before(index))[0]

    def ends_update(self, index: int) -> bool:
        """Whether a step is this rank's last in its update."""
        return not self.layout.ramp or index + 1 == self.stop or self.update_of(index + 1) != self.update_of(index)

    def update_indices(self, index: int) -> list[int]:
        """The real samples of a step's update on all ranks, in the plan's order. Each echo in the update counts."""
        first, echoes = self._slot_before(index), range(index % self.layout.echo, index % self.layout.echo + 1)
        slots = range(first, first + self._slots.width)
        if self.counter.updates:
            batches = self.counter.updates.at(self.position.epoch, self.consumed_before(index))[1]
            slots = range(batches.start * self.layout.split, batches.stop * self.layout.split)
            echoes = range(self.layout.echo)
        known = self._update  # Every step of an update asks for them.
        if known[0] != slots or not self.counter.updates:
            pieces = self._slots.real_between(max(0, slots.start), slots.stop)
            each = [self._entries(pieces, echo) for echo in echoes]
            known = self._update = slots, np.concatenate(each) if len(each) > 1 else each[0]
        indices: list[int] = known[1].tolist()
        return indices

    def real_samples(self, stop: int) -> np.ndarray:
        """The indices in the steps before `stop`, without fillers and echoes."""
        tail = self.tail if self.tail in ("drop", "even") else "uneven"
        position = self.position._replace(echoes=0)
        bare = Share(self.plan, self.rank, self.layout._replace(echo=1), tail, position, self.history, self.past)
        chunks = in_chunks(bare.take_real, bare.start, min(bare.stop, -(-stop // self.layout.echo)), self._spanned)
        return np.concatenate([arange(0), *(chunk.indices for chunk in chunks)])

    def take_real(self, indices: np.ndarray) -> Batches:
        """`take` without the fillers, so a batch may be empty."""
        return self.real_pieces(indices).joined()

    def real_pieces(self, indices: np.ndarray) -> Pieces:
        """The pieces of these steps, without the fillers."""
        pieces = self._sift(self._pieces(indices), "none")[0]
        if (pieces.real != pieces.batches.sizes).any():
            pieces = pieces._replace(batches=pieces.batches.cut(np.zeros_like(pieces.real), pieces.real))
        return pieces

    def consumed_before(self, index: int) -> int:
        """How many of the plan's batches all ranks have had before this step."""
        return self._slot_before(index) // self.layout.split

    def position_before(self, index: int) -> Position:
        """The position once every step before this one is consumed."""
        return self._slots.position_of(self._slot_before(index))._replace(echoes=index % self.layout.echo)

    def position_after(self, index: int) -> Position:
        """The position once this step is consumed. A rank's last step in an update gives the update's end."""
        position = self.position_before(index + 1)
        early = self.tail == "uneven" and index + 1 == self.stop and self.counter.is_inside_update(position)
        return Position(position.epoch, len(self.plan)) if early else position

    def state_before(self, index: int) -> State:
        """The checkpoint from which this step comes next."""
        position = self.position_after(index - 1)
        past, epoch = self._saved_past, position.epoch
        if not self.used_up and max(self.position, position) < past.since:  # The run has gone back.
            past = past.back_to(epoch)
        return encode(self.plan, self.opened, position, self.layout, self.tail, self.counter.history, past)

    def state_after(self, index: int) -> State:
        """The checkpoint once this step is consumed."""
        return self.state_before(index + 1)

    def with_ban_after(self, index: int, indices: np.ndarray) -> Share:
        """The same steps, for a step in which `ban` was called. Only the checkpoint has the ban."""
        twin, position = copy.copy(self), self.position_after(index)
        indices = self._saved_past.not_banned(indices)
        if len(indices):
            twin._saved_past = self._saved_past.ended(position, position, self.counter).with_ban(indices, self.plan)
        return twin

    @property
    def is_before_leg(self) -> bool:
        """Whether the current leg began after this epoch. If the share has steps, the run has gone back to them."""
        return self.position[:2] < (self.position.epoch, len(self.plan)) <= self.past.since[:2]

    def _slot_before(self, index: int) -> int:
        return self._slots.first + (index // self.layout.echo - self._first_row) * self._slots.width

    def _pieces(self, indices: np.ndarray) -> Pieces:
        first, last = int(indices[0]), int(indices[-1])
        pieces = self._recent.of_step(first) if len(indices) == 1 else None
        if pieces is None:
            pieces = self._slots.pieces(indices // self.layout.echo - self._first_row, self.rank)
            if (np.diff(indices) == 1).all():
                self._recent.add(range(first, last + 1), pieces)
        return pieces

    def _sifted(self, indices: np.ndarray) -> tuple[Pieces, np.ndarray | None]:
        return self._sift(self._pieces(indices), self._fill)

    @property
    def _fill(self) -> str:
        return "all" if self.keeps_size else "empty"

    def _sift(self, pieces: Pieces, fill: str) -> tuple[Pieces, np.ndarray | None]:
        if not self.leaves_out:
            return pieces, None
        return Sieve(self.plan, self.position.epoch, self.opened, self.past.banned).sifted(pieces, fill)

    def _keys(self, pieces: Pieces, indices: np.ndarray) -> np.ndarray:
        echoes = indices[pieces.steps] % self.layout.echo
        return batch_keys(self.plan.fingerprint, self.position.epoch, pieces.numbers, echoes)

    def _entries(self, pieces: Pieces, echo: int) -> np.ndarray:
        """The indices, or the `Draw`s if the plan has fields."""
        if not self.plan.traits.fields:
            return self._sift(pieces, "none")[0].batches.indices
        drawn = self._with_seeds(pieces, echo + arange(1), "none")  # The pieces count as one step.
        return np.array(next(drawn.lists()), dtype=object)

    def _drawn(self, indices: np.ndarray) -> Drawn:
        return self._with_seeds(self._pieces(indices), indices, self._fill)

    def _with_seeds(self, pieces: Pieces, indices: np.ndarray, fill: str) -> Drawn:
        seeds = draw_seeds(self._keys(pieces, indices), pieces.starts, pieces.batches.sizes)
        pieces, places = self._sift(pieces, fill)
        seeds = seeds if places is None else seeds[places]
        return Drawn(pieces.joined(), seeds, pieces.by_step(pieces.real), self.position.epoch)
