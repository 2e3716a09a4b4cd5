"""Finding this process's shard, and talking to the others."""

from __future__ import annotations

import json
import os
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import communication

from xsampler.backend import MPIRUN, MSRUN, RANK_TABLE, TORCHRUN, World, launched_world

_WAY_OUT = "Call mindspore.communication.init() before the sampler is first used, or pass num_shards and shard_id."


def is_initialised() -> bool:
    """Until it is, `get_rank` answers 0 or raises, depending on the version."""
    return bool(communication.GlobalComm.INITED)


def is_scheduler() -> bool:
    """msrun runs the script in one more process, which trains nothing."""
    return os.environ.get("MS_ROLE") == "MS_SCHED"


def find_world(group: str | None) -> World:
    if is_scheduler():
        return World(0, int(os.environ.get("MS_WORKER_NUM", "1")))
    mode = ms.get_auto_parallel_context("parallel_mode")
    if group is None and mode in ("semi_auto_parallel", "auto_parallel"):
        raise RuntimeError(
            f"In {mode} mode several cards may need the same data, so the global rank is not the shard. "
            "Pass num_shards and shard_id (1 and 0 with full_batch), or the data-parallel group."
        )
    if is_initialised():
        group = group or communication.GlobalComm.WORLD_COMM_GROUP
        return World(communication.get_rank(group), communication.get_group_size(group))
    if group is not None:
        raise RuntimeError(f"group={group!r} was given, but communication is not initialised. {_WAY_OUT}")
    return launched_world([MSRUN, RANK_TABLE, MPIRUN, TORCHRUN], _WAY_OUT)


def gather(value: Any, group: str | None) -> list[Any]:
    """Every process's JSON value. It travels as a float32 sum, the one collective that every device has."""
    group = group or communication.GlobalComm.WORLD_COMM_GROUP
    rank, size = communication.get_rank(group), communication.get_group_size(group)
    if size == 1:
        return [value]

    def rows_of_all(row: np.ndarray) -> np.ndarray:
        table = np.zeros((size, len(row)), dtype=np.float32)
        table[rank] = row
        return np.asarray(_Sum(group)(ms.Tensor(table)).asnumpy())

    text = json.dumps(value).encode()
    width = int(rows_of_all(np.array([len(text)])).max())
    rows = rows_of_all(np.frombuffer(text.ljust(width), dtype=np.uint8))
    return [json.loads(row.astype(np.uint8).tobytes()) for row in rows]


class _Sum(ms.nn.Cell):  # type: ignore[misc]
    def __init__(self, group: str) -> None:
        super().__init__()
        self.all_reduce = ms.ops.AllReduce(group=group)

    def construct(self, table: Any) -> Any:
        return self.all_reduce(table)
