"""Optional dependencies, imported only by the code that needs them."""

from __future__ import annotations

import importlib
from typing import Any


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
