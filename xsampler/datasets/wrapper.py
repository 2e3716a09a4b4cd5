"""What all wrappers around datasets do alike."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Sequence

from ..arguments import shown
from ..labels.arrays import WithLabelsInside, torch_parts


class Wrapper:
    """Passes an attribute that is set later on to the datasets inside, as timm's loader needs for `transform`.

    What a class sets in its `__init__` stays its own.
    """

    _own: frozenset[str] | None = None  # None until the outermost `__init__` has returned

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        init = cls.__init__

        @functools.wraps(init)
        def noting(self: Wrapper, *arguments: Any, **named: Any) -> None:
            init(self, *arguments, **named)
            if type(self).__init__ is noting:
                self._own = frozenset(vars(self))

        cls.__init__ = noting  # type: ignore[method-assign,assignment]

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_own(name) or self._pass_on(name, value):
            super().__setattr__(name, value)

    def _is_own(self, name: str) -> bool:
        return self._own is None or name in self._own or name.startswith("_") or hasattr(type(self), name)

    def _pass_on(self, name: str, value: Any) -> bool:
        """Set the attribute inside, and say whether the wrapper needs it too."""
        raise NotImplementedError


class AroundOne(Wrapper, WithLabelsInside):
    """A wrapper whose `len`, labels and other public attributes are its dataset's, to read and to set."""

    def __init__(self, dataset: Any) -> None:
        if not hasattr(dataset, "__getitem__"):
            raise TypeError(f"dataset must be indexable, got {shown(dataset)}. Pass a dataset with __getitem__.")
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dataset":
            raise AttributeError(name)
        return getattr(self.dataset, name)

    def _pass_on(self, name: str, value: Any) -> bool:
        return not set_inside(self.dataset, name, value)

    def __delattr__(self, name: str) -> None:
        if name in vars(self):
            super().__delattr__(name)
        else:
            delattr(self.dataset, name)


def set_inside(dataset: Any, name: str, value: Any) -> bool:
    """Set an attribute of a wrapped dataset, and say whether it could be set. A list or an array takes none."""
    if callable(value) and not hasattr(dataset, name) and _differs_inside(dataset, name, value):
        raise ValueError(
            f"{type(dataset).__name__} does not pass {name} on to the dataset inside it, so the new value would have "
            "no effect. Set it on that dataset yourself. If a library sets it, use the plan Remapped in place of "
            "Subset, and Concatenated in place of ConcatDataset."
        )
    try:
        setattr(dataset, name, value)
    except AttributeError:
        if hasattr(dataset, name):  # It is read-only, so the dataset would go on with the old value.
            raise
        return False
    return True


def _differs_inside(dataset: Any, name: str, value: Any) -> bool:
    """Whether a dataset inside torch's `Subset` or `ConcatDataset` has another value for this attribute."""
    parts = torch_parts(dataset)
    return any(getattr(part, name, value) is not value or _differs_inside(part, name, value) for part in parts)


def can_be_called(function: Any, count: int) -> bool:
    """Whether it takes this many arguments. A torch module takes any number, and gives them to `forward`."""
    try:
        inspect.signature(getattr(function, "forward", function)).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


def samples_of(dataset: Any, indices: Sequence[int]) -> Any:
    """It uses the dataset's own `__getitems__`, if there is one."""
    many = getattr(dataset, "__getitems__", None)
    return many(indices) if many else [dataset[index] for index in indices]
