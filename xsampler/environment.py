"""The program around us: its optional packages, who is calling, and where a warning should point."""

from __future__ import annotations

import importlib
import sys
import warnings
from types import FrameType
from typing import Any, Iterator


class SamplerWarning(UserWarning):
    """Every warning of xsampler is of this class."""


def callers(package: str, *functions: str) -> Iterator[FrameType]:
    """This thread's frames, innermost first, that run one of these functions of a package, or any if none is named."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        named = not functions or frame.f_code.co_name in functions
        if named and f"{frame.f_globals.get('__name__')}.".startswith(f"{package}."):
            yield frame
        frame = frame.f_back


def calling_objects(package: str, *functions: str) -> Iterator[Any]:
    """The `self` of each of those callers, or None for one that is no method."""
    return (frame.f_locals.get("self") for frame in callers(package, *functions))


def warn(message: str) -> None:
    """A warning that points at the first caller outside xsampler."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).startswith("xsampler"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, SamplerWarning, stacklevel=level)


def require(module: str, extra: str) -> Any:
    """Import a module, or raise an ImportError with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{module} is needed here and could not be imported ({error}). Install xsampler[{extra}]: "
            f'in xsampler\'s source folder, run pip install ".[{extra}]"',
            name=module,
        ) from error
