"""Seeing who calls us: the only way to catch some of the frameworks' silent mistakes."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Iterator


def callers(package: str, *functions: str) -> Iterator[FrameType]:
    """The frames on this thread's stack, innermost first, in which one of these functions of a package is running."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_name in functions and f"{frame.f_globals.get('__name__')}.".startswith(f"{package}."):
            yield frame
        frame = frame.f_back
