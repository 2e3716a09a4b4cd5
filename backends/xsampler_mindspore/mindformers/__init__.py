"""For MindFormers. Importing this module registers the data loader `XSamplerDataLoader`."""

import mindformers
from mindformers.tools.register import MindFormerModuleType, MindFormerRegister

from . import trainer
from .loader import XSamplerDataLoader

if tuple(map(int, mindformers.__version__.split(".")[:2])) < (1, 8):
    raise ImportError(
        f"MindFormers {mindformers.__version__} does not tell a loader the batch size, so a resume would go on at the "
        "wrong row. Install MindFormers 1.8.0 or later."
    )

MindFormerRegister.register_cls(XSamplerDataLoader, MindFormerModuleType.DATASET_LOADER)
trainer.install()

__all__ = ["XSamplerDataLoader"]
