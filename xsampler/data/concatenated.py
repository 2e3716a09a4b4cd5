from __future__ import annotations

import bisect
import itertools
import operator
from typing import Any, Sequence, Sized

from ..inputs.arguments import shown
from ..inputs.draw import Draw
from ..inputs.labels import WithLabelsInParts
from .seeded import seeds_global_generators
from .wrapper import pass_on

_OWN = ("datasets", "cumulative_sizes", "seeds_global_generators")


class Concatenated(WithLabelsInParts):
    """Datasets laid end to end, for `Interleaved`, `Zipped` and `Mixture`, in either framework.

    Unlike torch's `ConcatDataset`, it passes on a draw's seed and fields. So each dataset can have its own
    augmentation.
    An attribute that is set on it is set on each dataset too, unless it has an entry for each sample, as `targets` has.

    Args:
        datasets: A list of datasets, in the same order as the plan's children or sources.

    >>> both = Concatenated(["abc", "XY"])
    >>> len(both), both[3], both.locate(3)
    (5, 'X', (1, 0))
    """

    def __init__(self, datasets: Sequence[Any]) -> None:
        if not isinstance(datasets, (list, tuple)) or not datasets:
            raise TypeError(f"datasets must be a list of one or more datasets, got {shown(datasets)}.")
        for number, dataset in enumerate(datasets):
            if not hasattr(dataset, "__getitem__") or not hasattr(dataset, "__len__"):
                raise TypeError(f"datasets[{number}] is {shown(dataset)}. Pass one with __getitem__ and __len__.")
        self.datasets = list(datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, datasets)))
        self.seeds_global_generators = any(map(seeds_global_generators, datasets))

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name.startswith("_") or name in _OWN or "cumulative_sizes" not in vars(self):
            return
        listed = isinstance(value, Sized) and not callable(value) and getattr(value, "ndim", None) != 0
        if not listed or len(value) != len(self):
            for dataset in self.datasets:
                pass_on(dataset, name, value)

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def locate(self, index: int) -> tuple[int, int]:
        """The number of the dataset that holds a sample, and the sample's index there."""
        place = operator.index(index) + len(self) * (index < 0)
        if not 0 <= place < len(self):
            raise IndexError(f"Index {index} is outside the {len(self)} samples of the datasets.")
        number = bisect.bisect(self.cumulative_sizes, place)
        inside = int(place - (self.cumulative_sizes[number - 1] if number else 0))
        return number, index.with_index(inside) if isinstance(index, Draw) else inside

    def __getitem__(self, index: int) -> Any:
        number, inside = self.locate(index)
        return self.datasets[number][inside]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """A batch of samples. It uses each dataset's own `__getitems__`, if there is one."""
        samples: list[Any] = []
        for number, located in itertools.groupby(map(self.locate, indices), key=operator.itemgetter(0)):
            dataset, own = self.datasets[number], [inside for _, inside in located]
            many = getattr(dataset, "__getitems__", None)
            samples += many(own) if many else [dataset[inside] for inside in own]
        return samples
