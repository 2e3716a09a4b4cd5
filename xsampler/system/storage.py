"""Files of named arrays: `.npz` with a kind and a format number, no pickle, replaced in one step."""

from __future__ import annotations

import contextlib
import os
import uuid
from typing import Any, Iterator, Mapping, Union

import numpy as np

FilePath = Union[str, "os.PathLike[str]"]


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[str]:
    """A temporary name to write to. Readers see the old file or the new one, however many processes write at once."""
    path = os.path.realpath(os.path.expanduser(path))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    temporary = os.path.join(os.path.dirname(path), f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(temporary)


def save_arrays(path: FilePath, kind: str, format_number: int, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as temporary, open(temporary, "wb") as file:
        np.savez(file, kind=np.array(kind), format=np.array(format_number, dtype=np.int64), **arrays)
        file.flush()
        os.fsync(file.fileno())


def load_arrays(path: FilePath, kind: str, format_number: int) -> dict[str, np.ndarray]:
    """The arrays of a file of this kind. ValueError says what is wrong with any other file."""
    with open(os.path.expanduser(path), "rb") as file:
        try:
            with np.load(file, allow_pickle=False) as archive:
                arrays = {name: archive[name] for name in archive.files}
            found_kind, found_format = str(arrays.pop("kind")), int(arrays.pop("format"))
        except Exception as error:  # Damage surfaces as a dozen unrelated errors of zipfile, zlib and NumPy.
            raise ValueError(f"it is damaged, or is no {kind} file") from error
    if found_kind != kind:
        raise ValueError(f"it holds a {found_kind!r}, not a {kind}")
    if found_format != format_number:
        raise ValueError(f"it has format {found_format}, and this xsampler reads format {format_number}; upgrade it")
    return arrays
