from __future__ import annotations

import collections
import os

import numpy as np

from ..arguments import flag, shown
from ..files import FilePath
from ..plans.base import Plan
from ..plans.batches import Batches
from ..plans.contract import PastTheEnd, Take
from .trace import ranks_in
from .trace_file import RankTrace, Record


class Replayed(Plan):
    """The batches that a job was recorded with, by `Trace.watch` or `xsampler record`.

    On the recorded world size, each rank gets its recorded batches in order, epoch after epoch. All epochs of a plan
    have one length, which is here that of the first. So the recording is replayed up to the first epoch of another
    length, such as one in which the job stopped. Reading past that is an error. The plan holds all indices in memory.

    Args:
        folder: The trace of a torch loader. It must have every rank.
        one_epoch: Replay every step that all ranks have, as one long epoch.
    """

    def __init__(self, folder: FilePath, *, one_epoch: bool = False) -> None:
        if not isinstance(folder, (str, os.PathLike)):
            raise TypeError(f"folder must be a path, got {shown(folder)}. Pass the folder that was recorded into.")
        traces = _every_rank(os.fspath(folder))
        epochs, self._why_no_more = _whole_epochs(traces, flag("one_epoch", one_epoch))
        self._epochs = [
            Batches(np.concatenate([one.indices or [] for one in epoch]), np.array([one.size for one in epoch]))
            for epoch in epochs
        ]
        ranks, everything = len(traces), Batches.joined(self._epochs)
        sizes = everything.sizes.reshape(len(epochs), -1)
        size, last = int(sizes.max()), int(sizes[0, -1])
        has_one_size = bool((sizes[:, :-1] == size).all() and (sizes[:, -1] == last).all())
        if not has_one_size and (sizes[:, :-ranks] == size).all():
            self._short_end = size, ranks
        stated = [
            int(trace.header["plan"].get("dataset_size", trace.header.get("dataset_size", 0))) for trace in traces
        ]
        super().__init__(
            "replayed",
            {"indices": everything.indices, "sizes": everything.sizes},
            dataset_size=max(*stated, int(everything.indices.max()) + 1),
            num_batches=sizes.shape[1],
            batch_size=size if has_one_size else None,
            last_batch_size=last if has_one_size else None,
            repeats=any(len(np.unique(epoch.indices)) < len(epoch.indices) for epoch in self._epochs),
            knows_size=all(stated),
            shuffles=True,  # Even equal epochs must be counted, because they end.
        )

    def for_epoch(self, epoch: int) -> Take:
        if epoch >= len(self._epochs):
            raise PastTheEnd(
                f"Replayed has no epoch {epoch}: {self._why_no_more}. Stop after epoch {len(self._epochs) - 1}"
                + (", or record a longer run." if "ends" in self._why_no_more else ", or pass one_epoch=True.")
            )
        return self._epochs[epoch].selector()


def _every_rank(folder: str) -> list[RankTrace]:
    ranks = ranks_in(folder)
    world_sizes = {size for trace in ranks.values() for size in trace.world_sizes}
    missing = [rank for rank in range(min(max(world_sizes), len(ranks) + 9)) if rank not in ranks]
    if len(world_sizes) > 1:
        raise ValueError(f"{folder!r} was recorded on the world sizes {sorted(world_sizes)}. Record it on one.")
    if missing:
        raise ValueError(
            f"{folder!r} was recorded on {max(world_sizes)} ranks, and lacks the ranks {shown(missing)}. Copy the "
            "files of every machine into it."
        )
    if not all(record.indices and min(record.indices) >= 0 for trace in ranks.values() for record in trace.records):
        raise ValueError(
            f"{folder!r} has no indices to replay. Only a watched torch loader over a dataset with __getitem__ has "
            "them. Watch it before a progress bar or another wrapper takes it. Or record with keep=n, and train on "
            "Trace(folder).batches()."
        )
    for fault in (fault for trace in ranks.values() for fault in trace.untrained().values()):
        raise ValueError(f"{folder!r} {fault}.")
    return [ranks[rank] for rank in sorted(ranks)]


def _whole_epochs(traces: list[RankTrace], one_epoch: bool) -> tuple[list[list[Record]], str]:
    """The batches of each epoch that can be replayed, with the ranks in turn. And why there are no more."""
    by_epoch: dict[int, list[list[Record]]] = collections.defaultdict(lambda: [[] for _ in traces])
    for rank, trace in enumerate(traces):
        for record in trace.records:
            by_epoch[0 if one_epoch else record.epoch][rank].append(record)
    if not one_epoch and any(trace.records[0].epoch or trace.records[0].step for trace in traces):
        raise ValueError("The recording begins after a resume. Pass one_epoch=True, or record from the run's start.")
    length = min(map(len, by_epoch[0]))  # Ranks that are killed may stop at different steps.
    epochs: list[list[Record]] = []
    while len(epochs) in by_epoch:
        lengths = sorted(set(map(len, by_epoch[len(epochs)])))
        if lengths != [length] and len(by_epoch) > 1:
            why = f"the recorded epoch {len(epochs)} has {' or '.join(map(str, lengths))} steps on each rank"
            if not epochs:
                raise ValueError(f"Every rank needs the same number of steps, but {why}. Pass one_epoch=True.")
            return epochs, f"{why}, and epoch 0 has {length}"
        epochs.append([record for step in zip(*by_epoch[len(epochs)]) for record in step])
    return epochs, f"the recording ends with epoch {len(epochs) - 1}, after step {length - 1}"
