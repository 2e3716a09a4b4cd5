"""Finding the framework's loader inside whatever was wrapped round it: a progress bar, a generator, a prefetcher."""

from __future__ import annotations

import gc
import types
from typing import Any, Callable

_DEPTH, _MOST_PARTS = 6, 200
_OPAQUE = (type, types.ModuleType, types.FunctionType, types.CodeType, str, bytes, int, float, type(None))


def without_progress_bar(loader: Any) -> Any:
    """tqdm passes each batch straight on, so its loader can be checked as if it stood alone."""
    while any(kind.__module__.startswith("tqdm.") for kind in type(loader).__mro__):
        loader = getattr(loader, "iterable", None)
    return loader


def loaders_within(wrapper: Any, is_loader: Callable[[Any], bool]) -> list[Any]:
    """The loaders that an object refers to, nearest first. Large containers hold data, and are not looked into."""
    found: list[Any] = []
    seen, level = {id(wrapper)}, [wrapper]
    for _ in range(_DEPTH):
        found += filter(is_loader, level)
        parts = {id(part): part for thing in level if not is_loader(thing) for part in _parts_of(thing)}
        level = [part for key, part in parts.items() if key not in seen][: _MOST_PARTS * _DEPTH]
        seen.update(parts)
    return found


def _parts_of(thing: Any) -> list[Any]:
    kind = type(thing)  # `isinstance` would ask the object for its `__class__`, which makes a lazy proxy load.
    if issubclass(kind, types.FrameType):
        return list(thing.f_locals.values())
    if issubclass(kind, (list, tuple, dict, set)) and len(thing) > _MOST_PARTS:
        return []
    return [part for part in gc.get_referents(thing) if not issubclass(type(part), _OPAQUE)]
