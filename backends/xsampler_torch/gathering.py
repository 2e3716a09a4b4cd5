"""Makes Accelerate's `gather_for_metrics` give each sample once."""

from __future__ import annotations

import functools
from typing import Any

import torch

from xsampler.backend import Share


def correct_gathering(loader: Any, share: Share) -> None:
    """Prepare one of Accelerate's loaders for the last step of a pass.

    Accelerate cuts that step's results to the loader's `remainder`. But it takes this rank's batch size for the global
    one, and it does not know of fillers. They are the last results.
    """
    loader.remainder = share.real_in_step(share.stop - 1)[1] if share.has_fillers else -1
    if share.layout.world_size > 1:
        loader.may_end_unevenly = True
        _allow_unequal_sizes()


@functools.lru_cache(maxsize=None)
def _allow_unequal_sizes() -> None:
    """Tensors of unequal length would abort or hang a gather. So in the last step of our loaders, they are padded."""
    from accelerate import Accelerator
    from accelerate.utils import recursively_apply

    original = Accelerator.gather

    def unequal(tensor: torch.Tensor, accelerator: Any) -> Any:
        if not tensor.ndim:
            return original(accelerator, tensor)
        sizes = original(accelerator, torch.tensor([len(tensor)], device=tensor.device)).tolist()
        padding = tensor.new_zeros(max(sizes) - len(tensor), *tensor.shape[1:])
        gathered = original(accelerator, torch.cat([tensor, padding]))
        return torch.cat([part[:size] for part, size in zip(gathered.tensor_split(len(sizes)), sizes)])

    @functools.wraps(original)
    def gather(self: Any, tensor: Any) -> Any:
        state = self.gradient_state
        if state.end_of_dataloader and hasattr(state.active_dataloader, "may_end_unevenly"):
            return recursively_apply(unequal, tensor, self, error_on_other_type=True)
        return original(self, tensor)

    Accelerator.gather = gather
