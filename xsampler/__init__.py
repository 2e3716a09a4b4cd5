"""One sampling rule, the same batches in PyTorch and MindSpore, on any number of cards, from any step.

This package needs no framework. They are imported by `xsampler_torch` and `xsampler_mindspore`.
The names in `__init__.pyi` and `xsampler.testing` are public; the modules they come from are not.

A name is imported when it is first used, because every spawned worker imports this file and needs little of the rest.
"""

import importlib
import pkgutil

from .version import __version__ as __version__

_LINES = map(str.split, pkgutil.get_data(__name__, "__init__.pyi").decode().splitlines())
_MODULES = {words[3]: words[1] for words in _LINES if words[:1] == ["from"]}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(importlib.import_module(_MODULES[name], __name__), name)
    globals()[name] = value
    return value


def __dir__() -> "list[str]":
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
