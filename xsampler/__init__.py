"""One sampling rule, the same batches in PyTorch and MindSpore, on any number of cards, from any step.

This package needs NumPy alone. The frameworks are imported by `xsampler_torch` and `xsampler_mindspore`.
The names below and `xsampler.testing` are public; the modules they come from are not.
"""

from .checks.audit import AuditReport, audit
from .checks.comparison import Comparison, Difference
from .checks.parity import check_parity
from .checks.trace import Trace
from .config.build import from_config
from .data.concatenated import Concatenated
from .data.image_folder import ImageFolder
from .data.pack import pack
from .data.seeded import Augmented, Seeded
from .data.sliced import Sliced
from .data.token_file import TokenFile
from .frozen.permutation import Permutation
from .inputs.class_index import ClassIndex
from .inputs.draw import Draw
from .plans.balanced import Balanced
from .plans.base import Plan
from .plans.batches import Batches
from .plans.block_shuffled import BlockShuffled
from .plans.bucketed import Bucketed
from .plans.chunked import Chunked
from .plans.contract import Epoch, Traits
from .plans.distinct import Distinct
from .plans.from_sampler import FromSampler
from .plans.grouped import Grouped
from .plans.interleaved import Interleaved
from .plans.interval import Interval
from .plans.length_sorted import LengthSorted
from .plans.mixture import Mixture
from .plans.multi_scale import MultiScale
from .plans.ordered import OrderedPlan
from .plans.packed import Packed
from .plans.per_class import PerClass
from .plans.promises import Objection, Promise
from .plans.regrouped import Regrouped
from .plans.regrouping import RegroupingPlan
from .plans.remapped import Remapped
from .plans.repeat_factor import RepeatFactor
from .plans.repeated_augment import RepeatedAugment
from .plans.sequential import Sequential
from .plans.shuffled import Shuffled
from .plans.single_class import SingleClass
from .plans.tiled import Tiled
from .plans.torch_shuffled import TorchShuffled
from .plans.weighted import Weighted
from .plans.wrapping import WrappingPlan
from .plans.zipped import Zipped
from .reader.label_file import read_label_sets, read_labels
from .stream.gather import in_dataset_order
from .stream.mimo import Mimo
from .stream.pieces import Part
from .stream.standalone import Stream
from .stream.step import Step
from .system.stack import SamplerWarning
from .version import __version__

__all__ = [
    "AuditReport",
    "Augmented",
    "Balanced",
    "Batches",
    "BlockShuffled",
    "Bucketed",
    "Chunked",
    "ClassIndex",
    "Comparison",
    "Concatenated",
    "Difference",
    "Distinct",
    "Draw",
    "Epoch",
    "FromSampler",
    "Grouped",
    "ImageFolder",
    "Interleaved",
    "Interval",
    "LengthSorted",
    "Mimo",
    "Mixture",
    "MultiScale",
    "Objection",
    "OrderedPlan",
    "Packed",
    "Part",
    "PerClass",
    "Permutation",
    "Plan",
    "Promise",
    "Regrouped",
    "RegroupingPlan",
    "Remapped",
    "RepeatFactor",
    "RepeatedAugment",
    "SamplerWarning",
    "Seeded",
    "Sequential",
    "Shuffled",
    "SingleClass",
    "Sliced",
    "Step",
    "Stream",
    "Tiled",
    "TokenFile",
    "TorchShuffled",
    "Trace",
    "Traits",
    "Weighted",
    "WrappingPlan",
    "Zipped",
    "__version__",
    "audit",
    "check_parity",
    "from_config",
    "in_dataset_order",
    "pack",
    "read_label_sets",
    "read_labels",
]
