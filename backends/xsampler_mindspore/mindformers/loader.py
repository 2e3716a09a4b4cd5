"""MindFormers batches by itself, so the loader gives rows.

Each of the plan's batches is one row, and a `Sequential` plan over their numbers deals them to the shards. So a
global batch is a range of rows, whatever the number of cards.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, Callable, Iterator, Mapping, Sequence

from xsampler import Plan, Sequential, pack
from xsampler.backend import BaseStream, Position, Share, World, flag, integer, row_shape, shown, warn

from ..cursor import Cursor
from ..own_rows import OwnRows
from ..samplers import Sampler
from .columns import Columns
from .sources import plan_and_dataset

# MindFormers passes these to every loader.
_NOT_NEEDED = {"dataset_dir", "num_parallel_workers", "python_multiprocessing", "shuffle"}
_NO_SEED = (
    "The plan has a seed, but a plan inside it has none. MindFormers cannot save which seed that plan took. Write a "
    "seed on each plan that shuffles."
)


class XSamplerDataLoader:
    """The `data_loader` of MindFormers' `CausalLanguageModelDataset`, for `Chunked`, `Packed` and blends of them.

    Calling it gives a MindSpore dataset of rows. An epoch's last global batch is left out if it is incomplete.

    Args:
        data: A path, or a dict of paths by name. Each is the prefix of a `.bin` and an `.idx` file, or a table with
            `input_ids` and perhaps `labels`: a JSON Lines, Parquet or Arrow file, or a folder from `save_to_disk`.
        plan: The plan, as `from_config` takes it. Its `lengths` names an entry of `data`. Its `max_tokens` must be the
            model's `seq_length`.
        create_compressed_eod_mask: Whether to give `actual_seq_len`, which keeps the samples of a row apart. With
            `Packed`, you must set this or `create_attention_mask`, even if only to False.
        compressed_eod_mask_length: The length of that column, which is the most sequences in a row.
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
        create_compressed_eod_mask: bool | None = None,
        compressed_eod_mask_length: int = 128,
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
        masks = {
            "create_compressed_eod_mask": create_compressed_eod_mask,
            "create_attention_mask": create_attention_mask,
        }
        compressed, dense = (value is not None and flag(name, value) for name, value in masks.items())
        columns = Columns(column_names, compressed, dense, compressed_eod_mask_length)
        built, dataset = plan_and_dataset(plan, data)
        if not columns.keeps_apart and _packs_whole_samples(built):
            attends = "Packed samples will attend to each other. Set create_compressed_eod_mask to true."
            if set(masks.values()) == {None}:
                raise ValueError(f"{attends} If you want no mask, set it to false.")
            warn(attends)
        # MindFormers saves no state of ours, so a resume cannot tell which defaults its run began with. So the old ones
        # always hold here, and a fresh run must not depend on them.
        plan_in_use = built.take_over({}, {})
        if row_shape(built)[0] > 1:
            raise ValueError(
                "MindFormers batches the rows itself, and a plan with rows could give empty ones. Remove rows."
            )
        numbers = Sequential(len(built), batch_size)
        count, step = numbers.dataset_size, batch_size * (num_shards or 1)
        if count < step:
            raise ValueError(f"The plan has {count} rows, fewer than a global batch of {step}. Use a smaller batch.")
        sampler = _Sampler(numbers, num_shards=num_shards or 1, shard_id=shard_id or 0, tail="drop")
        sampler.check_fresh_run = functools.partial(_check_fresh_run, built, plan_in_use)
        pad = integer("pad_token_id", pad_token_id, 0, 2**31 - 1)
        rows = functools.partial(_rows, plan_in_use, dataset, columns, pad)
        return _Rows(sampler, columns.names, lambda: rows)


def _check_fresh_run(built: Plan, plan_in_use: Plan) -> None:
    """The sampler's own plan only counts rows, so it does not know the faults of the plan that fills them."""
    if plan_in_use.fingerprint != built.fingerprint:
        raise ValueError(_NO_SEED)
    BaseStream(built, World(0, 1)).feed.check_fresh_run()


def _packs_whole_samples(plan: Plan) -> bool:
    return plan.traits.fingerprint_parts["kind"] == "packed" or any(map(_packs_whole_samples, plan.traits.children))


def _rows(plan: Plan, dataset: Any, columns: Columns, pad: int, share: Share) -> Iterator[Any]:
    width, epoch = row_shape(plan)[1], share.position.epoch
    for number in itertools.chain.from_iterable(share.lists()):
        packed = pack([dataset[index] for index in plan.batch(epoch, number)], width, pad_value=pad, labels=True)
        yield columns({name: array[0] for name, array in packed.items()})


class _Sampler(Sampler):
    """Nobody holds this sampler, so nobody calls `restore` or `set_epoch`. Each new iterator moves it instead."""

    moves_itself = True
    check_fresh_run: Callable[[], None]
    _asked, _start = 0, 0
    _reading: Cursor | None = None

    def move_for(self, asked: int, reading: Cursor) -> int:
        """Go to the step that `set_init_step` has newly asked for, or else past the epochs that were read whole."""
        if not asked and not self._start:
            self.check_fresh_run()
        length = self.steps_per_epoch
        if asked not in (0, self._asked):
            self._start = asked
        elif self._reading and self._reading.report:
            self._start = max(self._start, (self._start + self._reading.report.count) // length * length)
        self._asked, self._reading = asked, reading
        epoch, index = divmod(self._start, length)
        self.feed.go_to(self.share(Position(epoch)).position_before(index))
        return self._start


class _SelfMoving(Cursor):
    def init_step_for(self, stream: Any, asked: int) -> int:
        step: int = stream.move_for(asked, self)
        return step


class _Rows(OwnRows):
    rows_are_batches = False
    cursor_class = _SelfMoving
