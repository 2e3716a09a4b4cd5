from __future__ import annotations

import contextlib
import functools
import inspect
import json
import os
import sys
from typing import Any, Iterator, Mapping

from xsampler import Plan, Sliced
from xsampler.backend import MASKS, Position, flag, replacing

from ..accumulation import check_accumulation
from ..data_loader import DataLoader
from ..samplers import BatchSampler
from . import embeddings, fit
from .collator import PackedCollator
from .fillers import Fillers
from .packing_check import inner_model

_FILE = "xsampler.json"
_LOADER_OPTIONS = ("num_workers", "pin_memory", "persistent_workers", "prefetch_factor", "multiprocessing_context")


class PlanMixin:
    """Trains a Hugging Face Trainer on a plan: `class Trainer(PlanMixin, transformers.Trainer)`.

    The sampler's state is saved in each of the Trainer's checkpoints, and checked on resume. A filler adds
    nothing to the loss. The other arguments are the Trainer's.

    Args:
        plan: The training batches. Its batch size takes the place of `per_device_train_batch_size`.
        sampler_options: Options for `BatchSampler`, such as `{"seeded": True}`, `{"banned": [7]}` or
            `{"adapt": True}`.
        train_collator: It collates the plan's batches in place of `data_collator`, which then serves only evaluation.
        replaces_sampler: A trainer that builds its own sampler is refused, except for TRL's `GRPOTrainer` and those
            of sentence-transformers. True says that it trains rightly on any batches.

    Attributes:
        train_sampler: The `BatchSampler`.
    """

    def __init__(
        self: Any,
        *arguments: Any,
        plan: Plan,
        sampler_options: Mapping[str, Any] | None = None,
        train_collator: Any = None,
        replaces_sampler: bool = False,
        **options: Any,
    ) -> None:
        fit.check_class(type(self), PlanMixin, flag("replaces_sampler", replaces_sampler))
        super().__init__(*arguments, **options)
        fit.check_arguments(self.args)
        self.train_sampler = BatchSampler(plan, **fit.sampler_options_for(self, sampler_options or {}))
        fit.check_same_samples(self)
        self._updates_per_epoch, self._fillers, self._has_checked = None, Fillers(), False
        self._train_collator = train_collator
        self._began_at = (0, 0)  # the updates and the steps that were done before this training
        (fit.check_grpo if fit.is_grpo(self) else fit.check_batch_size)(self.args, self.train_sampler)

    def get_train_dataloader(self: Any) -> DataLoader:
        """A loader on the plan, with the `dataloader_*` training arguments and without unused columns."""
        check_accumulation(self.train_sampler, "gradient_accumulation_steps", self.args.gradient_accumulation_steps)
        dataset, collate = self.train_dataset, self._train_collator or self.data_collator
        fit.check_collator(self.train_sampler, collate)
        if isinstance(collate, PackedCollator):  # The first step checks the model, once it is on its card.
            collate._meet(self.model, getattr(self, "aux_loss_enabled", False))
            _keep_inputs(self)
        if fit.is_for_embeddings(self):
            dataset, collate = embeddings.data_of(dataset, collate)
        elif isinstance(dataset, getattr(sys.modules.get("datasets"), "Dataset", ())):
            dataset = self._remove_unused_columns(dataset, description="Training")
            if "span" in self.train_sampler.plan.traits.fields:  # SFTTrainer takes only a table, and not a Sliced.
                dataset = Sliced(dataset)
        else:
            collate = self._get_collator_with_removed_columns(collate, description="Training")
        options = {name: getattr(self.args, f"dataloader_{name}", None) for name in (*_LOADER_OPTIONS, "in_order")}
        options = {name: value for name, value in options.items() if value is not None}
        start_worker = functools.partial(_seed_worker, self.args.dataloader_num_workers * self.train_sampler.rank)
        return DataLoader(
            dataset, batch_sampler=self.train_sampler, collate_fn=collate, worker_init_fn=start_worker, **options
        )

    def get_eval_dataloader(self: Any, *arguments: Any, **options: Any) -> Any:
        """Call the Trainer's method. The plan does not pack these samples, so each gets a row of its own."""
        with _without_packing(self):
            return super().get_eval_dataloader(*arguments, **options)  # type: ignore[misc]

    def get_test_dataloader(self: Any, *arguments: Any, **options: Any) -> Any:
        """Call the Trainer's method, with a row for each sample as in an evaluation."""
        with _without_packing(self):
            return super().get_test_dataloader(*arguments, **options)  # type: ignore[misc]

    def set_initial_training_values(self: Any, *arguments: Any, **options: Any) -> Any:
        """Call the Trainer's method, and note how many updates it counts in an epoch."""
        values = super().set_initial_training_values(*arguments, **options)  # type: ignore[misc]
        self._updates_per_epoch = values[1]
        return values

    def get_batch_samples(
        self: Any, epoch_iterator: Iterator[Any], num_batches: int, *more: Any, **options: Any
    ) -> Any:
        """Call the Trainer's method, but count no token of a filler."""
        original, sampler = super().get_batch_samples, self.train_sampler  # type: ignore[misc]
        share = sampler.share(Position(sampler.epoch))
        return self._fillers.read_update(
            self, share, epoch_iterator, num_batches, lambda batches: original(batches, num_batches, *more, **options)
        )

    def training_step(self: Any, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        """Call the Trainer's method, with no loss for a filler. The first step checks the model and the processes."""
        if not self._has_checked:
            if fit.processes_per_model(self) > 1:
                self.train_sampler.check_ranks(all_processes=True)
            collator = self._train_collator or self.data_collator
            if isinstance(collator, PackedCollator):
                collator.check(model, self.args.device)
            self._has_checked = True
        fit.check_rows(self.train_sampler, inputs)
        with self._fillers.weighting(self):
            return super().training_step(model, inputs, *arguments, **options)  # type: ignore[misc]

    def _save_checkpoint(self: Any, model: Any, trial: Any, *arguments: Any, **options: Any) -> None:
        if self.args.should_save:  # Save our state first, so that every checkpoint has it.
            sampler = self.train_sampler
            updates, done = self._began_at
            if self.state.global_step != updates:  # Until then, `state.epoch` is missing, or counts another layout.
                done = round(self.state.epoch * len(sampler))
            epoch = max(0, done - 1) // len(sampler)
            folder = os.path.join(self._get_output_dir(trial=trial), f"checkpoint-{self.state.global_step}")
            with replacing(os.path.join(folder, _FILE)) as temporary, open(temporary, "w") as file:
                json.dump(sampler.share(Position(epoch)).state_before(done - epoch * len(sampler)), file)
        super()._save_checkpoint(model, trial, *arguments, **options)  # type: ignore[misc]

    def _load_optimizer_and_scheduler(self: Any, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)  # type: ignore[misc]
        if checkpoint is not None and os.path.exists(os.path.join(checkpoint, "trainer_state.json")):
            self._resume_sampler(checkpoint)

    def _resume_sampler(self: Any, checkpoint: str) -> None:
        """Check that the Trainer resumes where our state says. It skips batches by its own count of updates."""
        sampler, accumulation = self.train_sampler, self.args.gradient_accumulation_steps
        total = fit.read_json(checkpoint, "trainer_state.json")["global_step"]
        epoch, updates = divmod(total, self._updates_per_epoch or max(1, len(sampler) // accumulation))
        if not os.path.exists(os.path.join(checkpoint, _FILE)):
            if not self.args.ignore_data_skip:
                raise ValueError(
                    f"{checkpoint} has no {_FILE}, so it was not trained on this plan, and the batches that the "
                    "Trainer skips would be lost. Pass ignore_data_skip=True, to start the epoch again."
                )
        elif self.args.ignore_data_skip:
            with contextlib.suppress(ValueError):  # With this argument, the plan may be another.
                sampler.feed.adopt(fit.read_json(checkpoint, _FILE))
        else:
            saved = sampler.feed.adopt(fit.read_json(checkpoint, _FILE))
            share, done = sampler.share(saved), epoch * len(sampler) + updates * accumulation
            if saved.epoch * len(sampler) + share.start != done or (not share.used_up and share.rewound() is None):
                raise ValueError(
                    f"The checkpoint is {saved.batches} batches into epoch {saved.epoch}, but the Trainer would go "
                    f"on after step {done} of the run, so samples would be repeated or lost. Keep the global "
                    "batch, which is processes * gradient_accumulation_steps, and the length of an epoch as they were. "
                    "To add data with adapt=True, use an Interleaved from the start, and keep its num_batches. "
                    "With dataloader_drop_last, keep the processes too. With older versions of transformers, "
                    "gradient_accumulation_steps must also divide the steps of an epoch. Or pass "
                    "ignore_data_skip=True, to start an epoch again. A run that once did so in the middle of an epoch "
                    "needs that for each later resume, because the Trainer's count stays ahead of the data."
                )
        self._fillers.resumed_at = 0 if self.args.ignore_data_skip else updates * accumulation
        self._began_at = (total, epoch * len(sampler) + self._fillers.resumed_at)
        sampler.feed.go_to(Position(epoch))  # Some versions skip batches before they call `set_epoch`.


def _keep_inputs(trainer: Any) -> None:
    """The collator must see a mask that the labels ignore, and each input of the model. SFTTrainer would drop those."""
    trainer._set_signature_columns_if_needed()
    inputs = inspect.signature(inner_model(trainer.model).forward).parameters
    trainer._signature_columns = list(dict.fromkeys([*trainer._signature_columns, *inputs, *MASKS]))


@contextlib.contextmanager
def _without_packing(trainer: Any) -> Iterator[None]:
    collator = trainer.data_collator
    if isinstance(collator, PackedCollator):
        trainer.data_collator = collator.one_in_each_row
        _keep_inputs(trainer)
    try:
        yield
    finally:
        trainer.data_collator = collator


def _seed_worker(offset: int, worker_id: int) -> None:
    """As the Trainer does, give each rank's workers other seeds."""
    import torch
    from transformers import set_seed

    set_seed((torch.initial_seed() + offset) % 2**32)
