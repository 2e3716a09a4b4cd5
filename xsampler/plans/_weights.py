"""The arguments `weights` and `num_samples` of the plans that have a budget."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arguments import MAX_LISTED_SAMPLES, amounts, integer


def weight_arguments(weights: Any, num_samples: int | None, size: int, default: int) -> dict[str, Any]:
    """The checked `weights` and the number of `draws`, for `size` samples. It is empty if there are no weights."""
    if weights is None:
        if num_samples is not None:
            raise ValueError("num_samples counts weighted draws. Pass weights too, even if they are all 1.")
        return {}
    weights = amounts("weights", weights).astype(np.float64) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    if len(weights) != size:
        raise ValueError(f"weights has {len(weights)} entries, but lengths has {size}. Pass one for each sample.")
    if not weights.any():
        raise ValueError("weights are all 0. Give at least one sample a positive weight.")
    draws = default if num_samples is None else integer("num_samples", num_samples, 1, MAX_LISTED_SAMPLES)
    return {"weights": weights, "draws": draws}
