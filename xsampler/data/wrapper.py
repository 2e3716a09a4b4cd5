"""Attributes that are set on a wrapper, as timm's loader sets `dataset.transform`, must reach the dataset inside."""

from __future__ import annotations

import inspect
from typing import Any

from ..system.stack import warn

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def pass_on(dataset: Any, name: str, value: Any) -> bool:
    """Set an attribute of a wrapped dataset, and say whether it could be set. A list or an array takes none."""
    try:
        setattr(dataset, name, value)
    except AttributeError:
        if hasattr(dataset, name):
            warn(f"{type(dataset).__name__}.{name} cannot be set, so only its wrapper has the new value.")
        return False
    return True


def takes_a_generator(transform: Any, dataset: Any) -> bool:
    """Whether a new `transform` is meant for an `Augmented`, as `transform(sample, rng)`, and not for its dataset."""
    try:
        kinds = [parameter.kind for parameter in inspect.signature(transform).parameters.values()]
    except (TypeError, ValueError):
        return False
    takes_any = inspect.Parameter.VAR_POSITIONAL in kinds and not hasattr(dataset, "transform")
    return takes_any or sum(kind in _POSITIONAL for kind in kinds) > 1
