from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from xsampler import Plan, pack
from xsampler.backend import NO_LABEL, integer, row_shape, shown

_MASK = "With eager or SDPA attention, pass PackedCollator(plan, mask_dtype=model.dtype)."


class PackedCollator:
    """Collates the batches of `Packed` or `Chunked`, so that `model(**batch)` has the loss of the samples one by one.

    A sample is a sequence of tokens, or a dict with `input_ids` and perhaps `labels`. The batch has one shape, and a
    row's padding is one sequence with no labels. The model finds the samples' edges from `position_ids`. Flash
    attention finds them from `cu_seq_lens_q`. The batch also holds `use_cache=False`, because a cache hides the edges.

    Args:
        plan: It gives the rows' number and length. It may also be a plan made of such plans.
        pad_token_id: The token that fills the rest of each row. It has no effect on the loss.
        mask_dtype: The model's `dtype`, to give a 4-D `attention_mask` instead. That is for a model which does not find
            the edges itself. It needs eager or SDPA attention.

    Attributes:
        needs_check: Whether `check` must pass before the first batch. That is so in transformers 4, with no mask.
    """

    def __init__(self, plan: Plan, *, pad_token_id: int = 0, mask_dtype: torch.dtype | None = None) -> None:
        self._rows, self._max_tokens = row_shape(plan)
        self._pad, self._mask_dtype = integer("pad_token_id", pad_token_id, 0, 2**62), mask_dtype
        if mask_dtype is not None and not getattr(mask_dtype, "is_floating_point", False):
            raise TypeError(f"mask_dtype must be a floating-point dtype, got {shown(mask_dtype)}. Pass model.dtype.")
        version = getattr(sys.modules.get("transformers"), "__version__", "")
        self.needs_check = version.startswith("4.") and mask_dtype is None

    def __call__(self, samples: Sequence[Any]) -> dict[str, Any]:
        if self.needs_check:
            raise ValueError(
                "In transformers 4, many models let packed samples attend to each other. Call collator.check(model) "
                f"before you load a batch. {_MASK}"
            )
        return self._collated(samples, self._rows, self._max_tokens)

    def one_in_each_row(self, samples: Sequence[Any]) -> dict[str, Any]:
        """Collate samples that no plan has packed, with a padded row for each. `PlanMixin` evaluates with this."""
        rows = [pack([sample], _length_of(sample), labels=True) for sample in samples]
        columns = [
            ("input_ids", "tokens", self._pad),
            ("labels", "labels", NO_LABEL),
            ("attention_mask", "segments", 0),
        ]
        return {
            name: pad_sequence([torch.from_numpy(row[part][0]).long() for row in rows], True, padding)
            for name, part, padding in columns
        }

    def check(self, model: Any, device: Any = None) -> None:
        """Raise a ValueError if a sample can attend to another in this model. `PlanMixin` calls it for you.

        It runs the model on three tiny batches, on `device` or else on that of its parameters.
        """
        modes, rows = {module: module.training for module in model.modules()}, min(2, self._rows)
        device = device or next(model.parameters()).device

        def second_logits(first: int, second: int) -> Any:
            batch = self._collated([[first] * 8, [second] + [3] * 7] * rows, rows, 16)
            batch = {name: value.to(device) if torch.is_tensor(value) else value for name, value in batch.items()}
            del batch["labels"]
            return model(**batch)["logits"][:, 9:].float()

        try:
            model.eval()
            with torch.no_grad():
                plain, other_neighbour, other_start = second_logits(2, 4), second_logits(5, 4), second_logits(2, 5)
        finally:
            for module, mode in modes.items():
                module.training = mode
        if (other_neighbour - plain).abs().max() > 0.01 * (other_start - plain).abs().max():
            raise ValueError(
                "This model lets the samples of a packed row attend to each other, so its loss would be wrong. "
                + (f"{_MASK} If that fails too, use" if self._mask_dtype is None else "Use")
                + " Bucketed with a collator that pads."
            )
        self.needs_check = False

    def _collated(self, samples: Sequence[Any], rows: int, width: int) -> dict[str, Any]:
        packed = pack(samples, width, rows=rows, pad_value=self._pad, labels=True)
        segments = packed["segments"]
        positions = packed["positions"] + (np.cumsum(segments == 0, axis=1) - 1) * (segments == 0)
        arrays = {"input_ids": packed["tokens"].astype(np.int64), "labels": packed["labels"], "position_ids": positions}
        batch: dict[str, Any] = {**{name: torch.from_numpy(one) for name, one in arrays.items()}, "use_cache": False}
        if self._mask_dtype is not None:
            hidden = torch.from_numpy(~np.tril(segments[:, :, None] == segments[:, None, :]))[:, None]
            mask = torch.zeros(hidden.shape, dtype=self._mask_dtype)
            return {**batch, "attention_mask": mask.masked_fill_(hidden, torch.finfo(self._mask_dtype).min)}
        # Flash attention reads the edges from the positions only if the batch is one row.
        edges = torch.from_numpy(np.append(np.flatnonzero(positions == 0), positions.size).astype(np.int32))
        longest = int(edges.diff().max())
        return {
            **batch,
            "cu_seq_lens_q": edges,
            "cu_seq_lens_k": edges,
            "max_length_q": longest,
            "max_length_k": longest,
        }


def _length_of(sample: Any) -> int:
    return max(1, len(sample.get("input_ids", sample.get("tokens", ())) if isinstance(sample, Mapping) else sample))
