"""The forms of the `proportions` argument, turned into a number for each group."""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arguments import amounts, choice, shown

MAX_SCHEDULED_EPOCH = 10**5  # A plan calls its schedule for every earlier epoch, so the epoch has a limit.


class Groups(NamedTuple):
    """The classes or sources that proportions refer to."""

    noun: str
    sizes: np.ndarray
    labels: np.ndarray
    names: np.ndarray | None = None
    members: np.ndarray | None = None  # None if the groups lie end to end in the dataset


class Stages:
    """A schedule as a dict from an epoch to the proportions that begin there. The dict must have epoch 0."""

    def __init__(self, stages: Mapping[int, Any]) -> None:
        self._stages, self.first_epochs = dict(stages), sorted(stages)

    def __call__(self, epoch: int) -> Any:
        return self._stages[self.first_epochs[bisect.bisect(self.first_epochs, epoch) - 1]]


def amounts_of(proportions: Any, groups: Groups) -> np.ndarray:
    """A new array with a number for each group, in the ratios asked for."""
    if isinstance(proportions, str):
        rule = choice("proportions", proportions, ["uniform", "natural", "sqrt"])
        sizes = groups.sizes
        return np.ones_like(sizes) if rule == "uniform" else np.sqrt(sizes) if rule == "sqrt" else sizes.copy()
    if hasattr(proportions, "to_dict") and hasattr(proportions, "iloc"):  # value_counts() is not in class order
        proportions = proportions.to_dict()
    if isinstance(proportions, Mapping):
        proportions = _in_group_order(proportions, groups)
    weights = amounts("proportions", proportions)
    if len(weights) != len(groups.sizes):
        raise ValueError(
            f"proportions has {len(weights)} entries, but there are {len(groups.sizes)} {groups.noun}: "
            f"{shown(groups.labels[:7].tolist())}. Give one for each in that order, or a dict."
        )
    if not weights.any():
        raise ValueError(f"proportions are all 0. Give at least one of the {groups.noun} more than 0.")
    return weights.copy()


def _in_group_order(proportions: Mapping[Any, Any], groups: Groups) -> list[Any]:
    labels = groups.labels.tolist()
    names = labels if groups.names is None else groups.names.tolist()
    number_of = {key: number for keys in (names, labels) for number, key in enumerate(keys)}
    weights: dict[int, Any] = {}
    for key, weight in proportions.items():
        if key not in number_of:
            if weight == 0:  # This class is absent from this part of the data, which does no harm.
                continue
            raise ValueError(
                f"proportions names {shown(key)}, which has no samples. Use these {groups.noun}: {shown(names)}."
            )
        if number_of[key] in weights:
            raise ValueError(f"proportions gives {shown(key)} twice, by label and by name. Keep one.")
        weights[number_of[key]] = weight
    missing = [name for number, name in enumerate(names) if number not in weights]
    if missing:
        raise ValueError(
            f"proportions leaves out the {groups.noun} {shown(missing)}. Write 0 for each one that you do not want."
        )
    return [weights[number] for number in range(len(labels))]
