"""MindFormers batches by itself, so the loader gives rows.

A `Sequential` plan over the places in an epoch tells MindSpore's pipeline which step comes next. `Course` fills it.
"""

from __future__ import annotations

import functools
from typing import Any, Iterator, Mapping, Sequence

import mindspore.dataset as ds
from mindformers.tools.logger import logger

from xsampler import Concatenated, Plan, Sequential, pack
from xsampler.backend import Position, Share, flag, integer, most_pieces, passes, row_shape, shown, warn

from ..cursor import Cursor
from ..own_rows import OwnRows
from ..samplers import Sampler
from .columns import Columns
from .course import Course
from .sources import indices_of, part_of, plan_and_sources

# MindFormers passes these to every loader.
_NOT_NEEDED = {"dataset_dir", "num_parallel_workers", "python_multiprocessing", "shuffle"}


class XSamplerDataLoader:
    """The `data_loader` of MindFormers' `CausalLanguageModelDataset`, for `Chunked`, `Packed` and blends of them.

    Calling it gives a MindSpore dataset of rows. An epoch's last global batch is left out if it is incomplete.

    Args:
        data: A source, or a dict of sources by name. A source is a path, a glob or a list of them. Each path is the
            prefix of a `.bin` and an `.idx` file, or a table with `input_ids` and perhaps `labels`: a JSON Lines,
            Parquet or Arrow file, or a folder from `save_to_disk`.
        plan: The plan, as `from_config` takes it. Its `lengths` names an entry of `data`. Its `max_tokens` must be the
            model's `seq_length`. If it has no seed, it takes the job's.
        split: The proportions of each file's samples for "train", "dev" and "test", such as `[98, 2]` or "98,1,1".
        phase: Which of those three to read. "dev" and "test" are for evaluation: each pass reads epoch 0, and the
            labels are not shifted.
        reblend: Whether the job may resume from a checkpoint that has another blend.
        adapt: Whether it may also resume with samples appended to a source, or with another `max_tokens` in `Chunked`.
        banned: Samples to leave out of the training: a list of indices, or a dict of such lists by source. Padding
            takes their place.
        create_compressed_eod_mask: Whether to give `actual_seq_len`, which keeps the samples of a row apart. With
            `Packed`, you must set this or `create_attention_mask`, even if only to False.
        compressed_eod_mask_length: The length of that column, which is the most sequences in a row. By default it is
            128, or more if the plan needs more.
        create_attention_mask: Whether to give a whole `attention_mask` instead.
        pad_token_id: The token that fills the rest of each row.
        column_names: MindFormers passes its `input_columns`.
        batch_size: MindFormers passes this shard's rows in a step.
        num_shards: MindFormers passes the data-parallel size, or None under `full_batch`.
        shard_id: MindFormers passes the data-parallel rank.
    """

    def __new__(
        cls,
        data: Any,
        plan: Mapping[str, Any],
        *,
        split: Any = None,
        phase: str = "train",
        reblend: bool = False,
        adapt: bool = False,
        banned: Sequence[int] | Mapping[str, Sequence[int]] = (),
        create_compressed_eod_mask: bool | None = None,
        compressed_eod_mask_length: int | None = None,
        create_attention_mask: bool | None = None,
        pad_token_id: int = 0,
        column_names: Sequence[str] | None = None,
        batch_size: int = 1,
        num_shards: int | None = None,
        shard_id: int | None = None,
        **others: Any,
    ) -> Any:
        for name in sorted(others.keys() - _NOT_NEEDED):
            raise ValueError(f"data_loader has the key {shown(name)}, which would be ignored. Remove it.")
        trains = phase == "train"
        masks = {
            "create_compressed_eod_mask": create_compressed_eod_mask,
            "create_attention_mask": create_attention_mask,
        }
        compressed, dense = (value is not None and flag(name, value) for name, value in masks.items())
        pad = integer("pad_token_id", pad_token_id, 0, 2**31 - 1)
        job_seed = ds.config.get_seed() if others else 0  # If MindFormers is the caller, it has just set that seed.
        gives_labels = not column_names or not {"labels", "loss_mask"}.isdisjoint(column_names)
        built, sources = plan_and_sources(plan, data, part_of(split, phase), job_seed, gives_labels or not trains)
        if row_shape(built)[0] > 1:
            raise ValueError(
                "MindFormers batches the rows itself, and a plan with rows could give empty ones. Remove rows."
            )
        most_ends = _mask_length(built, compressed_eod_mask_length) if compressed else 0
        columns = Columns(column_names, most_ends, dense, shifts=trains)
        if not columns.keeps_apart and _packs_whole_samples(built):
            attends = "Packed samples will attend to each other. Set create_compressed_eod_mask to true."
            if set(masks.values()) == {None}:
                raise ValueError(f"{attends} If you want no mask, set it to false.")
            warn(attends)

        numbers = Sequential(len(built), batch_size)
        banned = indices_of(banned, sources) if trains else ()
        course = Course(built, batch_size * (num_shards or 1), reblend=reblend, adapt=adapt, banned=banned)
        sampler = RowSampler(numbers, num_shards=num_shards or 1, shard_id=shard_id or 0, tail="drop")
        sampler.course = course
        sampler.columns = columns.names
        sampler.trains = trains
        reads = ", ".join(f"{name} {times:.3g} times" for (name, _), times in zip(sources, passes(built, 0)))
        logger.info(f"An epoch of the phase {phase} has {len(built):,} rows. It reads {reads}.")
        dataset = Concatenated([source for _, source in sources])
        rows = functools.partial(_rows, course, trains, dataset, columns, pad)
        return _Rows(sampler, columns.names, lambda: rows)


def _mask_length(plan: Plan, given: int | None) -> int:
    needed = most_pieces(plan)
    if given is None:
        return max(128, needed)
    if integer("compressed_eod_mask_length", given, 1, 2**31 - 1) < needed:
        raise ValueError(
            f"A row may have up to {needed} sequences, but compressed_eod_mask_length is {given}. Raise it to "
            f"{needed}, or remove it."
        )
    return given


def _packs_whole_samples(plan: Plan) -> bool:
    return plan.traits.fingerprint_parts["kind"] == "packed" or any(map(_packs_whole_samples, plan.traits.children))


def _rows(course: Course, trains: bool, dataset: Any, columns: Columns, pad: int, share: Share) -> Iterator[Any]:
    width = row_shape(course.plan)[1]
    earlier = share.position.epoch * share.length if trains else 0
    for numbers in share.lists():
        index, place = divmod(numbers[0], course.global_batch)
        for row in course.rows(earlier + index, range(place, place + len(numbers))):
            packed = pack([dataset[sample] for sample in row], width, pad_value=pad, labels=True)
            yield columns({name: array[0] for name, array in packed.items()})


class RowSampler(Sampler):
    """The user does not hold this sampler, and cannot call `set_epoch`. So each new iterator moves it."""

    course: Course
    columns: list[str]
    trains: bool
    first = 0  # the dataset's step at which the training has begun, or has begun again after a fault
    skipped = 0  # by how many steps the dataset is ahead of the training, as after `data_skip_steps`
    _moves_itself = True
    _start = 0
    _asked = (0, 0)  # the last `set_init_step`, and the restores before it
    _reading: Cursor | None = None

    def _init_step_for(self, asked: int, reading: Cursor) -> int:
        """Go to the step that was newly asked for, or else past the epochs that were read whole.

        A recovery restores the sampler, and may then ask for step 0 or for the same step again.
        """
        self.course.begin(asked)
        length = self.steps_per_epoch
        if asked not in (0, self._asked[0]) or self.feed.jumps != self._asked[1]:
            self._start = asked
        elif self._reading and self._reading.report:
            self._start = max(self._start, (self._start + self._reading.report.count) // length * length)
        self._asked = asked, self.feed.jumps
        self._reading = reading
        epoch, index = divmod(self._start, length)
        self.feed.go_to(self.share(Position(epoch)).position_before(index))
        return self._start

    def _recover(self, step: int) -> None:
        self.course.steps_ahead += self.skipped
        self.first, self.skipped = step, 0
        self.restore(self.feed.state())  # So it believes the step that is asked for next.


class _Rows(OwnRows):
    rows_are_batches = False
