"""Which of MindSpore's ops are random, and a new seed for each direct call of one.

A C++ op reads the dataset seed each time that it is built, and a direct call builds it. So once `ms.set_seed` has been
called, direct calls always give the same crop.
"""

from __future__ import annotations

from typing import Any, Callable

from xsampler.backend import op_seeds

from . import internals
from .dataset_seed import process, this_thread

# A test fails if the installed MindSpore has an op that is neither here, nor in its list of ops that draw nothing.
RANDOM_OPS = frozenset(
    """
    AutoAugment BoundingBoxAugment CutMixBatch CutOut Cutout MixUp MixUpBatch RandAugment RandomAdjustSharpness
    RandomAffine RandomAutoContrast RandomColor RandomColorAdjust RandomCrop RandomCropDecodeResize RandomCropWithBBox
    RandomEqualize RandomErasing RandomGrayscale RandomHorizontalFlip RandomHorizontalFlipWithBBox RandomInvert
    RandomLighting RandomPerspective RandomPosterize RandomResize RandomResizeWithBBox RandomResizedCrop
    RandomResizedCropWithBBox RandomRotation RandomSelectSubpolicy RandomSharpness RandomSolarize RandomVerticalFlip
    RandomVerticalFlipWithBBox SoftDvppDecodeRandomCropResizeJpeg TrivialAugmentWide UniformAugment

    RandomApply RandomChoice RandomOrder

    Dither FrequencyMasking GriffinLim InverseMelScale MaskAlongAxisIID TimeMasking
    """.split()  # noqa: SIM905
)


def is_op(function: object) -> bool:
    return isinstance(function, internals.OP_TYPES)


def is_random(op: object) -> bool:
    inner = getattr(op, "transforms", None)
    kinds = (kind.__name__ for kind in type(op).__mro__ if kind.__module__.startswith("mindspore."))
    return not RANDOM_OPS.isdisjoint(kinds) or (isinstance(inner, list) and any(map(is_random, inner)))


def call_op(original: Callable[..., Any], op: Any, *inputs: Any) -> Any:
    """Call a random op with the sample's next seed.

    Each call needs a new seed. With one seed, two random flips would always both happen, or both not happen.
    """
    if process.is_forked_loader and getattr(op, "device_target", "CPU") == "Ascend":
        raise ValueError(
            f"{type(op).__name__} runs on the card, and a forked worker cannot use the card. Call "
            'ds.config.set_multiprocessing_start_method("spawn") before you build the dataset.'
        )
    seed, before = this_thread.next_seed, this_thread.seed
    if seed is None or not is_random(op):
        return original(op, *inputs)
    with process.lock:  # Threads share the op, which may keep what was built.
        try:
            this_thread.seed, this_thread.next_seed = op_seeds.usable(seed), op_seeds.after(seed)
            internals.forget_built_op(op)
            return original(op, *inputs)
        finally:
            this_thread.seed = before
            internals.forget_built_op(op)
