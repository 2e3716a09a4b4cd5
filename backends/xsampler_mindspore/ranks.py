"""Finding this process's shard, and talking to the others."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import weakref
from typing import Any, Iterator

import mindspore as ms
import numpy as np
from mindspore import communication

from xsampler.backend import BaseStream, World, agreement, launched_world, launchers

from . import internals

# Such a network sets the parallel mode only while it compiles or trains.
AUTO_PARALLEL: weakref.WeakSet[Any] = weakref.WeakSet()
_AUTOMATIC = ("semi_auto_parallel", "auto_parallel")
_WAY_OUT = "Call mindspore.communication.init() before the sampler is first used, or pass num_shards and shard_id."


def is_initialised() -> bool:
    """Whether communication is initialised. Before that, `get_rank` gives 0 or raises, depending on the version."""
    return bool(communication.GlobalComm.INITED)


def is_scheduler() -> bool:
    """msrun runs the script in one more process, which trains nothing."""
    return os.environ.get("MS_ROLE") == "MS_SCHED"


def slices_weights() -> bool:
    """Whether the network's weights may be sliced over the cards, which is more than data parallelism."""
    automatic = ms.get_auto_parallel_context("parallel_mode") in _AUTOMATIC
    return automatic or any(internals.cards_of(network) > 1 for network in AUTO_PARALLEL)


def may_share_data() -> bool:
    return bool(ms.get_auto_parallel_context("parallel_mode") != "data_parallel")


def card_number(otherwise: int) -> int:
    """This process's number among all cards."""
    return int(communication.get_rank()) if is_initialised() else otherwise


def find_world(group: str | None) -> World:
    if is_scheduler():
        return World(0, int(os.environ.get("MS_WORKER_NUM", "1")))
    if group is None and slices_weights():
        raise RuntimeError(
            "With AutoParallel and in the automatic parallel modes, several cards may need the same data. Pass "
            "num_shards and shard_id, or pass the data-parallel group as group. With full_batch, pass num_shards=1 "
            "and shard_id=0."
        )
    if is_initialised():
        group = group or communication.GlobalComm.WORLD_COMM_GROUP
        return World(communication.get_rank(group), communication.get_group_size(group))
    if group is not None:
        raise RuntimeError(f"group={group!r} was given, but communication is not initialised. {_WAY_OUT}")
    return launched_world(
        [launchers.MSRUN, launchers.RANK_TABLE, launchers.MPIRUN, launchers.TORCHRUN, launchers.HOROVOD], _WAY_OUT
    )


def compare(sampler: BaseStream, group: str | None, copies: bool) -> None:
    """Raise unless the samplers of a group's cards agree. All of those cards must call it."""
    if not is_scheduler():
        collective = functools.partial(gather, group=group) if is_initialised() else None
        agreement.check_agreement(sampler, collective, "mindspore.communication.init()", copies)


def gather(value: Any, group: str | None) -> list[Any]:
    """Every process's JSON value."""
    return [json.loads(text) for text in gather_bytes(json.dumps(value).encode(), group)]


def gather_bytes(message: bytes, group: str | None) -> list[bytes]:
    """Every process's message. It travels as a float32 sum, the one collective that every device has."""
    group = group or communication.GlobalComm.WORLD_COMM_GROUP
    rank, size = communication.get_rank(group), communication.get_group_size(group)
    if size == 1:
        return [message]

    def from_all(own: bytes) -> list[bytes]:
        table = np.zeros((size, len(own) // 2), dtype=np.float32)
        table[rank] = np.frombuffer(own, dtype="<u2")
        with _outside_the_parallel_network():
            return [row.astype("<u2").tobytes() for row in _sum_in(group)(ms.Tensor(table)).asnumpy()]

    lengths = [int.from_bytes(length, "little") for length in from_all(len(message).to_bytes(8, "little"))]
    width = 2 << (max(lengths) // 2).bit_length()  # Graph mode compiles once for each width, so there are few.
    return [padded[:length] for padded, length in zip(from_all(message.ljust(width)), lengths)]


@contextlib.contextmanager
def _outside_the_parallel_network() -> Iterator[None]:
    """In the automatic modes, MindSpore would slice our cell's input. Its own helper cells leave the mode too."""
    mode, strategy = map(ms.get_auto_parallel_context, ("parallel_mode", "dataset_strategy"))
    if mode not in _AUTOMATIC:
        yield
        return
    strategy = tuple(map(tuple, strategy)) if isinstance(strategy, list) else strategy  # It takes only tuples back.
    changed = {} if strategy == "data_parallel" else {"dataset_strategy": strategy}
    ms.set_auto_parallel_context(parallel_mode="hybrid_parallel", **dict.fromkeys(changed, "data_parallel"))
    try:
        yield
    finally:
        ms.set_auto_parallel_context(parallel_mode=mode, **changed)


@functools.lru_cache(maxsize=None)
def _sum_in(group: str) -> Any:
    return _Sum(group)


class _Sum(ms.nn.Cell):  # type: ignore[misc]
    def __init__(self, group: str) -> None:
        super().__init__()
        self.all_reduce = ms.ops.AllReduce(group=group)
        self.add_flags(skip_auto_parallel_compile=True)

    def construct(self, table: Any) -> Any:
        return self.all_reduce(table)
