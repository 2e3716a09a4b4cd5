"""Megatron's pair of files.

The `.bin` file is raw tokens. The `.idx` file has a header, and then arrays: each sequence's length as int32, its first
byte as int64, and the edges of the documents as int64. A multimodal file ends with one more byte for each sequence.
"""

from __future__ import annotations

import operator
import os
import struct
from typing import Any

import numpy as np

from ..files import FilePath
from .sliced import span_in

_HEADER, _MAGIC = struct.Struct("<9sQBQQ"), b"MMIDIDX\0\0"  # then the version, the type, and the two counts
_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 6: "<f8", 7: "<f4", 8: "<u2"}
_WAY_OUT = "Copy both files again, or build them again."
_AT_ONCE = 1 << 15  # These entries of the index stay in the processor's cache.


class TokenFile:
    """A dataset on the `.bin` and `.idx` files of Megatron, which MindFormers uses too.

    A sample is one stored sequence, as an array of the file's type. That is a whole document, unless the files were
    built with split sentences. The files are mapped, and only a draw's `span` is read. It pickles as its path.

    Args:
        prefix: The path of the two files. Their suffix may be left out.

    Attributes:
        prefix: The absolute path, with no suffix.
        lengths: The number of tokens in each sample, as a read-only array.
    """

    follows_spans = True

    def __init__(self, prefix: FilePath) -> None:
        self.prefix = prefix_of(prefix)
        index, self._path = _mapped(f"{self.prefix}.idx"), f"{self.prefix}.bin"
        count, kind = _read_header(index, f"{self.prefix}.idx")
        self.lengths = np.frombuffer(index.data, "<i4", count, _HEADER.size)
        self._starts = np.frombuffer(index.data, "<i8", count, _HEADER.size + 4 * count)
        self._type, self._bytes = np.dtype(kind), _mapped(self._path)
        wanted = self._checked_size()
        if len(self._bytes) != wanted:
            raise ValueError(
                f"{self._path!r} has {len(self._bytes):,} bytes, but its .idx file describes {wanted:,}. It is cut "
                f"short, or the two files are not a pair. {_WAY_OUT}"
            )

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> np.ndarray:
        place = operator.index(index) + len(self) * (index < 0)
        if not 0 <= place < len(self):
            raise IndexError(f"Index {index} is outside the {len(self)} samples of {self._path!r}.")
        tokens = np.frombuffer(self._bytes.data, self._type, self.lengths[place], self._starts[place])
        return tokens[span_in(index, len(tokens))].copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.prefix,)

    def __repr__(self) -> str:
        return f"TokenFile({self.prefix!r})"

    def _checked_size(self) -> int:
        """The bytes that the index describes. Each sample must start where the one before it ends.

        A plan never asks for a sample whose length has become 0, so a check at each read would not find it.
        """
        size = 0
        for first in range(0, len(self), _AT_ONCE):
            lengths, starts = self.lengths[first : first + _AT_ONCE], self._starts[first : first + _AT_ONCE]
            ends = starts + lengths.astype(np.int64) * self._type.itemsize
            wrong = (starts != np.append(size, ends[:-1])) | (lengths < 0)
            if wrong.any():
                raise ValueError(
                    f"{self.prefix + '.idx'!r} is damaged near sample {first + wrong.argmax()}. {_WAY_OUT}"
                )
            size = int(ends[-1])
        return size


def prefix_of(path: FilePath) -> str:
    whole = os.path.abspath(os.path.expanduser(path))
    return whole[:-4] if whole.endswith((".bin", ".idx")) and not os.path.exists(f"{whole}.idx") else whole


def names_token_files(path: FilePath) -> bool:
    """Whether a path is one of a pair, or their prefix. If the other file is missing, `TokenFile` says so."""
    prefix = prefix_of(path)
    found = [os.path.isfile(prefix + suffix) for suffix in (".idx", ".bin")]
    # Megatron keeps its cache in a folder that has the prefix as its name.
    return not os.path.isfile(prefix) and (all(found) if os.path.isdir(prefix) else any(found))


def _mapped(path: str) -> np.ndarray:
    if not os.path.isfile(path):
        raise FileNotFoundError(f"There is no file {path!r}. Pass the path that a .bin file and its .idx file share.")
    return np.asarray(np.memmap(path, np.uint8, "r")) if os.path.getsize(path) else np.empty(0, np.uint8)


def _read_header(index: np.ndarray, path: str) -> tuple[int, str]:
    header = index[: _HEADER.size].tobytes()
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise ValueError(f"{path!r} is not an index of Megatron's. Build it with an IndexedDatasetBuilder.")
    if len(header) < _HEADER.size:
        raise ValueError(f"{path!r} is cut short: it has only {len(header)} bytes. {_WAY_OUT}")
    _, version, code, count, edges = _HEADER.unpack(header)
    if version != 1 or code not in _TYPES:
        raise ValueError(
            f"{path!r} has version {version} and token type {code}. Build it as version 1, with type 1 to 8."
        )
    wanted = _HEADER.size + 12 * count + 8 * edges
    if len(index) not in (wanted, wanted + count):
        raise ValueError(
            f"{path!r} has {len(index):,} bytes, but its header describes {wanted:,}. It is cut short or damaged. "
            f"{_WAY_OUT}"
        )
    return count, _TYPES[code]
