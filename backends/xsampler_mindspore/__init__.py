"""xsampler's plans in MindSpore. It is a package of its own, so that `import xsampler` never loads MindSpore."""

from xsampler.backend import require as _require

_require("mindspore", "mindspore")

from . import hooks as _hooks  # noqa: E402
from .batched import batched_dataset  # noqa: E402
from .callback import SamplerCallback  # noqa: E402
from .evaluation import exact_metric  # noqa: E402
from .resampled import resampled  # noqa: E402
from .samplers import BatchSampler, Sampler  # noqa: E402
from .sink_trace import SinkTrace  # noqa: E402

_hooks.install()

__all__ = ["BatchSampler", "Sampler", "SamplerCallback", "SinkTrace", "batched_dataset", "exact_metric", "resampled"]
