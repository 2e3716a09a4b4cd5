"""Files of named arrays: `.npz` with a kind and a format number, no pickle, replaced in one step.

Format 1 has plain arrays. Format 2 is written only for an array of `str` objects. It stores that array as two: the
UTF-8 bytes of all its strings, end to end, and the places where each begins and ends.
"""

from __future__ import annotations

import contextlib
import os
from typing import Any, Iterator, Mapping, Union

import numpy as np

FilePath = Union[str, "os.PathLike[str]"]

_NEWEST_FORMAT = 2
_BYTES, _EDGES = ".utf8", ".edges"


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[str]:
    """A temporary name to write to. Readers see the old file or the new one, however many processes write at once."""
    path = os.path.realpath(os.path.expanduser(path))
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        raise OSError(f"{path!r} is a device or a pipe, and would be replaced by a file. Pass the name of a file.")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    temporary = os.path.join(os.path.dirname(path), f".xsampler-{os.urandom(16).hex()}.tmp")
    try:
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())  # Some file systems say only now that the disk is full.
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(temporary)


def check_replaceable(path: FilePath, kind: str) -> None:
    """Raise unless the path is free, empty, or a file of this kind. A damaged file of this kind may be replaced."""
    path = os.path.expanduser(path)
    if os.path.isdir(path):
        raise ValueError(f"{path!r} is a folder. Pass the name of a file for the {kind}.")
    if os.path.isfile(path):
        with open(path, "rb") as file:
            start = file.read(512)
        if start and kind.encode("utf-32-le") not in start:  # The kind is the archive's first array.
            raise ValueError(
                f"{path!r} is not a {kind}, and would be overwritten by one. Pass another path, or remove that file."
            )


def save_arrays(path: FilePath, kind: str, arrays: Mapping[str, np.ndarray]) -> None:
    check_replaceable(path, kind)
    stored: dict[str, Any] = {"kind": np.array(kind), "format": np.array(1, dtype=np.int64)}
    for name, array in arrays.items():
        if array.dtype.kind == "O":
            texts = [text.encode("utf-8", "surrogatepass") for text in array]
            stored[name + _BYTES] = np.frombuffer(b"".join(texts), dtype=np.uint8)
            stored[name + _EDGES] = np.cumsum([0, *map(len, texts)], dtype=np.int64)
            stored["format"] = np.array(2, dtype=np.int64)
        else:
            stored[name] = array
    with replacing(path) as temporary, open(temporary, "wb") as file:
        np.savez(file, **stored)


def load_arrays(path: FilePath, kind: str) -> dict[str, np.ndarray]:
    """The arrays of a file of this kind. ValueError says what is wrong with any other file."""
    with open(os.path.expanduser(path), "rb") as file:
        try:
            with np.load(file, allow_pickle=False) as archive:
                found_kind, found_format = str(archive["kind"]), int(archive["format"])
                if found_kind == kind and 1 <= found_format <= _NEWEST_FORMAT:
                    return _with_texts({name: archive[name] for name in set(archive.files) - {"kind", "format"}})
        except Exception as error:  # Damage surfaces as a dozen unrelated errors of zipfile, zlib and NumPy.
            raise ValueError(f"it is damaged, or is not a {kind} file") from error
    if found_kind != kind:
        raise ValueError(f"it holds a {found_kind!r}, not a {kind}")
    raise ValueError(f"it has format {found_format}, and this xsampler reads up to format {_NEWEST_FORMAT}; upgrade it")


def _with_texts(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    for name in [name[: -len(_BYTES)] for name in arrays if name.endswith(_BYTES)]:
        content, edges = arrays.pop(name + _BYTES).tobytes(), arrays.pop(name + _EDGES).tolist()
        if edges != sorted(edges) or (edges[0], edges[-1]) != (0, len(content)):
            raise ValueError(f"the edges of {name} do not fit its text")
        texts = [content[start:end].decode("utf-8", "surrogatepass") for start, end in zip(edges, edges[1:])]
        arrays[name] = np.array(texts, dtype=object)
    return arrays
