"""The few functions of MindFormers' trainer that are wrapped, to check the job and to save and restore our state.

MindFormers reads only fixed keys from a checkpoint, and has no hook for more. With `auto_register`, this module is
imported when the trainer has already begun, so only functions that it calls after building the dataset are wrapped.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Callable

from mindformers.tools.logger import logger

from xsampler.backend import State, replacing, row_shape

from ..hooks import wrap
from ..internals import STATE, as_tensor, from_tensor
from ..pipeline import samplers_in
from .columns import MASKS, PLAIN
from .loader import RowSampler

_FILE = "xsampler_state.json"


class _Job:
    """The training in this process.

    Attributes:
        sampler: Its sampler, or None if it has another loader.
        columns: Our columns that the network now being built will get, or None if it has another loader.
        loaded: Our state in the checkpoint that MindFormers has last read its step from.
        unsaved: By how many steps the dataset is ahead of the `step_num` that is saved.
    """

    sampler: RowSampler | None = None
    columns: list[str] | None = None
    loaded: State | None = None
    unsaved = 0


def _sampler_of(dataset: Any) -> RowSampler | None:
    return next((sampler for sampler in samplers_in(dataset) if isinstance(sampler, RowSampler)), None)


def _check_rules(original: Callable[..., Any], config: Any, mode: str = "train", **options: Any) -> Any:
    """The trainer calls this once it has its dataset and its first step, and before it builds the network."""
    dataset = options.get("dataset")
    sampler = _sampler_of(dataset if mode == "train" else _for_evaluation(dataset))
    _Job.columns = None if sampler is None else sampler.columns
    if mode == "train":
        _Job.sampler = sampler
        if sampler is not None:
            _check_job(config, sampler)
            _resume(config, dataset, sampler)
    return original(config, mode, **options)


def _check_keys(original: Callable[..., Any], trainer: Any, network: Any, keys: list[str]) -> Any:
    """MindFormers pairs the columns with `construct_args_key` by their places, and silently drops the rest."""
    columns = _Job.columns or []
    is_misplaced = any(key != column and key in (*PLAIN, *MASKS) for column, key in zip(columns, keys))
    if is_misplaced or {"labels", *MASKS} & set(columns[len(keys) :]):
        raise ValueError(
            f"construct_args_key is {keys}, so the model would not get the columns {columns} under their own "
            "names. Make it equal to input_columns."
        )
    return original(network, keys)


def _for_evaluation(dataset: Any) -> Any:
    sampler = _sampler_of(dataset)
    if sampler is not None and sampler.trains:
        raise ValueError("eval_dataset would read the training's rows. Write `phase: dev` in its data_loader.")
    return dataset


def _check_job(config: Any, sampler: RowSampler) -> None:
    from mindformers.core.context.build_context import is_legacy_model

    model, kept = config.model.model_config, config.train_dataset.output_columns or sampler.columns
    if not sampler.trains:
        raise ValueError("train_dataset would read the rows for evaluation. Remove phase from its data_loader.")
    for name in set(MASKS) & set(sampler.columns) - set(kept):
        raise ValueError(f"output_columns leaves out {name}, so a row's samples would attend to each other. Add it.")
    if "attention_mask" in sampler.columns and model.get("use_attn_mask_compression"):
        raise ValueError(
            "With use_attn_mask_compression, the model ignores the column attention_mask, and a row's samples would "
            "attend to each other. Remove it from model_config, or use create_compressed_eod_mask."
        )
    if "labels" not in sampler.columns:  # The model then makes its own, from one more token.
        return
    width = row_shape(sampler.course.plan)[1]
    if is_legacy_model() and not model.get("input_sliced_sig"):
        raise ValueError(
            "The labels are shifted already, and this model would shift them again. Write `input_sliced_sig: true` in "
            "model_config, and make max_tokens its seq_length. Or keep only input_ids in input_columns."
        )
    if model.get("seq_length") not in (None, width):
        raise ValueError(
            f"max_tokens is {width}, but the model's seq_length is {model['seq_length']}. Make them equal."
        )


def _resume(config: Any, dataset: Any, sampler: RowSampler) -> None:
    from mindformers.version_control import check_is_reboot_node

    runner = config.runner_config
    done = _step_of_peers(config, dataset) if check_is_reboot_node() else runner.initial_step
    if not done and not runner.sink_mode and (config.train_dataset.repeat or 1) > 1:
        raise ValueError("With repeat, a resume would train too many steps. Remove it, and raise epochs instead.")
    first = wanted = 0 if config.ignore_data_skip else config.data_skip_steps or done
    if runner.sink_mode:  # MindSpore would go back to the start of a chunk.
        first -= first % runner.sink_size
        dataset.set_init_step(first)
    sampler.first = first
    sampler.skipped = first - done
    if not done or config.ignore_data_skip:
        return
    if _Job.loaded is None:
        logger.info("The checkpoint has no state of xsampler, so a plan that has no seed goes on with the seed 0.")
    elif wanted < done:
        raise ValueError(
            f"data_skip_steps is {wanted}, but the checkpoint is from step {done}, so rows would be trained again. "
            "Remove data_skip_steps. The checkpoint remembers earlier skips."
        )
    sampler.course.resume(_Job.loaded, first - (wanted - done))


def _step_of_peers(config: Any, dataset: Any) -> int:
    """A node that replaces a broken one reads no checkpoint. But it must follow the same state as the others."""
    from mindformers.tools.register import MindFormerConfig
    from mindformers.trainer import base_trainer

    new = config.checkpoint  # 1.8 has no such block.
    path = new.load_path if new else config.load_checkpoint
    if not path or not (config.resume_training or (new and not new.no_load_optim)):
        return 0
    if not config.use_legacy_format:
        info = base_trainer.CommonInfo.load_common(os.path.join(path, "common.json"))
        return int(info.step_num * (info.global_batch_size / config.runner_config.global_batch_size))
    twin = MindFormerConfig()
    twin.update(config, runner_config=MindFormerConfig(**config.runner_config), callbacks=[])
    base_trainer.load_resume_context_from_checkpoint(twin, dataset)
    return int(twin.runner_config.initial_step)


def _begin_saving(original: Callable[..., Any], monitor: Any, run_context: Any) -> Any:
    """After a recovery, the `step_num` that is saved may count some steps twice."""
    if _Job.sampler is not None:
        _Job.unsaved = _Job.sampler.first - int(monitor._append_step_num + run_context.original_args().cur_step_num)
    return original(monitor, run_context)


def _save_in_file(original: Callable[..., Any], monitor: Any, network: Any, path: str, extras: Any, *rest: Any) -> Any:
    if _Job.sampler is not None and "step_num" in extras:
        extras[STATE] = as_tensor(_Job.sampler.course.state_before(int(extras["step_num"]) + _Job.unsaved))
    return original(monitor, network, path, extras, *rest)


def _load_from_file(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    chosen = options.get("choice_func")
    if chosen and chosen("step_num"):
        options["choice_func"] = lambda name: name == STATE or chosen(name)
    values = original(*arguments, **options)
    if "step_num" in values:
        _Job.loaded = from_tensor(values.pop(STATE)) if STATE in values else None
    return values


def _save_in_folder(original: Callable[..., Any], info: Any, path: str) -> Any:
    """Ours is written first, so a checkpoint that can be resumed always has it."""
    if _Job.sampler is not None:
        with replacing(os.path.join(os.path.dirname(path), _FILE)) as temporary:
            Path(temporary).write_text(json.dumps(_Job.sampler.course.state_before(int(info.step_num) + _Job.unsaved)))
    return original(info, path)


def _load_from_folder(original: Callable[..., Any], path: str) -> Any:
    ours = Path(path).with_name(_FILE)
    _Job.loaded = json.loads(ours.read_bytes()) if ours.exists() else None
    return original(path)


def install() -> None:
    from mindformers.core.callback.callback import CheckpointMonitor
    from mindformers.trainer import base_trainer, utils

    wrap(_check_rules, "check_rules", base_trainer)
    wrap(lambda make, *a, **k: _for_evaluation(make(*a, **k)), "create_eval_dataset", base_trainer.BaseTrainer)
    wrap(_check_keys, "warp_data_order_with_tool_cells", base_trainer.BaseTrainer)
    wrap(_save_in_file, "remove_redundancy", CheckpointMonitor)  # Despite its name, it writes every such file.
    wrap(_begin_saving, "on_train_begin", CheckpointMonitor)
    wrap(_load_from_file, "load_checkpoint", utils)
    wrap(_save_in_folder, "save_common", base_trainer.CommonInfo)
    wrap(_load_from_folder, "load_common", base_trainer.CommonInfo)
