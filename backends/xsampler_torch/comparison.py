"""Comparing the ranks' samplers in the first steps, with no collective.

A collective would hang when one rank reads alone. So each process appends its sampler's summary to a list in the
process group's store, and reads the others' lists only once they are there.

One process may have more samplers than another, or be further on. So two summaries are taken for the same sampler only
if they have the same place in their lists, and neither list has an equal of the other's. Plans of different kinds have
separate lists. So do passes whose epoch was set and those whose epoch was not, such as a pass for the data's mean.

A list holds no summary twice. So each process also posts how many times it has begun a plan, and whether it had
restored the latest. That finds a restore on one rank, where the others repeat an earlier sampler.
"""

from __future__ import annotations

import json
import os
from typing import Any

import torch.distributed as dist

from xsampler.backend import agreement

from . import internals

_MOST_POSTED = 64
_MOST_READERS = 64  # In a larger group, only the first process reads every list. The others read only its list.


class Comparison:
    """One summary, and those of the other processes that have been found equal to it."""

    def __init__(
        self, summary: dict[str, Any], group: dist.ProcessGroup | None, epoch_is_set: bool, is_restored: bool
    ) -> None:
        self._is_restored = is_restored
        self._serial = 0
        self._summary = json.loads(json.dumps(summary))
        self._own = dist.get_rank()
        self._members = internals.members_of(group)
        restart = os.environ.get("TORCHELASTIC_RESTART_COUNT")  # Keys outlive a restart.
        self._prefix = f"xsampler/{restart}/{self._members[0]}+{len(self._members)}/{summary['plan']['kind']}"
        self._prefix += f"/{epoch_is_set}"
        self._agreed = {self._own: self._summary}
        reads_all = len(self._members) <= _MOST_READERS or self._own == self._members[0]
        self._wanted = [one for one in (self._members if reads_all else self._members[:1]) if one != self._own]
        self._place: int | None = None

    @property
    def is_done(self) -> bool:
        return not self._wanted

    def step(self) -> None:
        """Post the summary. In later calls, raise if another process has posted one that differs."""
        try:
            fault = self._post() if self._place is None else self._compare()
        except RuntimeError:  # The process that holds the store has ended.
            fault, self._wanted = None, []
        if fault:
            raise RuntimeError(fault)

    def _post(self) -> str | None:
        own, store = self._list_of(self._own), internals.store()
        self._place = [*own, self._summary].index(self._summary)
        if self._place >= _MOST_POSTED:
            self._wanted = []
        elif self._place == len(own):
            store.set(f"{self._prefix}/{self._own}", json.dumps([*own, self._summary]))
            store.add(f"{self._prefix}/{self._own}/count", 1)
        if self._place < _MOST_POSTED:
            key = self._key_of_plan(self._own)
            self._serial = store.add(f"{key}/count", 1)
            store.add(f"{key}/new", (0 if self._is_restored else self._serial) - store.add(f"{key}/new", 0))
        return None

    def _compare(self) -> str | None:
        assert self._place is not None
        for process in self._wanted:
            theirs = self._list_of(process)
            equal = [one for one in theirs[self._place :] + theirs if _are_equal(one, self._summary)]
            if equal:
                self._agreed[process] = equal[0]
                continue
            for other in theirs[self._place : self._place + 1]:
                if not any(_are_equal(other, one) for one in self._list_of(self._own)):
                    return agreement.difference({self._own: self._summary, process: other})
            if self._is_restored and internals.store().add(f"{self._key_of_plan(process)}/new", 0) == self._serial:
                return (
                    f"The ranks disagree: process {self._own} has restored a state, but process {process} has not. "
                    "Call restore on every rank."
                )
        self._wanted = [one for one in self._wanted if one not in self._agreed]
        if len(self._agreed) < len(self._members):
            return None
        return agreement.disagreement([self._agreed[one] for one in self._members], copies=True)

    def _key_of_plan(self, process: int) -> str:
        """Under it, "new" is the number of the plan's latest start, or 0 if that was restored."""
        return f"{self._prefix}/{process}/{self._summary['fingerprint']}"

    def _list_of(self, process: int) -> list[dict[str, Any]]:
        key, store = f"{self._prefix}/{process}", internals.store()
        # `get` waits for a missing key, and `add` does not.
        return json.loads(store.get(key)) if store.add(f"{key}/count", 0) else []


def _are_equal(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return agreement.difference({0: one, 1: other}) is None
