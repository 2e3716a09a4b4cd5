"""xsampler's plans in MindSpore. It is a package of its own, so that `import xsampler` never loads MindSpore."""

from xsampler.system.extras import require as _require

_require("mindspore", "mindspore")

from . import random_ops as _random_ops  # noqa: E402
from .batched import batched_dataset  # noqa: E402
from .callback import SamplerCallback  # noqa: E402
from .samplers import BatchSampler, Sampler  # noqa: E402

_random_ops.install()

__all__ = ["BatchSampler", "Sampler", "SamplerCallback", "batched_dataset"]
