"""Finding this process's rank from arguments, or from a launcher's environment variables."""

from __future__ import annotations

import os
from typing import Any, NamedTuple, Sequence

from ..arguments import MAX_WORLD_SIZE, integer


class World(NamedTuple):
    """`size` processes share the data, and this one is number `rank`, from 0."""

    rank: int
    size: int


# The variables in which a launcher puts the rank and the world size.
TORCHRUN = ("RANK", "WORLD_SIZE")
RANK_TABLE = ("RANK_ID", "RANK_SIZE")
MSRUN = ("RANK_ID", "MS_WORKER_NUM")
MPIRUN = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
HOROVOD = ("HOROVOD_RANK", "HOROVOD_SIZE")

_SIZES = ("HOROVOD_SIZE", "WORLD_SIZE", "RANK_SIZE", "MS_WORKER_NUM", "OMPI_COMM_WORLD_SIZE")
_OTHER_SIZES = ("LOCAL_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "PJRT_LOCAL_PROCESS_COUNT")
_RANKS = (
    "RANK",
    "RANK_ID",
    "OMPI_COMM_WORLD_RANK",
    "LOCAL_RANK",
    "NODE_RANK",
    "HOROVOD_RANK",
    "PJRT_LOCAL_PROCESS_RANK",
)


def checked_world(rank: Any, size: Any, names: tuple[str, str] = ("rank", "world_size")) -> World:
    size = integer(names[1], size, 1, MAX_WORLD_SIZE)
    if not 0 <= integer(names[0], rank, -(2**63), 2**63) < size:
        raise ValueError(f"{names[0]}={rank} is outside {names[1]}={size}. Pass a {names[0]} from 0 to {size - 1}.")
    return World(int(rank), size)


def given_world(rank: Any, size: Any, names: tuple[str, str]) -> World | None:
    """The world that a backend's arguments give, or None if both are None.

    `names` has the names of those two arguments, for error messages.
    """
    if rank is None and size is None:
        return None
    if rank is None or size is None:
        raise ValueError(
            f"Got {names[0]}={rank} and {names[1]}={size}. Pass both, or leave both out to have them looked up."
        )
    return checked_world(rank, size, names)


def launched_world(launchers: Sequence[tuple[str, str]], way_out: str, other_sign: str | None = None) -> World:
    """The world that a launcher's environment variables give.

    Without such variables, the world is one process. But if there are signs of several processes, this raises.

    Args:
        launchers: The names of each launcher's two variables, such as `TORCHRUN`. The first one that gives a world size
            above 1 decides.
        way_out: The last sentence of the error, which says what to do.
        other_sign: Text for a sign of several processes that the backend has found itself.
    """
    told = {names: (_variable(names[0]), _variable(names[1])) for names in launchers}
    worlds = {names: World(rank, size) for names, (rank, size) in told.items() if size and rank is not None}
    worlds = {names: world for names, world in worlds.items() if 0 <= world.rank < world.size}
    # Ascend sites export these two for every job. So they are ignored if another launcher has given a rank.
    exported = {"RANK_SIZE", "RANK_TABLE_FILE"} if worlds and _variable("RANK_ID") is None else set()
    for names, (_, size) in told.items():
        if size is None or size <= 1:
            continue
        alike = {other: world.rank for other, world in worlds.items() if world.size == size}
        if len(set(alike.values())) > 1:
            raise _no_rank(" but ".join(f"{other[0]}={rank}" for other, rank in alike.items()), way_out)
        if alike:
            return checked_world(next(iter(alike.values())), size, names)
        if names[1] not in exported:
            found = f"is {os.environ[names[0]]!r}" if names[0] in os.environ else "is not set"
            raise _no_rank(f"{names[1]}={size}, but {names[0]} {found}", way_out)
    if any(size == 1 and not rank for rank, size in told.values()):
        # One launcher says that there is one process. Another's variables may still contradict that below.
        other_sign, exported = None, {*exported, "RANK_TABLE_FILE"}
    signs = [name for name in _SIZES + _OTHER_SIZES if (_variable(name) or 0) > 1]
    signs += [name for name in _RANKS if (_variable(name) or 0) > 0]
    signs += [name for name in _SIZES if os.environ.get(name) and _variable(name) is None]
    signs += ["RANK_TABLE_FILE"] if os.environ.get("RANK_TABLE_FILE") else []
    signs = [name for name in signs if name not in exported]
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
