"""The few functions of MindFormers' trainer that are wrapped, to check the job and to save and restore our state.

MindFormers reads only fixed keys from a checkpoint, and has no hook for more. With `auto_register`, this module is
imported when the trainer has already begun, so only functions that it calls after building the dataset are wrapped.
"""

from __future__ import annotations

import functools
import importlib
import json
import os
from pathlib import Path
from typing import Any, Callable

import mindspore as ms
import numpy as np
from mindformers.tools.logger import logger

from xsampler.backend import State, replacing, row_shape

from ..pipeline import branches
from .loader import RowSampler

_KEY = "xsampler_state"
_FILE = "xsampler_state.json"


class _Job:
    """The training in this process.

    Attributes:
        sampler: Its sampler, or None if it has another loader.
        loaded: Our state in the checkpoint that MindFormers has last read its step from.
        first: The dataset's step at which the training has begun, or has begun again after a fault.
        skipped: By how many steps the dataset is ahead of the training, as after `data_skip_steps`.
        unsaved: By how many steps the dataset is ahead of the `step_num` that is saved.
    """

    sampler: RowSampler | None = None
    loaded: State | None = None
    first = 0
    skipped = 0
    unsaved = 0


def _sampler_of(dataset: Any) -> RowSampler | None:
    found = branches(dataset, RowSampler) if isinstance(dataset, ms.dataset.Dataset) else ()
    return next((sampler for sampler, _ in found if sampler is not None), None)


def _check_rules(original: Callable[..., Any], config: Any, mode: str = "train", **options: Any) -> Any:
    """The trainer calls this once it has its dataset and its first step, and before it builds the network."""
    dataset = options.get("dataset")
    if mode == "train":
        sampler = _Job.sampler = _sampler_of(dataset)
        if sampler is not None:
            _check_model(config.model.model_config, sampler)
            _resume(config, dataset, sampler)
    else:
        _for_evaluation(dataset)
    return original(config, mode, **options)


def _for_evaluation(dataset: Any) -> Any:
    sampler = _sampler_of(dataset)
    if sampler is not None and sampler.trains:
        raise ValueError("eval_dataset would read the training's rows. Write `phase: dev` in its data_loader.")
    return dataset


def _check_model(model: Any, sampler: RowSampler) -> None:
    from mindformers.core.context.build_context import is_legacy_model

    if not sampler.trains:
        raise ValueError("train_dataset would read the rows for evaluation. Remove phase from its data_loader.")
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
    first = 0 if config.ignore_data_skip else config.data_skip_steps or done
    if runner.sink_mode:  # MindSpore would go back to the start of a chunk.
        first -= first % runner.sink_size
        dataset.set_init_step(first)
    _Job.first = first
    _Job.skipped = first - done
    if done and not config.ignore_data_skip:
        if _Job.loaded is None:
            logger.info("The checkpoint has no state of xsampler, so a plan that has no seed goes on with the seed 0.")
        sampler.course.resume(_Job.loaded, None if config.data_skip_steps else first)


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


def _recover(original: Callable[..., int], epoch: int, step: int, epochs: int, dataset: Any, **options: Any) -> int:
    """After a card's fault, MindSpore tells the dataset a number of chunks, or the step inside an epoch."""
    sampler = _sampler_of(dataset)
    if sampler is None:
        return original(epoch, step, epochs, dataset, **options)
    sampler.course.steps_ahead += _Job.skipped
    _Job.skipped = 0
    has_chunks = options["dataset_sink_mode"] and options["sink_size"] > 0
    _Job.first = epoch * (options["sink_size"] if has_chunks else dataset.get_dataset_size()) + step
    sampler.restore(sampler.feed.state())  # So it believes the step that is asked for next.
    count = original(epoch, step, epochs, dataset, **options)
    dataset.set_init_step(_Job.first)
    return count


def _begin_saving(original: Callable[..., Any], monitor: Any, run_context: Any) -> Any:
    """After a recovery, the `step_num` that is saved may count some steps twice."""
    _Job.unsaved = _Job.first - int(monitor._append_step_num + run_context.original_args().cur_step_num)
    return original(monitor, run_context)


def _state_text(step: Any) -> str:
    sampler = _Job.sampler
    assert sampler is not None
    return json.dumps(sampler.course.state_before(int(step) + _Job.unsaved))


def _save_in_file(
    original: Callable[..., Any], monitor: Any, network: Any, path: str, extras: Any, *others: Any
) -> Any:
    """The state is an array of bytes, because the tools that merge and convert checkpoints keep only arrays."""
    if _Job.sampler is not None and "step_num" in extras:
        extras[_KEY] = ms.Tensor(np.frombuffer(_state_text(extras["step_num"]).encode(), np.uint8).copy())
    return original(monitor, network, path, extras, *others)


def _load_from_file(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    chosen = options.get("choice_func")
    if chosen and chosen("step_num"):
        options["choice_func"] = lambda name: name == _KEY or chosen(name)
    values = original(*arguments, **options)
    if "step_num" in values:
        _Job.loaded = json.loads(values.pop(_KEY).asnumpy().tobytes()) if _KEY in values else None
    return values


def _save_in_folder(original: Callable[..., Any], info: Any, path: str) -> Any:
    """Ours is written first, so a checkpoint that can be resumed always has it."""
    if _Job.sampler is not None:
        with replacing(os.path.join(os.path.dirname(path), _FILE)) as temporary:
            Path(temporary).write_text(_state_text(info.step_num))
    return original(info, path)


def _load_from_folder(original: Callable[..., Any], path: str) -> Any:
    ours = Path(path).with_name(_FILE)
    _Job.loaded = json.loads(ours.read_bytes()) if ours.exists() else None
    return original(path)


def install() -> None:
    from mindformers.core.callback.callback import CheckpointMonitor
    from mindformers.trainer import base_trainer, utils

    _wrap(base_trainer, "check_rules", _check_rules)
    _wrap(base_trainer.BaseTrainer, "create_eval_dataset", lambda make, *a, **k: _for_evaluation(make(*a, **k)))
    _wrap(CheckpointMonitor, "remove_redundancy", _save_in_file)  # Despite its name, it writes every such file.
    _wrap(CheckpointMonitor, "on_train_begin", _begin_saving)
    _wrap(utils, "load_checkpoint", _load_from_file)
    _wrap(base_trainer.CommonInfo, "save_common", _save_in_folder)
    _wrap(base_trainer.CommonInfo, "load_common", _load_from_folder)
    model = importlib.import_module("mindspore.train.model")
    if hasattr(model, "_calc_cb_initial_step"):
        _wrap(model, "_calc_cb_initial_step", _recover)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(lambda *args, **options: wrapper(original, *args, **options)))
