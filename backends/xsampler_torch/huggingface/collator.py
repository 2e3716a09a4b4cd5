from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from xsampler import Plan, pack
from xsampler.backend import NO_LABEL, integer, row_shape, shown, unwrapped

from .packing_check import inner_model, packing_fault

# Each input's axes in a batch. A model with other inputs for its images, such as a grid or token types, uses those to
# change the positions or the mask. So `pack` refuses them.
_IMAGE_INPUTS = {"pixel_values": 4, "image_sizes": 2}
_PAD_INSTEAD = "Bucketed with a collator that pads"


class PackedCollator:
    """Collates the batches of `Packed` or `Chunked`, so that `model(**batch)` has the loss of the samples one by one.

    A sample is a sequence of tokens, or a dict with `input_ids` and perhaps `labels`. For a model that puts images in
    the place of image tokens, as LLaVA does, it may have `pixel_values` and `image_sizes`. Any other array is an error.

    The batch has one shape, and a row's padding is one sequence with no labels. The model finds the samples' edges from
    `position_ids`, `cu_seq_lens_q` or `seq_idx`. The batch also holds `use_cache=False`, because a cache hides them.
    A router's loss would count the padding. So if the model's config has `output_router_logits=True`, or TRL turns that
    loss on, the batch is one long row with no padding.

    Not every model can take packed samples. So the collator gives no batch until it has met the model, through `model`,
    `check` or `PlanMixin`.

    Args:
        plan: It gives the rows' number and length. It may also be a plan made of such plans.
        model: It is checked at once, so it must be on its card. It is not kept. `PlanMixin` does not need this.
        pad_token_id: The token that fills the rest of each row. It has no label, but a router's auxiliary loss, as in
            Mixtral, counts it.
        mask_dtype: The model's `dtype`, to give a 4-D `attention_mask` instead. That is for a model which does not find
            the edges itself. It needs eager or SDPA attention.
    """

    def __init__(
        self, plan: Plan, *, model: Any = None, pad_token_id: int = 0, mask_dtype: torch.dtype | None = None
    ) -> None:
        self._rows, self._max_tokens = row_shape(plan)
        self._pad, self._mask_dtype = integer("pad_token_id", pad_token_id, 0, 2**62), mask_dtype
        if mask_dtype is not None and not getattr(mask_dtype, "is_floating_point", False):
            raise TypeError(f"mask_dtype must be a floating-point dtype, got {shown(mask_dtype)}. Pass model.dtype.")
        self._has_met = self._gives_seq_idx = self._packs_images = self._has_router_loss = False
        if model is not None:
            self.check(model)

    def __call__(self, samples: Sequence[Any]) -> dict[str, Any]:
        if not self._has_met:
            raise ValueError(
                "Some models let packed samples attend to each other, and this collator has not checked yours. Pass "
                "PackedCollator(plan, model=model), or call collator.check(model) before the loader starts."
            )
        samples, images = _without_images(samples) if self._packs_images else (samples, {})
        return {**self._collated(samples, self._rows, self._max_tokens, self._has_router_loss), **images}

    def one_in_each_row(self, samples: Sequence[Any]) -> dict[str, Any]:
        """Collate samples that no plan has packed, with a padded row for each. `PlanMixin` evaluates with this."""
        samples, batch = _without_images(samples)
        rows = [pack([sample], _length_of(sample), labels=True) for sample in samples]
        columns = [
            ("input_ids", "tokens", self._pad),
            ("labels", "labels", NO_LABEL),
            ("attention_mask", "segments", 0),
        ]
        for name, part, padding in columns:
            batch[name] = pad_sequence([torch.from_numpy(row[part][0]).long() for row in rows], True, padding)
        return batch

    def check(self, model: Any, device: Any = None) -> None:
        """Raise a ValueError unless packed samples get the logits that they get alone. `PlanMixin` calls it for you.

        It runs the model eight times with no gradients, on `device` or else on that of its parameters. Four of the
        batches are as long as a row. Under FSDP or ZeRO-3, every rank must call it.
        """
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"model must be a torch module, got {shown(model)}. Pass the model that will be trained.")
        self._meet(model)
        self._has_met = False
        device = device or next(model.parameters()).device
        way_out = (
            "With eager or SDPA attention, try mask_dtype=model.dtype."
            if self._mask_dtype is None
            else "Try it without mask_dtype, in transformers 5 or with flash attention."
        ) + f" If that fails too, use {_PAD_INSTEAD}."
        try:
            fault = packing_fault(model, device, self._collated, self._rows, self._max_tokens)
        except Exception as error:
            raise ValueError(
                f"This model failed in the check of packed batches, with {error!r}. It must be on its card, and give "
                f"logits for input_ids. {way_out}"
            ) from error
        if fault:
            raise ValueError(f"In this model a packed batch would have a wrong loss: {fault}. {way_out}")
        self._has_met = True

    def _meet(self, model: Any, adds_router_loss: bool = False) -> None:
        """Learn which inputs the model takes. A loader's workers copy the collator, so this must come before them."""
        inner = inner_model(model)
        parameters = inspect.signature(inner.forward).parameters.values()
        config = getattr(inner, "config", None)
        self._gives_seq_idx = any(one.name == "seq_idx" or one.kind is one.VAR_KEYWORD for one in parameters)
        self._packs_images = any(hasattr(config, name) for name in ("image_token_id", "image_token_index"))
        text_config = getattr(config, "text_config", config)
        self._has_router_loss |= bool(adds_router_loss or getattr(text_config, "output_router_logits", False))
        self._has_met = True

    def _collated(self, samples: Sequence[Any], rows: int, width: int, unpadded: bool = False) -> dict[str, Any]:
        packed = pack(samples, width, rows=rows, pad_value=self._pad, labels=True)
        if unpadded:
            packed = {name: array[packed["segments"] > 0][None] for name, array in packed.items()}
        segments = packed["segments"]
        positions = packed["positions"] + (np.cumsum(segments == 0, axis=1) - 1) * (segments == 0)
        arrays = {"input_ids": packed["tokens"].astype(np.int64), "labels": packed["labels"], "position_ids": positions}
        numbers = np.cumsum(positions == 0, axis=1, dtype=np.int32) - 1
        if self._gives_seq_idx:
            arrays["seq_idx"] = numbers
        batch: dict[str, Any] = {**{name: torch.from_numpy(one) for name, one in arrays.items()}, "use_cache": False}
        if self._mask_dtype is not None:
            hidden = torch.from_numpy(~np.tril(numbers[:, :, None] == numbers[:, None, :]))[:, None]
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


def _without_images(samples: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """The samples' texts, and all their images in order. A sample may have none, one or several."""
    texts = [dict(sample) if isinstance(sample, Mapping) else {"input_ids": sample} for sample in samples]
    images = {}
    for name, axes in _IMAGE_INPUTS.items():
        values = [text.pop(name, None) for text in texts]
        arrays = [np.array(unwrapped(value), ndmin=axes) for value in values if value is not None and len(value)]
        shapes = sorted({array.shape[1:] for array in arrays})
        if len(shapes) > 1:
            raise ValueError(
                f"The samples' {name} have the shapes {shapes}. Give all one shape, or use {_PAD_INSTEAD}."
            )
        if arrays:
            joined = torch.from_numpy(np.concatenate(arrays))
            images[name] = joined.float() if joined.is_floating_point() else joined
    return texts, images


def _length_of(sample: Mapping[str, Any]) -> int:
    return max(1, len(sample.get("input_ids", sample.get("tokens", ()))))
