"""The seeds for augmentation. They are a stream too, and must never change."""

from __future__ import annotations

import hashlib
import struct

import numpy as np

from ..ragged import ranges
from .hashing import derive_key, hashes

_TWO_NUMBERS, _EIGHT_SEEDS = struct.Struct("<QQ"), struct.Struct("<8I")

# Which of the eight seeds from `spread` each user gets.
PYTHON, NUMPY, TORCH, MINDSPORE, OPENCV, RESEED, COLLATE, NEXT = range(8)


def batch_keys(fingerprint: str, epoch: int, numbers: np.ndarray, echoes: np.ndarray) -> np.ndarray:
    """A 64-bit key for each of a plan's batches, each in one of its echoes."""
    return hashes(hashes(derive_key("seeds", fingerprint, epoch), numbers), echoes)


def draw_seeds(keys: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A seed below 2**32 for `sizes` places of each batch, from the place `starts` on."""
    seeds: np.ndarray = hashes(np.repeat(keys, sizes), ranges(starts, sizes)) >> np.uint64(32)
    return seeds.view(np.int64)


def spread(seed: int, purpose: int) -> tuple[int, ...]:
    """Eight unrelated seeds from one. NumPy, torch and MindSpore have the same generator, so none may share a seed."""
    return _EIGHT_SEEDS.unpack(hashlib.sha256(_TWO_NUMBERS.pack(seed, purpose)).digest())


def part_seed(key: int) -> int:
    """The seed for work on a whole batch."""
    return key >> 32


def augmentation_seed(seed: int, depth: int) -> int:
    """The seed of an `Augmented` that has `depth - 1` others inside it. No two may draw the same numbers."""
    return seed if depth == 1 else spread(seed, depth)[NEXT]


def opencv_seed(seed: int) -> int:
    """OpenCV takes a signed number."""
    return seed >> 1
