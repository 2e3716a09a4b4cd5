"""For authors of backends: what a backend may use, beside the public names of `xsampler`.

A backend subclasses `BaseStream`, and writes `find_world`. It then gives `share().lists()` the shape that its framework
wants. Everything else here is optional:

- `Feed` connects the stream to the framework's loaders. A reader calls its `begin_pass`, and counts what it delivers in
  the `Pass`. `Requests` does that for a loader like torch's.
- `agreement` does the work of `check_ranks`. The backend only carries the summaries between processes.
- `share().drawn()` and `draws_of` carry seeds and fields through a framework that takes only arrays. `generators` and
  `op_seeds` seed the framework's own transforms.
- `row_shape` and its neighbours serve a backend that turns batches of tokens into rows. `Builder` reads a config.
- `shown`, `integer` and the other small helpers give messages in xsampler's form.
"""

from .algorithms import op_seeds
from .arguments import MAX_SAMPLES, flag, integer, shown, unwrapped
from .config import Builder
from .datasets import generators
from .datasets.collated import with_seeded_collate
from .datasets.pack import MASKS, NO_LABEL
from .datasets.repeatability import as_one_batch
from .datasets.seeded import needs_draws, seeds_global_generators
from .datasets.token_file import names_token_files
from .datasets.values import snapshot
from .draw import draws_of
from .environment import callers, calling_objects, require, warn
from .files import FilePath, replacing
from .plans._foreign import length_of
from .plans.base import full_size
from .plans.contract import PastTheEnd
from .plans.forecast import most_pieces, passes
from .plans.rows import fills_rows, row_shape
from .stream import agreement
from .stream import ranks as launchers
from .stream.bookmark import Pass
from .stream.checkpoint import State
from .stream.counting import Position
from .stream.feed import Feed, Requests
from .stream.ranks import MPIRUN, World, given_world, launched_world
from .stream.share import Share
from .stream.stream import BaseStream

__all__ = [
    "MASKS",
    "MAX_SAMPLES",
    "MPIRUN",
    "NO_LABEL",
    "BaseStream",
    "Builder",
    "Feed",
    "FilePath",
    "Pass",
    "PastTheEnd",
    "Position",
    "Requests",
    "Share",
    "State",
    "World",
    "agreement",
    "as_one_batch",
    "callers",
    "calling_objects",
    "draws_of",
    "fills_rows",
    "flag",
    "full_size",
    "generators",
    "given_world",
    "integer",
    "launched_world",
    "launchers",
    "length_of",
    "most_pieces",
    "names_token_files",
    "needs_draws",
    "op_seeds",
    "passes",
    "replacing",
    "require",
    "row_shape",
    "seeds_global_generators",
    "shown",
    "snapshot",
    "unwrapped",
    "warn",
    "with_seeded_collate",
]
