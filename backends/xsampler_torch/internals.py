"""Every use of the internals of torch and Accelerate. Each function does no harm if it finds nothing."""

from __future__ import annotations

from typing import Any

from xsampler.system.stack import callers


def opening_loader(sampler: object) -> Any:
    """The DataLoader that is starting a pass over this sampler, or None."""
    for frame in callers("torch.utils.data.dataloader", "__init__", "_reset"):
        loader = frame.f_locals.get("loader")
        if getattr(loader, "batch_sampler", None) is sampler:
            return loader
    return None


def refuse_second_batching(sampler: object) -> None:
    """`DataLoader(sampler=...)` would hand the dataset whole lists, which an array takes without complaint."""
    for frame in callers("torch.utils.data.sampler", "__iter__"):
        if getattr(frame.f_locals.get("self"), "sampler", None) is sampler:
            raise ValueError("A BatchSampler was passed as sampler. Write DataLoader(dataset, batch_sampler=sampler).")


def spawn_sign() -> str | None:
    """`mp.spawn` sets no variable; it only runs the worker inside its `_wrap`."""
    return "started by torch.multiprocessing" if any(callers("torch.multiprocessing.spawn", "_wrap")) else None


def refuse_accelerate_sharding(sampler: object) -> None:
    """`accelerator.prepare(loader)` would keep one in `num_processes` of this rank's batches, and say nothing."""
    readers = "_iter_with_split", "_iter_with_no_split", "__iter__", "_fetch_batches"
    for frame in callers("accelerate.data_loader", *readers):
        wrapper = frame.f_locals.get("self")
        if type(wrapper).__name__ == "DataLoaderDispatcher":
            processes = getattr(getattr(wrapper, "state", None), "num_processes", 1)
        else:
            processes = getattr(wrapper, "num_processes", 1) if type(wrapper).__name__ == "BatchSamplerShard" else 1
        if processes > 1 and getattr(wrapper, "batch_sampler", None) is sampler:
            raise ValueError(
                "Accelerate is sharding an xsampler BatchSampler a second time, which would drop most of the data. "
                "In place of accelerator.prepare(loader), use accelerate.data_loader.prepare_data_loader(loader, "
                "accelerator.device, num_processes=1, process_index=0, put_on_device=True), and call set_epoch on it. "
                "In the Hugging Face Trainer, return an xsampler_torch.DataLoader from get_train_dataloader."
            )
