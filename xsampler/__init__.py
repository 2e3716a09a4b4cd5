"""One sampling rule, the same batches in PyTorch and MindSpore, on any number of cards, from any step.

This package needs no framework. They are imported by `xsampler_torch` and `xsampler_mindspore`.
The names below and `xsampler.testing` are public; the modules they come from are not.

A name is imported when it is first used, because every spawned worker imports this file and needs little of the rest.
"""

import importlib
from typing import TYPE_CHECKING

from .version import __version__ as __version__

if TYPE_CHECKING:  # Type checkers, editors and the manual read this branch. A test keeps the two branches equal.
    from .algorithms.permutation import Permutation as Permutation
    from .config import from_config as from_config
    from .datasets.concatenated import Concatenated as Concatenated
    from .datasets.image_folder import ImageFolder as ImageFolder
    from .datasets.pack import pack as pack
    from .datasets.seeded import Augmented as Augmented
    from .datasets.seeded import Seeded as Seeded
    from .datasets.sliced import Sliced as Sliced
    from .datasets.token_file import TokenFile as TokenFile
    from .draw import Draw as Draw
    from .environment import SamplerWarning as SamplerWarning
    from .labels.class_index import ClassIndex as ClassIndex
    from .labels.files import read_label_sets as read_label_sets
    from .labels.files import read_labels as read_labels
    from .plans.aligned import Aligned as Aligned
    from .plans.balanced import Balanced as Balanced
    from .plans.base import Plan as Plan
    from .plans.batches import Batches as Batches
    from .plans.block_shuffled import BlockShuffled as BlockShuffled
    from .plans.bucketed import Bucketed as Bucketed
    from .plans.chunked import Chunked as Chunked
    from .plans.contract import Epoch as Epoch
    from .plans.contract import Traits as Traits
    from .plans.distinct import Distinct as Distinct
    from .plans.from_sampler import FromSampler as FromSampler
    from .plans.grouped import Grouped as Grouped
    from .plans.interleaved import Interleaved as Interleaved
    from .plans.interval import Interval as Interval
    from .plans.length_sorted import LengthSorted as LengthSorted
    from .plans.mixture import Mixture as Mixture
    from .plans.multi_scale import MultiScale as MultiScale
    from .plans.ordered import OrderedPlan as OrderedPlan
    from .plans.packed import Packed as Packed
    from .plans.per_class import PerClass as PerClass
    from .plans.promises import Objection as Objection
    from .plans.promises import Promise as Promise
    from .plans.regrouped import Regrouped as Regrouped
    from .plans.regrouping import RegroupingPlan as RegroupingPlan
    from .plans.remapped import Remapped as Remapped
    from .plans.repeat_factor import RepeatFactor as RepeatFactor
    from .plans.repeated_augment import RepeatedAugment as RepeatedAugment
    from .plans.sequential import Sequential as Sequential
    from .plans.shuffled import Shuffled as Shuffled
    from .plans.single_class import SingleClass as SingleClass
    from .plans.tiled import Tiled as Tiled
    from .plans.torch_shuffled import TorchShuffled as TorchShuffled
    from .plans.weighted import Weighted as Weighted
    from .plans.wrapping import WrappingPlan as WrappingPlan
    from .plans.zipped import Zipped as Zipped
    from .stream.gather import in_dataset_order as in_dataset_order
    from .stream.mimo import Mimo as Mimo
    from .stream.pieces import Part as Part
    from .stream.standalone import Stream as Stream
    from .stream.step import Step as Step
    from .verify.audit import AuditReport as AuditReport
    from .verify.audit import audit as audit
    from .verify.comparison import Comparison as Comparison
    from .verify.comparison import Difference as Difference
    from .verify.parity import check_parity as check_parity
    from .verify.replayed import Replayed as Replayed
    from .verify.trace import Trace as Trace
else:
    _MODULES = {
        "AuditReport": ".verify.audit",
        "audit": ".verify.audit",
        "Comparison": ".verify.comparison",
        "Difference": ".verify.comparison",
        "check_parity": ".verify.parity",
        "Trace": ".verify.trace",
        "from_config": ".config",
        "Concatenated": ".datasets.concatenated",
        "ImageFolder": ".datasets.image_folder",
        "pack": ".datasets.pack",
        "Augmented": ".datasets.seeded",
        "Seeded": ".datasets.seeded",
        "Sliced": ".datasets.sliced",
        "TokenFile": ".datasets.token_file",
        "Permutation": ".algorithms.permutation",
        "ClassIndex": ".labels.class_index",
        "Draw": ".draw",
        "Aligned": ".plans.aligned",
        "Balanced": ".plans.balanced",
        "Plan": ".plans.base",
        "Batches": ".plans.batches",
        "BlockShuffled": ".plans.block_shuffled",
        "Bucketed": ".plans.bucketed",
        "Chunked": ".plans.chunked",
        "Epoch": ".plans.contract",
        "Traits": ".plans.contract",
        "Distinct": ".plans.distinct",
        "FromSampler": ".plans.from_sampler",
        "Grouped": ".plans.grouped",
        "Interleaved": ".plans.interleaved",
        "Interval": ".plans.interval",
        "LengthSorted": ".plans.length_sorted",
        "Mixture": ".plans.mixture",
        "MultiScale": ".plans.multi_scale",
        "OrderedPlan": ".plans.ordered",
        "Packed": ".plans.packed",
        "PerClass": ".plans.per_class",
        "Objection": ".plans.promises",
        "Promise": ".plans.promises",
        "Regrouped": ".plans.regrouped",
        "RegroupingPlan": ".plans.regrouping",
        "Remapped": ".plans.remapped",
        "RepeatFactor": ".plans.repeat_factor",
        "RepeatedAugment": ".plans.repeated_augment",
        "Replayed": ".verify.replayed",
        "Sequential": ".plans.sequential",
        "Shuffled": ".plans.shuffled",
        "SingleClass": ".plans.single_class",
        "Tiled": ".plans.tiled",
        "TorchShuffled": ".plans.torch_shuffled",
        "Weighted": ".plans.weighted",
        "WrappingPlan": ".plans.wrapping",
        "Zipped": ".plans.zipped",
        "read_label_sets": ".labels.files",
        "read_labels": ".labels.files",
        "in_dataset_order": ".stream.gather",
        "Mimo": ".stream.mimo",
        "Part": ".stream.pieces",
        "Stream": ".stream.standalone",
        "Step": ".stream.step",
        "SamplerWarning": ".environment",
    }
    __all__ = sorted([*_MODULES, "__version__"])

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(_MODULES[name], __name__), name)
        globals()[name] = value
        return value

    def __dir__() -> "list[str]":
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
