"""Whether a model gives packed samples the logits that it gives them alone.

The samples are made up, so the check does not depend on the data, and every rank runs the same passes. Short samples
show a leak, or wrong positions. One as long as a row shows a sliding window that was lost.

Rounding makes the two sides differ, by more in bfloat16 and in a deep model. So the tolerance is measured: the samples
run alone once more, with their embeddings moved by one rounding step. In an untrained model, earlier tokens may matter
hardly more than that. So the tolerance is also held under a part of their effect.
"""

from __future__ import annotations

import contextlib
import inspect
import math
from typing import Any, Callable, Iterator, Mapping

import torch

_SHORT = 3  # tokens. A convolution leaks only into the first few of a sample.
_SHORT_IN_A_ROW = 16
_LAST = 8  # Only so many of the long sample's logits are compared.
_SMALLEST_STEP = 2**-11  # A float32 model may round inside, under autocast or with TF32.
_FEWEST_STEPS, _MOST_STEPS = 0.25, 3  # Another kernel moves a trained model's logits by about half a step.
_OF_CONTEXT = 0.2

Collate = Callable[[Any, int, int], Mapping[str, Any]]  # of the samples, the rows and their width


def inner_model(model: Any) -> Any:
    """The Hugging Face model inside wrappers such as DDP's and PEFT's, or else the model itself."""
    return next((one for one in model.modules() if hasattr(type(one), "get_input_embeddings")), model)


def packing_fault(model: Any, device: Any, collate: Collate, rows: int, max_tokens: int) -> str | None:
    """What packing changes in this model, if anything."""
    model = getattr(model, "_orig_mod", model)  # These shapes are not worth compiling.
    if isinstance(model, (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)):
        model = model.module  # DDP would wait for the other ranks.
    inner = inner_model(model)
    config = getattr(inner, "config", None)
    config = getattr(config, "text_config", config)
    limit = getattr(config, "max_position_embeddings", None) or 2**31
    keeps_few = {"logits_to_keep": _LAST} if "logits_to_keep" in inspect.signature(inner.forward).parameters else {}
    vocabulary = min(256, getattr(config, "vocab_size", None) or _embeddings(model)[0].num_embeddings)

    def logits(batch: Mapping[str, Any], **options: Any) -> Any:
        moved = {name: value.to(device) if torch.is_tensor(value) else value for name, value in batch.items()}
        moved.pop("labels", None)
        return model(**moved, **options)["logits"]

    def differs(samples: Any, batch: Mapping[str, Any], compared: slice, **options: Any) -> bool:
        def alone(tokens: Any) -> Any:
            return logits({"input_ids": tokens, "use_cache": False}, **options)[:, -_LAST:].float()

        wanted = alone(samples)
        with _rounded_otherwise(model):
            step = _size(alone(samples) - wanted)
        other_context = torch.cat([(samples[:, :-1] + vocabulary // 2) % vocabulary, samples[:, -1:]], dim=1)
        context = _size((alone(other_context) - wanted)[:, -1])
        error = _size(logits(batch, **options)[:, compared].reshape(wanted.shape) - wanted)
        most = _MOST_STEPS * step or math.inf  # A model that is compiled in place ignores the hook.
        return not error <= min(max(_OF_CONTEXT * context, _FEWEST_STEPS * step), most)

    random = torch.Generator().manual_seed(0)
    in_a_row = min(_SHORT_IN_A_ROW, limit // _SHORT - 1)
    short = torch.randint(vocabulary, (min(2, rows) * in_a_row, _SHORT), generator=random)
    width = in_a_row * _SHORT
    length = min(max_tokens, limit - _SHORT)
    # Its halves have different tokens, so it matters how far back a token looks.
    long = torch.randint(4, (1, length), generator=random) + 4 * (torch.arange(length) >= length // 2)
    with _undisturbed(model):
        if differs(short, collate(short, min(2, rows), width + 1), slice(width)):
            return "its samples attend to each other, or get other positions"
        batch = collate([short[0], long[0]], 1, _SHORT + length)
        if differs(long, batch, slice(-min(_LAST, length), None), **keeps_few):
            return f"a sample of {length} tokens gets other logits, as it does if a mask replaces a sliding window"
    return None


def _size(change: Any) -> float:
    """The median over the tokens, because rounding may send a few of them to other experts."""
    return float(change.norm(dim=-1).median())


def _embeddings(model: Any) -> list[Any]:
    return [one for one in model.modules() if isinstance(one, torch.nn.Embedding)]


@contextlib.contextmanager
def _rounded_otherwise(model: Any) -> Iterator[None]:
    def moved(module: Any, inputs: Any, output: Any) -> Any:
        if not torch.is_tensor(output):
            return output
        signs = torch.randn(output.shape[-1], generator=torch.Generator().manual_seed(0)).sign().to(output)
        return output * (1 + signs * max(torch.finfo(output.dtype).eps, _SMALLEST_STEP))

    with contextlib.ExitStack() as hooks:
        for embedding in _embeddings(model):
            hooks.enter_context(embedding.register_forward_hook(moved))
        yield


@contextlib.contextmanager
def _undisturbed(model: Any) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode
            if hasattr(module, "reshard"):  # FSDP leaves whole parameters in place until a backward pass.
                module.reshard()
