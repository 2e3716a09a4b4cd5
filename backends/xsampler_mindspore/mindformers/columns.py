"""A packed batch as the columns of MindFormers' own loader."""

from __future__ import annotations

from typing import Mapping, Sequence

import numpy as np

from xsampler.backend import NO_LABEL, shown

PLAIN = ("input_ids", "labels", "loss_mask", "position_ids")
MASKS = ("actual_seq_len", "attention_mask")


class Columns:
    """A function from one row of `pack` to the named columns.

    Args:
        names: The job's `input_columns`.
        most_ends: The length of `actual_seq_len`, or 0 if there is none.
        dense: Whether the default names have `attention_mask`.
        shifts: Whether to shift the labels and their mask. In an evaluation, MindFormers' metric does that itself.
    """

    def __init__(self, names: Sequence[str] | None, most_ends: int, dense: bool, shifts: bool) -> None:
        compressed = most_ends > 0
        self.names = list(names or (*PLAIN, *([MASKS[0]] if compressed else [MASKS[1]] * dense)))
        self._most_ends = most_ends
        self._shifts = shifts
        if not set(self.names) <= {*PLAIN, *MASKS}:
            raise ValueError(f"input_columns is {shown(self.names)}. Pass some of {[*PLAIN, *MASKS]}.")
        # With this flag, MindFormers adds each row's offset to the last column. Nothing else does.
        if compressed != (MASKS[0] in self.names) or MASKS[0] in self.names[:-1]:
            raise ValueError(
                f"input_columns is {self.names}, and create_compressed_eod_mask is {compressed}. Set it to True if, "
                "and only if, the last column is actual_seq_len."
            )
        self.keeps_apart = any(name in MASKS for name in self.names)
        if dense and not self.keeps_apart:
            raise ValueError("create_attention_mask is True, but input_columns lacks attention_mask. Add it there.")

    def __call__(self, row: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]:
        return tuple(self._column(name, row).astype(np.int32) for name in self.names)

    def _column(self, name: str, row: Mapping[str, np.ndarray]) -> np.ndarray:
        segments, width = row["segments"], len(row["segments"])
        if name == "input_ids":
            return row["tokens"]
        if name in ("labels", "loss_mask"):
            labels = np.append(row["labels"][1:], NO_LABEL) if self._shifts else row["labels"]
            return labels if name == "labels" else labels != NO_LABEL
        if name == "attention_mask":  # 1 hides a token.
            return np.asarray(~np.tril(segments[:, None] == segments)[None])
        ends = np.flatnonzero(np.diff(segments)) + 1
        if name == "position_ids":  # Where tokens attend across samples, their positions must count on.
            starts = np.repeat([0, *ends], np.diff([0, *ends, width]))
            return np.arange(width) - starts * self.keeps_apart  # type: ignore[no-any-return]
        # For `Chunked`, the length is a forecast. Its worst case is often past the 2,048 that flash attention takes.
        if len(ends) >= self._most_ends:
            raise ValueError(
                f"A row has {len(ends) + 1} sequences, but compressed_eod_mask_length is {self._most_ends}. Raise it, "
                "and resume from the last checkpoint."
            )
        return np.append(ends, [width] * (self._most_ends - len(ends)))
