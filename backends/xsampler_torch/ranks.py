"""Finding this process's rank, and talking to the others."""

from __future__ import annotations

import weakref
from typing import Any

import torch.distributed as dist
import torch.utils.data

from xsampler.backend import World, agreement, launched_world, launchers

from . import internals
from .comparison import Comparison

_WAY_OUT = "Call torch.distributed.init_process_group() before the sampler is first used, or pass rank and world_size."
# For each sampler, its latest comparison, and what it was made for.
_COMPARED: weakref.WeakKeyDictionary[Any, tuple[Comparison, tuple[Any, ...], int]] = weakref.WeakKeyDictionary()


def has_process_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def group_of(group: Any) -> dist.ProcessGroup | None:
    """The process group of a `DeviceMesh`. Anything else stays as it is."""
    if hasattr(group, "get_group") and group.ndim != 1:
        raise ValueError(
            f"group is a mesh of {group.ndim} dimensions. Pass its data-parallel one, such as mesh['dp']. If there are "
            "several, pass rank and world_size."
        )
    return group.get_group() if hasattr(group, "get_group") else group  # type: ignore[no-any-return]


def find_world(group: dist.ProcessGroup | None) -> World:
    if not has_process_group():
        if group is not None:
            raise RuntimeError(f"group was given, but torch.distributed is not initialised. {_WAY_OUT}")
        return launched_world(
            [launchers.TORCHRUN, launchers.MPIRUN, launchers.RANK_TABLE, launchers.HOROVOD],
            _WAY_OUT,
            internals.spawn_sign(),
        )
    rank = dist.get_rank(group)
    if rank < 0:
        raise ValueError(f"Process {dist.get_rank()} is not in group. Pass the data-parallel group that it belongs to.")
    return World(rank, dist.get_world_size(group))


def gather(value: Any, group: dist.ProcessGroup | None) -> list[Any]:
    values = [None] * dist.get_world_size(group)
    dist.all_gather_object(values, value, group=group)
    return values


def comparison_for(sampler: Any) -> Comparison | None:
    """What a pass that begins now must compare with the other processes. It is None if there are none."""
    alone = sampler.world_size == 1 or not has_process_group() or dist.get_world_size(sampler.group) < 2
    if alone or torch.utils.data.get_worker_info():
        return None
    feed = sampler.feed
    # Without a restore, all epochs of a plan that does not shuffle are the same. One rank may have read more of them.
    epoch = sampler.epoch if sampler.plan.traits.shuffles or feed.is_restored else 0
    purpose = feed.is_believed, feed.jumps, feed.runs, sampler.plan.fingerprint
    known = _COMPARED.get(sampler)
    if not known or known[1] != purpose or (known[2] != epoch and not known[0].is_done):
        summary = agreement.summary_of(sampler)
        summary["stream"]["epoch"] = epoch
        comparison = Comparison(summary, sampler.group, feed.is_believed, feed.is_restored)
        known = _COMPARED[sampler] = comparison, purpose, epoch
    return known[0]
