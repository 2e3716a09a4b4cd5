"""A folder's listing kept in a file, and used only while every folder in it is unchanged."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import stat

from ..system.stack import warn
from ..system.storage import FilePath, load_arrays, replacing, save_arrays
from .folder_scan import Listing, entries, scan, stamp

_KIND = "folder cache"


def cached_listing(root: str, cache: FilePath | None) -> Listing:
    if not os.path.isdir(root):
        error = NotADirectoryError if os.path.exists(root) else FileNotFoundError
        raise error(f"root={root!r} is not a folder. Pass the folder that holds a subfolder for each class.")
    if cache is None:
        return scan(root)
    cache = os.path.expanduser(cache)
    if os.path.isdir(cache):
        raise ValueError(f"cache={os.fspath(cache)!r} is a folder. Pass the name of a file.")
    with contextlib.suppress(OSError, ValueError, TypeError):
        listing = Listing(**load_arrays(cache, _KIND))
        if _is_current(root, listing):
            return listing
    listing = scan(root)
    try:
        _keep_other_file(os.fspath(cache))
        save_arrays(cache, _KIND, listing._asdict())
    except OSError as error:
        warn(f"Cannot write the cache ({error}), so the folder will be scanned every time.")
    return listing


def _is_current(root: str, listing: Listing) -> bool:
    same = [
        before and before == stamp(os.path.join(root, folder))
        for folder, before in zip(listing.folders.tolist(), listing.stamps.tolist())
    ]
    if not same[0]:  # Writing the cache into the root changes the root's stamp, so compare its entries instead.
        classes, images = entries(root)
        same[0] = classes == listing.classes.tolist() and (
            bool(classes) or images == [listing.path(index) for index in range(listing.counts[0])]
        )
    return all(same)


def _keep_other_file(path: str) -> None:
    """Copy the file before it is replaced, unless it is surely a cache. The user may have named it by mistake."""
    if not os.path.isfile(path):
        return
    with open(path, "rb") as file:
        start = file.read(512)
        if not start or _KIND.encode("utf-32-le") in start:
            return
        state = hashlib.sha256(start)
        for block in iter(lambda: file.read(1 << 20), b""):
            state.update(block)
        copy = f"{path}.{state.hexdigest()[:8]}.bak"
        file.seek(0)
        # A file of this name may be a copy that was cut short, so it is written anew.
        with replacing(copy) as temporary, open(temporary, "wb") as kept:
            with contextlib.suppress(OSError):  # A private file stays private, where the file system has modes.
                os.chmod(temporary, stat.S_IMODE(os.fstat(file.fileno()).st_mode) | stat.S_IRUSR | stat.S_IWUSR)
            shutil.copyfileobj(file, kept)
    warn(f"{path!r} was not a folder cache, and is replaced by one. A copy is in {copy!r}.")
