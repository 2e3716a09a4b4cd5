"""Who this process is among the ranks, as far as arguments and launchers' variables can tell."""

from __future__ import annotations

import os
from typing import Any, NamedTuple, Sequence

from ..inputs.arguments import integer
from ..inputs.limits import MAX_WORLD_SIZE


class World(NamedTuple):
    """`size` processes share the data, and this one is number `rank`, from 0."""

    rank: int
    size: int


# The variables in which a launcher puts the rank and the world size.
TORCHRUN = ("RANK", "WORLD_SIZE")
RANK_TABLE = ("RANK_ID", "RANK_SIZE")
MSRUN = ("RANK_ID", "MS_WORKER_NUM")
MPIRUN = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")

_SIZES = ("WORLD_SIZE", "RANK_SIZE", "MS_WORKER_NUM", "OMPI_COMM_WORLD_SIZE")
_OTHER_SIZES = ("LOCAL_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("RANK", "RANK_ID", "OMPI_COMM_WORLD_RANK", "LOCAL_RANK", "NODE_RANK")


def checked_world(rank: Any, size: Any, names: tuple[str, str] = ("rank", "world_size")) -> World:
    size = integer(names[1], size, 1, MAX_WORLD_SIZE)
    if not 0 <= integer(names[0], rank, -(2**63), 2**63) < size:
        raise ValueError(f"{names[0]}={rank} is outside {names[1]}={size}. Pass a {names[0]} from 0 to {size - 1}.")
    return World(int(rank), size)


def given_world(rank: Any, size: Any, names: tuple[str, str]) -> World | None:
    """The world that a backend's arguments give, which is both of them or neither."""
    if rank is None and size is None:
        return None
    if rank is None or size is None:
        raise ValueError(f"Got {names[0]}={rank} and {names[1]}={size}. Pass both, or neither to have them found.")
    return checked_world(rank, size, names)


def launched_world(launchers: Sequence[tuple[str, str]], way_out: str, other_sign: str | None = None) -> World:
    """The world by the first of these launchers that set its variables; one process only if nothing says otherwise."""
    for rank_name, size_name in launchers:
        rank, size = _variable(rank_name), _variable(size_name)
        if size is not None and size > 1:
            if rank is None or not 0 <= rank < size:
                found = f"is {os.environ[rank_name]!r}" if rank_name in os.environ else "is not set"
                raise _no_rank(f"{size_name}={size}, but {rank_name} {found}", way_out)
            return checked_world(rank, size, (rank_name, size_name))
        if size == 1 and not rank:
            # The launcher vouches for one process, but the variables of another may still contradict it below.
            other_sign = None
    signs = [name for name in _SIZES + _OTHER_SIZES if (_variable(name) or 0) > 1]
    signs += [name for name in _RANKS if (_variable(name) or 0) > 0]
    signs += [name for name in _SIZES if os.environ.get(name) and _variable(name) is None]
    if os.environ.get("RANK_TABLE_FILE") and _variable("RANK_SIZE") != 1:
        signs.append("RANK_TABLE_FILE")
    if signs or other_sign:
        raise _no_rank(f"{signs[0]}={os.environ[signs[0]]}" if signs else str(other_sign), way_out)
    return World(0, 1)


def _variable(name: str) -> int | None:
    try:
        return int(os.environ[name])
    except (KeyError, ValueError):
        return None


def _no_rank(sign: str, way_out: str) -> RuntimeError:
    return RuntimeError(f"This looks like one of several processes ({sign}), and its rank is not known. {way_out}")
