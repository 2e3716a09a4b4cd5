"""What the trainers of sentence-transformers need beyond the plain Trainer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from xsampler import Concatenated


def data_of(dataset: Any, collate: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    """The dataset and the collator. Every column is an input here, so none is removed."""
    if isinstance(dataset, Mapping):
        return Concatenated(list(dataset.values())), _OneDataset(collate)
    return dataset, collate


class _OneDataset:
    """The collator takes the columns, the loss and the prompts of a batch's first row for all its rows."""

    def __init__(self, collate: Callable[..., Any]) -> None:
        self._collate = collate

    def __call__(self, rows: list[Mapping[str, Any]]) -> Any:
        if len({(row.get("dataset_name"), *row) for row in rows}) > 1:
            raise ValueError(
                "A batch holds rows of several datasets, which differ in their columns, loss or prompts. Give each "
                "dataset a plan of its own, and pass plan=Interleaved(plans), in the order of the datasets."
            )
        return self._collate(rows)
