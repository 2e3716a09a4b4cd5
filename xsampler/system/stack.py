"""Seeing who calls us: the only way to catch some of the frameworks' silent mistakes."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Iterator


def callers(package: str, *functions: str) -> Iterator[FrameType]:
    """This thread's frames, innermost first, that run one of these functions of a package, or any if none is named."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        named = not functions or frame.f_code.co_name in functions
        if named and f"{frame.f_globals.get('__name__')}.".startswith(f"{package}."):
            yield frame
        frame = frame.f_back
