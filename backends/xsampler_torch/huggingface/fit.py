"""Whether a Trainer's class and arguments suit a plan, and which sampler options they call for."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any, Mapping

from xsampler import Plan
from xsampler.backend import BaseStream, fills_rows, row_shape

_OWN_ORDER = ("get_train_dataloader", "_get_train_sampler")
_KNOWN_TRAINERS = [("transformers", "Trainer"), ("trl", "GRPOTrainer"), ("sentence_transformers", "BaseTrainer")]
# For each argument, the value that asks for nothing, and what to do in its place.
_IGNORED = {
    "train_sampling_strategy": ("random", "Choose a plan such as Sequential or Bucketed"),
    "group_by_length": (False, "Use the plan Bucketed"),
    "train_dataloader_shuffle": (True, "Use the plan Sequential"),
    "batch_sampler": ("batch_sampler", "Use a plan such as Distinct or PerClass"),
    "multi_dataset_batch_sampler": ("proportional", "Give Interleaved its proportions"),
}


def _is(kind: type, package: str, name: str) -> bool:
    return kind.__name__ == name and kind.__module__.startswith(f"{package}.")


def _derives(trainer: Any, package: str, name: str) -> bool:
    return any(_is(kind, package, name) for kind in type(trainer).__mro__)


def is_grpo(trainer: Any) -> bool:
    return _derives(trainer, "trl", "GRPOTrainer")


def is_for_embeddings(trainer: Any) -> bool:
    return _derives(trainer, "sentence_transformers", "BaseTrainer")


def check_class(trainer: type, mixin: type, replaces_sampler: bool) -> None:
    """A trainer that builds its own sampler usually depends on that sampler's order."""
    for kind in () if replaces_sampler else trainer.__mro__:
        own = [name for name in _OWN_ORDER if name in vars(kind)]
        if not own or kind is mixin or any(_is(kind, *known) for known in _KNOWN_TRAINERS):
            continue
        way_out = "If it trains rightly on any batches, pass replaces_sampler=True."
        if not issubclass(kind, mixin):
            raise ValueError(
                f"{kind.__name__} builds its own sampler in {own[0]}, and may depend on its order. The plan would take "
                f"its place, so use this trainer without PlanMixin. {way_out}"
            )
        if own[-1] == "_get_train_sampler":
            raise ValueError(
                f"The plan decides the batches, so {kind.__name__}._get_train_sampler would never be called. Remove "
                f"that method. {way_out}"
            )


def check_arguments(args: Any) -> None:
    """Raise for an argument that asks for another order or other batches than the plan's."""
    for name, (plain, way_out) in _IGNORED.items():
        if getattr(args, name, plain) != plain:
            raise ValueError(
                f"The plan decides the batches, so {name}={getattr(args, name)!r} would be ignored. Leave it out. "
                f"{way_out} instead."
            )
    if getattr(args.accelerator_config, "split_batches", False):
        raise ValueError(
            "split_batches would be ignored, because each process gets a whole batch of the plan. Leave it out. To "
            'share one batch, pass sampler_options={"split": number_of_processes}.'
        )
    if args.n_gpu > 1:
        raise ValueError(
            f"This process has {args.n_gpu} cards, so DataParallel would cut each batch of the plan into pieces. Start "
            "one process for each card, with torchrun. Or show it one card, as with CUDA_VISIBLE_DEVICES=0."
        )


def check_same_samples(trainer: Any) -> None:
    """Raise if the arguments ask for another seed than the plan's, or let the trainer rewrite the plan's dataset."""
    args, plan = trainer.args, trainer.train_sampler.plan
    _check_seed(args.data_seed, plan)
    if _derives(trainer, "swift", "SwiftMixin") and args.process_index == 0:
        _check_swifts_shuffle(args)
    is_sft = _derives(trainer, "trl", "SFTTrainer")
    if not is_sft or (getattr(args, "dataset_kwargs", None) or {}).get("skip_prepare_dataset"):
        return
    for name in ("shuffle_dataset", "packing"):
        if getattr(args, name, False):
            raise ValueError(
                f"With {name}=True, the plan's indices would not mean the samples that it was built on. Leave it out."
            )
    cut = getattr(args, "max_length", None)
    if cut and fills_rows(plan) and (cut < row_shape(plan)[1] or "span" in plan.traits.fields):
        raise ValueError(
            f"SFTTrainer would cut samples to {cut} tokens, and the plan may count on longer ones. Pass "
            "max_length=None. If you want shorter samples, cut them before you build the plan."
        )


def _check_swifts_shuffle(args: Any) -> None:
    """ms-swift does not pass this argument to its trainer, but its first process saves it, in each checkpoint too."""
    now = _saved_shuffle(args.output_dir)
    wanted = _saved_shuffle(args.resume_from_checkpoint) if args.resume_from_checkpoint else False
    if None not in (now, wanted) and now != wanted:
        raise ValueError(
            f"With --dataset_shuffle {str(now).lower()}, the plan's indices may not mean the samples that it was built "
            f"on. Pass --dataset_shuffle {str(wanted).lower()}. The plan shuffles each epoch itself."
        )


def _saved_shuffle(folder: str) -> Any:
    with contextlib.suppress(FileNotFoundError):
        return read_json(folder, "args.json").get("dataset_shuffle")


def read_json(folder: str, name: str) -> Any:
    with open(os.path.join(folder, name), encoding="utf-8") as file:
        return json.load(file)


def _check_seed(data_seed: int | None, plan: Plan) -> None:
    seeds = [text for name, text in plan.traits.fingerprint_parts.items() if name.rpartition(".")[2] == "seed"]
    if data_seed is not None and plan.traits.shuffles and str(data_seed) not in seeds:
        raise ValueError(
            f"The plan decides the order, so data_seed={data_seed} would be ignored. Give the plan seed={data_seed}. "
            "To keep the plan as it is, as for a resume, pass data_seed=None."
        )


def processes_per_model(trainer: Any) -> int:
    """How many neighbouring processes need the same batch, as Accelerate counts them."""
    config = getattr(trainer.accelerator, "parallelism_config", None)
    if getattr(config, "sp_size", 1) > 1:
        raise ValueError(
            "With sp_size, DeepSpeed's Ulysses adapter wraps the loader, and passes on neither the epoch nor a resume. "
            "Use cp_size instead, or train without PlanMixin."
        )
    if getattr(getattr(trainer, "template", None), "sequence_parallel_size", 1) > 1:
        raise ValueError(
            "With --sequence_parallel_size, ms-swift needs its own loader. Leave it out, or train without PlanMixin."
        )
    tensor = max(trainer.get_tp_size() if hasattr(trainer, "get_tp_size") else 1, getattr(config, "tp_size", 1))
    return int(tensor * getattr(config, "cp_size", 1))


def _grpo_echo(args: Any) -> int:
    return int(args.steps_per_generation * args.num_iterations)


def sampler_options_for(trainer: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    args, sharing = trainer.args, processes_per_model(trainer)
    options: dict[str, Any] = {}
    if args.dataloader_drop_last or is_grpo(trainer):
        options["tail"] = "drop"
    elif is_for_embeddings(trainer):  # A sample's loss depends on the rest of its batch, so no batch may be cut.
        options["tail"] = "pad"
    if is_grpo(trainer):
        options["echo"] = _grpo_echo(args)
    if sharing > 1 and not {"rank", "world_size", "group"} & given.keys():
        options.update(rank=args.process_index // sharing, world_size=args.world_size // sharing)
    return {**options, **given}


def check_batch_size(args: Any, sampler: BaseStream) -> None:
    """If the plan's batches vary in size, no value of the argument is true, so any will do."""
    asked, own = args.per_device_train_batch_size, sampler.plan.batch_size and sampler.feed.step_size()
    if (own and asked not in (own, type(args).per_device_train_batch_size)) or args.auto_find_batch_size:
        raise ValueError(
            f"The plan decides the batch size ({own or 'it varies'}), so per_device_train_batch_size={asked} and "
            "auto_find_batch_size would be ignored. Leave them out. For smaller batches, change the plan, or pass "
            'sampler_options={"split": 2}.'
        )


def check_grpo(args: Any, sampler: BaseStream) -> None:
    """GRPO generates from one large batch, takes neighbours for a group, and ignores the batches until the next."""
    plan, copies = sampler.plan, args.num_generations
    size, echo = args.per_device_train_batch_size * args.steps_per_generation, _grpo_echo(args)
    batches = [plan.batch(0, k) for k in (0, len(plan) // 2, len(plan) - 1)]
    grouped = all(batch == [index for index in batch[::copies] for _ in range(copies)] for batch in batches)
    if not grouped or not plan.batch_size or sampler.feed.step_size() != size or sampler.echo != echo:
        split = 1 if size % copies == 0 else sampler.world_size
        raise ValueError(
            f"GRPOTrainer needs each prompt {copies} times side by side, in batches of {size} that come {echo} time(s) "
            f"each. Pass plan=Tiled(Shuffled(dataset, {size * split // copies}), {copies}, adjacent=True), "
            + (f'with sampler_options={{"split": {split}}}.' if split > 1 else "and no echo.")
        )
    sampler.feed.allow_dropping()


def check_collator(sampler: BaseStream, collator: Any) -> None:
    """The stock collators give each sample a row of its own, unless they say that they need no padding."""
    kind = collator if hasattr(collator, "__qualname__") else type(collator)
    stock = str(getattr(kind, "__module__", "")).startswith(("transformers.", "trl."))
    flattens = getattr(collator, "padding_free", False) or _is(
        type(collator), "transformers", "DataCollatorWithFlattening"
    )
    if stock and not flattens and fills_rows(sampler.plan):
        raise _pads(kind.__name__)


def check_rows(sampler: BaseStream, batch: Any) -> None:
    """Any other collator that pads is known by its result, which has more rows than the plan allows."""
    shape: Any = getattr(batch.get("input_ids"), "shape", ()) if isinstance(batch, Mapping) else ()
    if len(shape) == 2 and fills_rows(sampler.plan) and shape[0] > row_shape(sampler.plan)[0]:
        raise _pads("the collator")


def _pads(collator: str) -> ValueError:
    return ValueError(
        f"The plan packs samples into rows, but {collator} gives each sample a padded row of its own, far past the "
        "plan's max_tokens. Pass data_collator=xsampler_torch.huggingface.PackedCollator(plan)."
    )
