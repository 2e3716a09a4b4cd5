"""For the Trainer of transformers 4.46 and later. It is a mixin, so this module imports none of transformers."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from typing import Any, Mapping

from xsampler.backend import Plan, Position, replacing, warn

from .accumulation import check_accumulation
from .data_loader import DataLoader
from .samplers import BatchSampler

__all__ = ["PlanMixin"]

_FILE = "xsampler.json"
_LOADER_OPTIONS = ("num_workers", "pin_memory", "persistent_workers", "prefetch_factor", "multiprocessing_context")


class PlanMixin:
    """Trains a Hugging Face Trainer on a plan: `class Trainer(PlanMixin, transformers.Trainer)`.

    The sampler's state is saved in each of the Trainer's checkpoints, and checked on resume. The other arguments are
    the Trainer's.

    Args:
        plan: The training batches. Its batch size takes the place of `per_device_train_batch_size`.
        sampler_options: Options for `BatchSampler`, such as `{"seeded": True}`.

    Attributes:
        train_sampler: The `BatchSampler`.
    """

    def __init__(
        self: Any, *arguments: Any, plan: Plan, sampler_options: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        tail = {"tail": "drop"} if self.args.dataloader_drop_last else {}
        self.train_sampler = BatchSampler(plan, **{**tail, **(sampler_options or {})})
        self._updates_per_epoch = None
        asked, own = self.args.per_device_train_batch_size, plan.batch_size and self.train_sampler.step_size()
        if asked not in (own, type(self.args).per_device_train_batch_size) or self.args.auto_find_batch_size:
            raise ValueError(
                f"The plan decides the batch size ({own or 'it varies'}), so per_device_train_batch_size={asked} and "
                "auto_find_batch_size would be ignored. Leave them out. For smaller batches, change the plan, or pass "
                'sampler_options={"split": 2}.'
            )

    def get_train_dataloader(self: Any) -> DataLoader:
        """A loader on the plan, with the `dataloader_*` training arguments and without unused columns."""
        check_accumulation(self.train_sampler, "gradient_accumulation_steps", self.args.gradient_accumulation_steps)
        dataset, collate = self.train_dataset, self.data_collator
        if isinstance(dataset, getattr(sys.modules.get("datasets"), "Dataset", ())):
            dataset = self._remove_unused_columns(dataset, description="Training")
        else:
            collate = self._get_collator_with_removed_columns(collate, description="Training")
        options = {name: getattr(self.args, f"dataloader_{name}", None) for name in (*_LOADER_OPTIONS, "in_order")}
        options = {name: value for name, value in options.items() if value is not None}
        start_worker = functools.partial(_seed_worker, self.args.dataloader_num_workers * self.args.process_index)
        return DataLoader(
            dataset, batch_sampler=self.train_sampler, collate_fn=collate, worker_init_fn=start_worker, **options
        )

    def set_initial_training_values(self: Any, *arguments: Any, **options: Any) -> Any:
        """Call the Trainer's method, and note how many updates it counts in an epoch."""
        values = super().set_initial_training_values(*arguments, **options)  # type: ignore[misc]
        self._updates_per_epoch = values[1]
        return values

    def _save_checkpoint(self: Any, model: Any, trial: Any, *arguments: Any, **options: Any) -> None:
        if self.args.should_save:  # Save our state first, so that every checkpoint has it.
            sampler = self.train_sampler
            epoch, index = divmod(round(self.state.epoch * len(sampler)) - 1, len(sampler))
            folder = os.path.join(self._get_output_dir(trial=trial), f"checkpoint-{self.state.global_step}")
            with replacing(os.path.join(folder, _FILE)) as temporary, open(temporary, "w") as file:
                json.dump(sampler.share(Position(epoch)).state_after(index), file)
        super()._save_checkpoint(model, trial, *arguments, **options)  # type: ignore[misc]

    def _load_optimizer_and_scheduler(self: Any, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)  # type: ignore[misc]
        if checkpoint is not None and os.path.exists(os.path.join(checkpoint, "trainer_state.json")):
            self._resume_sampler(checkpoint)

    def _resume_sampler(self: Any, checkpoint: str) -> None:
        """Check that the Trainer resumes where our state says. It skips batches by its own count of updates."""
        sampler, accumulation = self.train_sampler, self.args.gradient_accumulation_steps
        updates = _read(checkpoint, "trainer_state.json")["global_step"]
        epoch, updates = divmod(updates, self._updates_per_epoch or max(1, len(sampler) // accumulation))
        if not os.path.exists(os.path.join(checkpoint, _FILE)):
            warn(f"{checkpoint} has no {_FILE}, so nothing shows that it was trained on this plan.")
        elif self.args.ignore_data_skip:
            with contextlib.suppress(ValueError):  # With this argument, the plan may be another.
                sampler.adopt(_read(checkpoint, _FILE))
        else:
            saved = sampler.adopt(_read(checkpoint, _FILE))
            share, done = sampler.share(saved), epoch * len(sampler) + updates * accumulation
            if saved.epoch * len(sampler) + share.start != done or (not share.used_up and share.rewound() is None):
                raise ValueError(
                    f"The checkpoint is {saved.batches} batches into epoch {saved.epoch}, but the Trainer would go "
                    f"on after step {done} of the run, so samples would be repeated or lost. Keep the global "
                    "batch, which is processes * gradient_accumulation_steps, and the length of an epoch as they were. "
                    "With dataloader_drop_last, keep the processes too. With older versions of transformers, "
                    "gradient_accumulation_steps must also divide the steps of an epoch. Or pass "
                    "ignore_data_skip=True, to start the epoch again."
                )
        sampler.bookmark.go_to(Position(epoch))  # Some versions skip batches before they call `set_epoch`.


def _read(folder: str, name: str) -> Any:
    with open(os.path.join(folder, name), encoding="utf-8") as file:
        return json.load(file)


def _seed_worker(offset: int, worker_id: int) -> None:
    """As the Trainer does, give each rank's workers other seeds."""
    import torch
    from transformers import set_seed

    set_seed((torch.initial_seed() + offset) % 2**32)
