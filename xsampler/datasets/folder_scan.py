"""Listing the images of a folder of classes, in torchvision's order."""

from __future__ import annotations

import errno
import os
import sys
import time
from typing import Iterable, Iterator, NamedTuple

import numpy as np

from ..algorithms.hashing import derive_key
from ..arguments import check_listed_size, shown, text_array
from ..ragged import arange

EXTENSIONS = (".bmp", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
_CLOCK_STEP_NS = 2 * 10**9  # Some file systems keep times only to the nearest 2 seconds.


class Listing(NamedTuple):
    """A folder's images, held in arrays.

    A list of a million strings would be copied page by page into every forked worker.
    """

    classes: np.ndarray  # empty if the images lie in the root itself
    counts: np.ndarray
    paths: np.ndarray  # the bytes of all paths below the root, end to end
    path_edges: np.ndarray
    folders: np.ndarray  # every folder that was read, the root first
    stamps: np.ndarray

    def path(self, index: int) -> str:
        return os.fsdecode(self.paths[self.path_edges[index] : self.path_edges[index + 1]].tobytes())

    def labelled(self, root: str) -> tuple[list[str], np.ndarray]:
        """The names of the classes, and each image's number among them. A root with no subfolders is one class."""
        names = self.classes.tolist() or [os.path.basename(os.path.abspath(root))]
        return names, np.repeat(arange(len(names)), self.counts)


def scan(root: str) -> Listing:
    stamps = {"": stamp(root)}
    classes, loose = entries(root)
    if classes and loose:
        raise ValueError(
            f"{root!r} has class folders, but {len(loose):,} of its images are in none of them, such as "
            f"{shown(loose[0])}. Move those out of it, or pass a new folder with links to the class folders. If they "
            "are samples, move them into a class folder, which makes it another dataset."
        )
    counts: list[int] = []
    paths: list[bytes] = []
    for name in _with_progress(classes) if classes else [""]:
        found = sorted(_walk(root, name, stamps)) if classes else [("", loose)]
        images = [os.fsencode(f"{folder}/{file}".lstrip("/")) for folder, files in found for file in files]
        if not images:
            way_out = (
                "Remove the folder, or add its images" if classes else "Pass a folder with a subfolder for each class"
            )
            raise ValueError(f"{os.path.join(root, name)!r} holds no image ({' '.join(EXTENSIONS)}). {way_out}.")
        counts.append(len(images))
        paths += images
        check_listed_size(repr(root), len(paths))
    return Listing(
        text_array(classes),
        np.array(counts, dtype=np.int64),
        np.frombuffer(b"".join(paths), dtype=np.uint8),
        np.cumsum([0, *map(len, paths)], dtype=np.int64),
        text_array(list(stamps)),
        np.array(list(stamps.values()), dtype=np.uint64),
    )


def entries(folder: str) -> tuple[list[str], list[str]]:
    """A folder's subfolders and images, sorted. Hidden entries are left out, and so are links to a folder above."""
    subfolders, images = [], []
    here = ""
    with os.scandir(folder) as found:
        for entry in found:
            if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
                continue
            if entry.is_symlink() and os.path.isdir(entry.path):
                here = here or os.path.join(os.path.realpath(folder), "")
                if not here.startswith(os.path.join(os.path.realpath(entry.path), "")):
                    subfolders.append(entry.name)
            elif entry.is_dir(follow_symlinks=False):
                subfolders.append(entry.name)
            elif entry.name.lower().endswith(EXTENSIONS):
                images.append(entry.name)
    return sorted(subfolders), sorted(images)


def stamp(folder: str) -> int:
    """A number that changes with the folder's entries, and with the extensions that count as images.

    It is 0 if the folder changed so recently that another change could get the same time.
    """
    status = os.stat(folder)
    if abs(time.time_ns() - status.st_mtime_ns) < _CLOCK_STEP_NS:
        return 0
    return derive_key(status.st_ino, status.st_mtime_ns, status.st_ctime_ns, " ".join(EXTENSIONS)) or 1


def _walk(root: str, name: str, stamps: dict[str, int]) -> Iterator[tuple[str, list[str]]]:
    """Each folder of a class, with its images. Folders may nest more deeply than Python's calls can."""
    above, waiting = [os.path.realpath(root)], [(name, 1)]
    while waiting:
        folder, depth = waiting.pop()
        del above[depth:]
        path = os.path.join(root, folder)
        may_be_link = os.path.islink(path) or os.name == "nt"  # `islink` does not see a junction.
        real = os.path.realpath(path) if may_be_link else os.path.join(above[-1], os.path.basename(folder))
        if real in above:  # Links can also loop by way of each other.
            continue
        above.append(real)
        try:
            stamps[folder] = stamp(path)
            subfolders, images = entries(path)
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            raise OSError(
                error.errno,
                f"Folders nest {depth:,} deep in {os.path.join(root, name)!r}, so a path is longer than the system "
                "allows. Move the images higher up.",
            ) from None
        yield folder, images
        waiting += [(f"{folder}/{subfolder}", depth + 1) for subfolder in reversed(subfolders)]


def _with_progress(classes: list[str]) -> Iterable[str]:
    try:
        from tqdm import tqdm
    except ImportError:
        return classes
    on_terminal = bool(sys.stderr and sys.stderr.isatty())
    progress: Iterable[str] = tqdm(classes, "Scanning", unit="class", delay=1, leave=False, disable=not on_terminal)
    return progress
