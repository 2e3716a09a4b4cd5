from __future__ import annotations

import bisect
import itertools
import operator
from typing import Any, Sequence

from ..arguments import shown
from ..draw import Draw
from ..labels.arrays import WithLabelsInParts
from .repeatability import as_one_batch
from .seeded import seeds_global_generators
from .wrapper import Wrapper, samples_of, set_inside

_OF_THE_WHOLE = ("targets", "labels", "classes", "class_to_idx")


class Concatenated(Wrapper, WithLabelsInParts):
    """Datasets laid end to end, for `Interleaved`, `Zipped` and `Mixture`, in either framework.

    Unlike torch's `ConcatDataset`, it passes on a draw's seed and fields. So each dataset can have its own
    augmentation.

    An attribute that is set on it is set on each dataset too, unless it is a list, a dict or an array. Those
    describe the whole, as `targets` and `classes` do. If the datasets have that attribute too, it is an error, unless
    the value is about labels or has one item for each sample.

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

    def _pass_on(self, name: str, value: Any) -> bool:
        if not isinstance(value, (list, dict, set)) and not getattr(value, "ndim", 0):
            for dataset in self.datasets:
                set_inside(dataset, name, value)
        elif name not in _OF_THE_WHOLE and len(value) != len(self) and any(hasattr(one, name) for one in self.datasets):
            raise ValueError(
                f"{name} could describe each dataset, or all of them together. For each, set it on the members of "
                f"concatenated.datasets. For the whole, write vars(concatenated)[{name!r}] = ...."
            )
        return True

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
        return as_one_batch(lambda: self.datasets[number][inside])

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """A batch of samples. It uses each dataset's own `__getitems__`, if there is one."""
        groups = itertools.groupby(map(self.locate, indices), key=operator.itemgetter(0))
        parts = [(self.datasets[number], [inside for _, inside in group]) for number, group in groups]
        return as_one_batch(lambda: [sample for dataset, own in parts for sample in samples_of(dataset, own)])
