"""One rank's steps in one epoch: the only place where batches are dealt.

Steps are rows of *seats*, `merge` for each rank. Seat `k` holds the plan's batch `k`, and seats past the plan's end
hold fillers.
"""

from __future__ import annotations

import itertools
from typing import Any, Iterator

import numpy as np

from ..frozen.seeds import batch_keys, draw_seeds
from ..inputs.draw import draws_of
from ..inputs.limits import MAX_SAMPLES
from ..plans.base import Plan
from ..plans.batches import Batches, in_chunks
from ..plans.contract import Epoch, IndexMap
from ..ragged import arange
from .checkpoint import Layout, Position, State, encode
from .pieces import Part, Pieces

TAILS = ("pad", "pad_full", "drop", "uneven")


class Share:
    """The steps `start` to `stop` that a rank has left from a position. It never changes."""

    def __init__(self, plan: Plan, rank: int, layout: Layout, tail: str, position: Position) -> None:
        self.plan, self.rank, self.layout, self.tail, self.position = plan, rank, layout, tail, position
        self._seats = layout.world_size * layout.merge
        self._pads = tail == "pad_full" or (tail == "pad" and layout.world_size > 1)
        self._step_size = plan.batch_size and plan.batch_size * layout.merge
        self._opened: Epoch | None = None
        self._deal: IndexMap | None = None

        # After a restore on another world size, steps are numbered so that the last keeps its number.
        left = self._rows(position.batches, rank=0)
        self._first_row = self._rows(0, rank=0) - left
        self.used_up = left == 0
        self.length = self._rows(0, rank) * layout.echo
        self.start = self._first_row * layout.echo + (position.echoes if left else 0)
        self.stop = max(self.start, (self._first_row + self._rows(position.batches, rank)) * layout.echo)

    def _rows(self, consumed: int, rank: int) -> int:
        """How many steps, echoes aside, a rank has after `consumed` batches."""
        left = len(self.plan) - consumed
        if self.tail == "drop":
            left -= self.plan.traits.last_batch_size != self.plan.batch_size
            return max(0, left // self._seats)
        if self.tail == "uneven":
            left -= rank * self.layout.merge
        return max(0, -(-left // self._seats))

    @property
    def opened(self) -> Epoch:
        """The plan's epoch. It is kept here, because another thread may have taken the plan on to a later one."""
        if self._opened is None:
            self._opened = self.plan.open_epoch(self.position.epoch)
        return self._opened

    @property
    def has_short_batch(self) -> bool:
        """Whether a plan with one batch size gives any rank a smaller batch in a whole epoch."""
        ends_short = self.tail in ("pad", "uneven") and self.plan.traits.last_batch_size != self.plan.batch_size
        return ends_short or (self.tail != "drop" and not self._pads and len(self.plan) % self.layout.merge > 0)

    def settings(self) -> dict[str, Any]:
        """All that decides the steps but the position, as JSON values."""
        parts = self.plan.traits.fingerprint_parts
        return {"rank": self.rank, **self.layout._asdict(), "tail": self.tail, "plan": parts}

    def consumed_before(self, index: int) -> int:
        """How many of the plan's batches all ranks have had before this step."""
        return self.position.batches + (index // self.layout.echo - self._first_row) * self._seats

    def at(self, position: Position) -> Share:
        return Share(self.plan, self.rank, self.layout, self.tail, position)

    def rewound(self) -> Share | None:
        """The whole epoch, if this is the end of it as this world size would have dealt it."""
        whole = self.at(Position(self.position.epoch))
        return whole if self.consumed_before(0) == 0 or self.position.batches == len(self.plan) else None

    def chunks(self, start: int = 0, stop: int = MAX_SAMPLES) -> Iterator[Batches]:
        """The steps that are left, or those of them in a range."""
        return in_chunks(self.take, max(start, self.start), min(stop, self.stop), self._step_size)

    def lists(self, seeded: bool = False) -> Iterator[list[int]]:
        """The batches that are left. If `seeded`, their indices are `Draw`s."""
        if seeded:
            return (draws_of(*rows.tolist()) for rows in self.with_seeds())  # type: ignore[misc]
        return itertools.chain.from_iterable(chunk.lists() for chunk in self.chunks())

    def with_seeds(self) -> Iterator[np.ndarray]:
        """For each step that is left, an array with its indices in one row and their seeds in another."""
        for table, sizes in in_chunks(self._take_with_seeds, self.start, self.stop, self._step_size):
            ends = np.cumsum(sizes).tolist()
            yield from (table[start:end].T for start, end in zip([0, *ends], ends))

    def take(self, indices: np.ndarray) -> Batches:
        """The batches of these steps, which are in rising order."""
        pieces = self._pieces(indices)
        return pieces.joined(pieces.batches.indices)

    def indices(self, index: int) -> list[int]:
        return next(self.take(index + arange(1)).lists())

    def seeds(self, index: int) -> list[int]:
        seeds: list[int] = self._take_with_seeds(index + arange(1)).indices[:, 1].tolist()
        return seeds

    def parts(self, index: int) -> list[Part]:
        pieces = self._pieces(index + arange(1))
        ends, keys = np.cumsum(pieces.batches.sizes).tolist(), self._keys(pieces, index + arange(1)).tolist()
        return [Part(slice(start, end), key >> 32) for start, end, key in zip([0, *ends], ends, keys)]

    def num_real(self, index: int) -> int:
        """Real samples lead the batch, because seats are in order and a short batch is the plan's last."""
        first = self.consumed_before(index) + self.rank * self.layout.merge
        count = max(0, min(self.layout.merge, len(self.plan) - first))
        size, last_size = self.plan.batch_size, self.plan.traits.last_batch_size
        if not count:
            return 0
        if size is None or last_size is None:
            return int(self._pieces(index + arange(1)).real.sum())
        return count * size - (size - last_size if first + count == len(self.plan) else 0)

    def real_samples(self, stop: int) -> np.ndarray:
        """The indices in the steps before `stop`, without fillers and echoes."""
        tail = "drop" if self.tail == "drop" else "uneven"
        bare = Share(self.plan, self.rank, self.layout._replace(echo=1), tail, self.position._replace(echoes=0))
        chunks = bare.chunks(stop=-(-stop // self.layout.echo))
        return np.concatenate([arange(0), *(chunk.indices for chunk in chunks)])

    def position_before(self, index: int) -> Position:
        """The position once every step before this one is consumed."""
        batches = min(len(self.plan), self.consumed_before(index))
        return Position(self.position.epoch, batches, index % self.layout.echo)

    def state_before(self, index: int) -> State:
        return encode(self.plan, self.opened.digest, self.position_before(index), self.layout)

    def state_after(self, index: int) -> State:
        return self.state_before(index + 1)

    def _pieces(self, indices: np.ndarray) -> Pieces:
        merge = self.layout.merge
        rows = indices // self.layout.echo - self._first_row
        seats, steps = rows * self._seats + (self.position.batches + self.rank * merge), arange(len(rows))
        if merge > 1:
            seats, steps = (seats[:, None] + arange(merge)).reshape(-1), np.repeat(steps, merge)
        is_real = seats < len(self.plan)
        if not self._pads and not is_real.all():
            seats, steps, is_real = seats[is_real], steps[is_real], is_real[is_real]
        numbers = self._dealt(seats)
        batches = self.opened.take(numbers.copy())  # A user's plan may work on the array in place.
        real = batches.sizes * is_real
        if self.tail == "pad_full":
            batches = self._topped_up(batches)
        return Pieces(batches, steps, numbers, np.zeros_like(numbers), real)

    def _dealt(self, seats: np.ndarray) -> np.ndarray:
        deal = self.opened.deal
        if deal is None or self._seats == 1:
            numbers: np.ndarray = seats % len(self.plan)
            return numbers
        if self._deal is None:
            self._deal = deal(self.position.batches, self._seats)
        return self._deal(seats)

    def _keys(self, pieces: Pieces, indices: np.ndarray) -> np.ndarray:
        echoes = indices[pieces.steps] % self.layout.echo
        return batch_keys(self.plan.fingerprint, self.position.epoch, pieces.numbers, echoes)

    def _take_with_seeds(self, indices: np.ndarray) -> Batches:
        pieces = self._pieces(indices)
        seeds = draw_seeds(self._keys(pieces, indices), pieces.starts, pieces.batches.sizes)
        return pieces.joined(np.stack([pieces.batches.indices.astype(np.int64), seeds], axis=1))

    def _topped_up(self, batches: Batches) -> Batches:
        size = self.plan.batch_size
        assert size is not None
        short = np.flatnonzero(batches.sizes < size)
        if not len(short):
            return batches
        # Every short batch here is the plan's last. It is topped up from the epoch's first.
        fillers = np.resize(self.opened.take(arange(1)).indices, size - int(batches.sizes[short[0]]))
        places = np.repeat(np.cumsum(batches.sizes)[short], len(fillers))
        return Batches.of_rows(np.insert(batches.indices, places, np.tile(fillers, len(short))).reshape(-1, size))
