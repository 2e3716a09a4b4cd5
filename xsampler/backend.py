"""For authors of backends: everything that a backend may use of xsampler.

A backend subclasses `BaseStream`, and writes `find_world`. It then gives `share().lists()` the shape that its framework
wants. Everything else here is optional:

- `is_loader`, `feeds`, `check_loader` and `check_delivered` let `steps` refuse a loader that delivers other batches.
- `bookmark.begin_pass(Pass())` tells the stream what is being read, so that it can warn of a forgotten `set_epoch`.
  `Requests` does that for a loader like torch's. A loader that saves its own state keeps a `PassLog` too.
- `check_agreement` does the work of `check_ranks`. The backend gives it the framework's all-gather.
- `share().drawn()` and `draws_of` carry seeds and fields through a framework that takes only arrays.
- `row_shape` and `pack` turn a batch of tokens into rows. `from_config` and a few datasets and plans are here too, for
  a backend that builds a whole job from a config file.
- `generators` and `op_seeds` seed the framework's own transforms.
- `warn`, `shown`, `integer`, `require` and the other small helpers give messages in xsampler's form.
"""

from .config.build import from_config
from .data import generators
from .data.collated import with_seeded_collate
from .data.concatenated import Concatenated
from .data.pack import MASKS, NO_LABEL, pack
from .data.repeatability import as_one_batch
from .data.seeded import needs_draws, seeds_global_generators
from .data.sliced import Sliced
from .data.token_file import TokenFile, names_token_files
from .frozen import op_seeds
from .inputs.arguments import flag, integer, shown, unwrapped
from .inputs.draw import draws_of
from .inputs.limits import MAX_SAMPLES
from .plans.base import Plan
from .plans.rows import fills_rows, row_shape
from .plans.sequential import Sequential
from .stream.agreement import check_agreement, difference, disagreement, summary_of
from .stream.checkpoint import State
from .stream.feed import Feed, Requests
from .stream.fit import check_even_start, check_in_order, check_nothing_dropped, check_readers
from .stream.layout import Position
from .stream.passes import Pass
from .stream.share import Share
from .stream.step import Step
from .stream.stream import BaseStream
from .stream.world import HOROVOD, MPIRUN, MSRUN, RANK_TABLE, TORCHRUN, World, given_world, launched_world
from .system.extras import require
from .system.stack import callers, calling_objects, warn
from .system.storage import FilePath, replacing

__all__ = [
    "HOROVOD",
    "MASKS",
    "MAX_SAMPLES",
    "MPIRUN",
    "MSRUN",
    "NO_LABEL",
    "RANK_TABLE",
    "TORCHRUN",
    "BaseStream",
    "Concatenated",
    "Feed",
    "FilePath",
    "Pass",
    "Plan",
    "Position",
    "Requests",
    "Sequential",
    "Share",
    "Sliced",
    "State",
    "Step",
    "TokenFile",
    "World",
    "as_one_batch",
    "callers",
    "calling_objects",
    "check_agreement",
    "check_even_start",
    "check_in_order",
    "check_nothing_dropped",
    "check_readers",
    "difference",
    "disagreement",
    "draws_of",
    "fills_rows",
    "flag",
    "from_config",
    "generators",
    "given_world",
    "integer",
    "launched_world",
    "names_token_files",
    "needs_draws",
    "op_seeds",
    "pack",
    "replacing",
    "require",
    "row_shape",
    "seeds_global_generators",
    "shown",
    "summary_of",
    "unwrapped",
    "warn",
    "with_seeded_collate",
]
