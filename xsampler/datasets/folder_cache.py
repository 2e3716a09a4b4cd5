"""A folder's listing kept in a file, and used only while every folder in it is unchanged."""

from __future__ import annotations

import contextlib
import os

from ..environment import warn
from ..files import FilePath, check_replaceable, load_arrays, save_arrays
from .folder_scan import Listing, entries, scan, stamp

_KIND = "folder cache"


def cached_listing(root: str, cache: FilePath | None) -> Listing:
    if not os.path.isdir(root):
        error = NotADirectoryError if os.path.exists(root) else FileNotFoundError
        raise error(f"root={root!r} is not a folder. Pass the folder that holds a subfolder for each class.")
    if cache is None:
        return scan(root)
    check_replaceable(cache, _KIND)  # Say so before a long scan.
    with contextlib.suppress(OSError, ValueError, TypeError):
        listing = Listing(**load_arrays(cache, _KIND))
        if _is_current(root, listing):
            return listing
    listing = scan(root)
    try:
        save_arrays(cache, _KIND, listing._asdict())
    except OSError as error:
        warn(f"Cannot write the cache ({error}), so the folder will be scanned every time. Pass another path.")
    return listing


def _is_current(root: str, listing: Listing) -> bool:
    same = [
        before and before == stamp(os.path.join(root, folder))
        for folder, before in zip(listing.folders.tolist(), listing.stamps.tolist())
    ]
    if not same[0]:  # Writing the cache into the root changes the root's stamp, so compare its entries instead.
        classes, images = entries(root)
        listed = [] if classes else [listing.path(index) for index in range(listing.counts[0])]
        same[0] = classes == listing.classes.tolist() and images == listed
    return all(same)
