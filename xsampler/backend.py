"""For authors of backends: everything that a backend may use of a stream.

A backend subclasses `BaseStream`, and writes `find_world`. It then gives `share().lists()` the shape that its framework
wants. Everything else here is optional:

- `is_loader`, `feeds`, `check_loader` and `check_delivered` let `steps` refuse a loader that delivers other batches.
- `bookmark.begin_pass(Pass())` tells the stream what is being read, so that it can warn of a forgotten `set_epoch`.
  `Requests` does that for a loader like torch's.
- `check_agreement` does the work of `check_ranks`. The backend gives it the framework's all-gather.
"""

from .plans.base import Plan
from .stream.agreement import check_agreement
from .stream.bookmark import Bookmark
from .stream.checkpoint import Position, State
from .stream.fit import check_even_start, check_in_order, check_nothing_dropped
from .stream.passes import Pass
from .stream.requests import Requests
from .stream.share import Share
from .stream.step import Step
from .stream.stream import BaseStream
from .stream.world import HOROVOD, MPIRUN, MSRUN, RANK_TABLE, TORCHRUN, World, given_world, launched_world

__all__ = [
    "HOROVOD",
    "MPIRUN",
    "MSRUN",
    "RANK_TABLE",
    "TORCHRUN",
    "BaseStream",
    "Bookmark",
    "Pass",
    "Plan",
    "Position",
    "Requests",
    "Share",
    "State",
    "Step",
    "World",
    "check_agreement",
    "check_even_start",
    "check_in_order",
    "check_nothing_dropped",
    "given_world",
    "launched_world",
]
