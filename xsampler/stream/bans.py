"""Leaving samples out of the steps that were dealt. Every other sample keeps its step, its rank and its seed."""

from __future__ import annotations

import base64
import functools
import itertools
import zlib
from typing import AbstractSet, Any, Dict, Iterator, Sequence, Tuple

import numpy as np

from ..algorithms.stand_ins import stand_in
from ..arguments import MAX_BANNED, MAX_SAMPLES, whole_amounts
from ..plans.base import Plan
from ..plans.batches import Batches, in_chunks
from ..plans.contract import Epoch
from ..ragged import arange, ranges, starts_of
from .pieces import Pieces

_MOST_MARKS = 1 << 22

Ban = Dict[str, str]  # For each source's name, the indices in that source, as text.
Sources = Sequence[Tuple[str, int, int]]  # See `Plan._sources`.


def checked_indices(name: str, indices: Any, plan: Plan) -> np.ndarray:
    if isinstance(indices, AbstractSet):
        indices = list(indices)
    size = len(indices) if hasattr(indices, "__len__") else None
    check_count(size or 0)
    array = arange(0) if size == 0 else np.unique(whole_amounts(name, indices))
    if len(array) and array[-1] >= plan.dataset_size:
        raise ValueError(f"{name} holds {array[-1]}, but the plan has {plan.dataset_size} samples. Pass their indices.")
    return array


def check_count(count: int) -> None:
    if count > MAX_BANNED:
        raise ValueError(
            f"{count:,} samples would be banned, past the limit of {MAX_BANNED:,}. Build the plan without them, with "
            "Remapped, and go on with it from the next epoch."
        )


def ban_of(indices: np.ndarray, sources: Sources) -> Ban:
    """These sorted indices in the form that a state keeps."""
    ban = {}
    for name, first, size in sources:
        own = indices[slice(*np.searchsorted(indices, [first, first + size]))]
        if len(own):
            ban[name] = base64.b64encode(zlib.compress(np.diff(own, prepend=first).astype("<i8").tobytes(), 1)).decode()
    return ban


def indices_in(bans: Sequence[Ban], sources: Sources) -> np.ndarray:
    """The banned indices of these sources, sorted."""
    firsts = {name: first for name, first, _ in sources}
    parts = [_decoded(text) + firsts[name] for ban in bans for name, text in ban.items() if name in firsts]
    return parts[0] if len(parts) == 1 else np.unique(np.concatenate([arange(0), *parts]))


@functools.lru_cache(4096)
def _decoded(text: str) -> np.ndarray:
    return np.cumsum(np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8"), dtype=np.int64)


class Banned:
    """The banned samples of one plan.

    Attributes:
        indices: Their indices, sorted.
        stand_ins: What `Plan._stand_ins` gives for them.
    """

    def __init__(self, indices: np.ndarray, plan: Plan) -> None:
        self.indices = indices
        self.stand_ins = plan._stand_ins(indices)
        # A table is much quicker than a search. For large indices it has only their last bits, which rule most out.
        self._is_exact = indices[-1] < _MOST_MARKS - 1
        self._marks = np.zeros(int(indices[-1]) + 2 if self._is_exact else _MOST_MARKS, dtype=bool)
        self._marks[indices % _MOST_MARKS] = True

    def places_in(self, indices: np.ndarray) -> np.ndarray:
        """Where these indices have a banned one."""
        keys = indices if self._is_exact else indices.astype(np.int64, copy=False) & (_MOST_MARKS - 1)
        if len(keys) > len(self._marks) // 64:  # One read in order brings the table into the cache, and pays off.
            np.count_nonzero(self._marks)
        places = np.flatnonzero(self._marks.take(keys, mode="clip"))
        suspects = indices[places]
        if self._is_exact:
            return places[suspects >= 0]
        found: np.ndarray = places[self.indices.take(self.indices.searchsorted(suspects), mode="clip") == suspects]
        return found

    def lists(self, batches: Batches) -> Iterator[list[int]] | None:
        """The batches as lists without the banned samples, or None if one might be empty.

        This is the common case of `Sieve`, and much quicker, because it leaves the arrays as they are.
        """
        out, firsts = self.places_in(batches.indices), starts_of(batches.sizes)
        owners = np.searchsorted(firsts, out, side="right") - 1
        if (np.bincount(owners, minlength=len(firsts)) == batches.sizes).any():
            return None
        earlier = arange(len(out)) - np.searchsorted(owners, owners)  # Each deletion moves the later places.
        places = (out - firsts[owners] - earlier).tolist()
        return itertools.chain.from_iterable(_without(batches.blocks(), owners.tolist(), places))


def _without(blocks: Iterator[list[list[int]]], owners: list[int], places: list[int]) -> Iterator[list[list[int]]]:
    """Delete a place from the list with each of these numbers, which are in rising order."""
    pairs, start = zip([*owners, MAX_SAMPLES], [*places, 0]), 0
    owner, place = next(pairs)
    for block in blocks:
        stop = start + len(block)
        if owner < stop:
            del block[owner - start][place]
            for owner, place in pairs:
                if owner >= stop:
                    break
                del block[owner - start][place]
        start = stop
        yield block


class Sieve:
    """Takes out of an epoch's pieces what is banned, and what was trained before a change of plan."""

    def __init__(self, plan: Plan, epoch: int, opened: Epoch, banned: Banned | None) -> None:
        self._plan, self._epoch, self._opened, self._banned = plan, epoch, opened, banned

    def sifted(self, pieces: Pieces, fill: str) -> tuple[Pieces, np.ndarray | None]:
        """The pieces that remain, and each sample's place in the given ones. The places are None if they are the same.

        `fill` says which steps get fillers: "empty" for those that would be empty, "all", or "none".
        """
        batches, firsts = pieces.batches, starts_of(pieces.batches.sizes)
        out = self._banned.places_in(batches.indices) if self._banned else arange(0)
        if len(out) and self._banned and self._banned.stand_ins is not None:
            batches, out = self._with_stand_ins(pieces, out)
            pieces = pieces._replace(batches=batches)
        if self._opened.trained:
            trained = np.clip(self._opened.trained(pieces.numbers) - pieces.starts, 0, pieces.real)
            out = np.union1d(out, ranges(firsts, trained))
        if not len(out):
            return pieces, None
        owners = np.searchsorted(firsts, out, side="right") - 1
        lost = np.bincount(owners, minlength=len(firsts))
        real = pieces.real - np.bincount(owners[out - firsts[owners] < pieces.real[owners]], minlength=len(firsts))
        sizes, places = batches.sizes - lost, np.delete(arange(len(batches.indices)), out)
        kept = pieces.by_step(sizes)
        if fill == "none" or (fill == "empty" and kept.all()):
            return pieces._replace(batches=batches.at(places, sizes), real=real), places

        # Fillers repeat what their step has kept. A step that has kept nothing borrows a sample of a later batch.
        lasts = np.flatnonzero(np.diff(pieces.steps, append=-1))  # each step's last piece
        lacks, empty = (
            pieces.by_step(lost) if fill == "all" else (kept == 0).astype(np.int64),
            np.flatnonzero(kept == 0),
        )
        steps = np.repeat(arange(len(kept)), lacks)
        origins = starts_of(kept)
        origins[empty] = len(places) + arange(len(empty))
        fillers = origins[steps] + ranges(np.zeros_like(lacks), lacks) % np.maximum(kept, 1)[steps]
        order = np.insert(arange(len(places)), np.cumsum(kept)[steps], fillers)
        borrowed = map(self._sample_from, pieces.numbers[lasts[empty]].tolist())
        samples = Batches.joined([batches.at(places, sizes), *borrowed])
        sizes[lasts] += lacks
        return pieces._replace(batches=samples.at(order, sizes), real=real), np.append(places, firsts[lasts[empty]])[
            order
        ]

    def _with_stand_ins(self, pieces: Pieces, out: np.ndarray) -> tuple[Batches, np.ndarray]:
        """They depend on the plan's whole batch, so they are the same however that is cut."""
        assert self._banned and self._banned.stand_ins is not None
        indices, firsts = pieces.batches.indices.astype(np.int64), starts_of(pieces.batches.sizes)
        choices = self._banned.stand_ins[self._banned.indices.searchsorted(indices[out])]
        has_one = choices[:, 0] >= 0
        if has_one.any():
            owners = np.searchsorted(firsts, out[has_one], side="right") - 1
            numbers = pieces.numbers[owners]
            places = out[has_one] - firsts[owners] + pieces.starts[owners]
            turns = (numbers + places + self._epoch).tolist()
            taken = map(set, self._opened.take(numbers.copy()).lists())
            indices[out[has_one]] = list(map(stand_in, choices[has_one].tolist(), turns, taken))
        return pieces.batches.with_indices(indices), out[~has_one]

    def _sample_from(self, number: int) -> Batches:
        """The first sample that is not banned, from this batch on."""
        count = len(self._plan)
        for chunk in in_chunks(lambda numbers: self._opened.take(numbers % count), number, number + count):
            out = self._banned.places_in(chunk.indices) if self._banned else arange(0)
            if len(out) < len(chunk.indices):
                return chunk.at(np.delete(arange(len(chunk.indices)), out)[:1], 1 + arange(1))
        raise ValueError(f"Every sample of epoch {self._epoch} is banned. Restore a checkpoint into a new sampler.")
