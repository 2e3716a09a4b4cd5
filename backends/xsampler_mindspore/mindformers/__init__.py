"""For MindFormers. Importing this module registers the data loader `XSamplerDataLoader`."""

from mindformers.tools.register import MindFormerModuleType, MindFormerRegister

from .loader import XSamplerDataLoader

MindFormerRegister.register_cls(XSamplerDataLoader, MindFormerModuleType.DATASET_LOADER)

__all__ = ["XSamplerDataLoader"]
