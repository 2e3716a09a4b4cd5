"""The alpha channel of a TIFF file, which OpenCV treats unlike that of any other format."""

from __future__ import annotations

import struct
from typing import NamedTuple

_EXTRA_SAMPLES = 338  # the tag that says what the channels after the colours mean
_MULTIPLIED, _SEPARATE = 1, 2  # its values for alpha: whether the stored colours are multiplied by it
_INTEGERS = {1: "B", 3: "H", 4: "I", 16: "Q"}  # a tag's types
# By the file's first bytes: the byte order, and the types of a count of tags and of an offset. The last are BigTIFF.
_LAYOUTS = {
    b"II*\0": ("<", "H", "I"),
    b"MM\0*": (">", "H", "I"),
    b"II+\0": ("<", "Q", "Q"),
    b"MM\0+": (">", "Q", "Q"),
}


class Alpha(NamedTuple):
    """What the first image of a TIFF file says of its alpha channel, and where it says so."""

    multiplied: bool
    place: int
    code: str  # for `struct`

    def called_multiplied(self, content: bytes) -> bytearray:
        """A copy of the file whose tag says that the colours are multiplied by alpha. OpenCV then leaves them alone."""
        changed = bytearray(content)
        struct.pack_into(self.code, changed, self.place, _MULTIPLIED)
        return changed


def alpha_of(content: bytes) -> Alpha | None:
    """None for a file that is not a TIFF, has no alpha, or is damaged. The decoder reports damage."""
    if content[:4] not in _LAYOUTS:
        return None
    order, count, offset = _LAYOUTS[content[:4]]
    width, entry = struct.calcsize(order + offset), struct.Struct(f"{order}HH{offset}{offset}")
    try:
        (start,) = struct.unpack_from(order + offset, content, width)
        (tags,) = struct.unpack_from(order + count, content, start)
        for number in range(tags):
            place = start + struct.calcsize(order + count) + number * entry.size
            tag, kind, values, elsewhere = entry.unpack_from(content, place)
            if tag == _EXTRA_SAMPLES and kind in _INTEGERS:
                code = order + _INTEGERS[kind]
                place = place + entry.size - width if values * struct.calcsize(code) <= width else elsewhere
                (meaning,) = struct.unpack_from(code, content, place)
                return Alpha(meaning == _MULTIPLIED, place, code) if meaning in (_MULTIPLIED, _SEPARATE) else None
    except (struct.error, OverflowError):
        pass
    return None
