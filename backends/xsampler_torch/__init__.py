"""xsampler's plans in PyTorch. It is a package of its own, so that `import xsampler` never loads torch."""

from xsampler.backend import require as _require

_require("torch", "torch")

from .collation import seed_collate  # noqa: E402
from .data_loader import DataLoader  # noqa: E402
from .samplers import BatchSampler, Sampler  # noqa: E402

__all__ = ["BatchSampler", "DataLoader", "Sampler", "seed_collate"]
