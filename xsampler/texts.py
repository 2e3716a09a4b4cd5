"""Arrays of text whose memory is in proportion to the text.

NumPy pads each string to the longest, at 4 bytes a character. So one name of 12,000 characters among 200,000 short ones
would take 9 GiB. Such text is held as `str` objects instead.
"""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

_SMALL = 1 << 22  # Up to this many characters, padding does no harm.
_MOST_PADDING = 16  # Above that, the padded text may be this many times as long as the text itself.
_MOST_DIMENSIONS = 8  # No argument has nearly so many.


def text_array(texts: Sequence[str]) -> np.ndarray:
    """NumPy's usual array of text, or an array of objects if the usual one would be mostly padding."""
    exact = not any(text.endswith("\0") for text in texts)  # NumPy takes a final NUL for padding.
    return np.array(texts, dtype=str if exact and _pads_little(texts) else object)


def holds_text(value: Any) -> bool:
    """Whether a list or tuple has text in it, or in the lists inside it."""
    level = value if isinstance(value, (list, tuple)) else ()
    for _ in range(_MOST_DIMENSIONS):
        kinds = set(map(type, level))
        if any(issubclass(kind, (str, bytes)) for kind in kinds):
            return True
        if not any(issubclass(kind, (list, tuple)) for kind in kinds):
            break
        level = [inner for entry in level if isinstance(entry, (list, tuple)) for inner in entry]
    return False


def as_array(value: Any) -> np.ndarray:
    """The values of `np.asarray(value)`, but as objects if they are text that would be mostly padding."""
    if not holds_text(value):
        return np.asarray(value)
    cells = np.array(value, dtype=object)
    if not all(isinstance(cell, (str, int, float, np.number, np.bool_)) for cell in cells.flat):
        return cells
    texts = [(cell if isinstance(cell, str) else str(cell)).rstrip("\0") for cell in cells.flat]
    return np.asarray(value) if _pads_little(texts) else np.array(texts, dtype=object).reshape(cells.shape)


def _pads_little(texts: Sequence[str]) -> bool:
    return len(texts) * max(map(len, texts), default=0) <= max(_SMALL, _MOST_PADDING * sum(map(len, texts)))
