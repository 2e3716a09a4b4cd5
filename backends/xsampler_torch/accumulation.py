"""Trainers accumulate a fixed number of steps by themselves. That must agree with the sampler's updates."""

from __future__ import annotations

from xsampler.backend import BaseStream


def check_accumulation(sampler: BaseStream, option: str, steps: int) -> None:
    size = sampler.batches_per_update
    if isinstance(size, dict):
        raise ValueError(
            f"The trainer accumulates {option} steps in every update, so it cannot follow a ramp. Pass one number as "
            "batches_per_update, or train in a loop over sampler.run()."
        )
    wanted = size and size * sampler.split * sampler.echo // (sampler.world_size * sampler.merge)
    if wanted and wanted != steps:
        raise ValueError(
            f"batches_per_update={size} needs {wanted} steps on {sampler.world_size} ranks, but the trainer has "
            f"{option}={steps}. Pass {option}={wanted}."
        )
