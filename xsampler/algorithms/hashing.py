"""Integer hashing: the source of all randomness in xsampler, but for the copy of torch's own shuffle.

Library generators may change between versions, and these streams may not. It is not for cryptography.
"""

from __future__ import annotations

import hashlib

import numpy as np

from .constants import HASH_LAST_SHIFT, HASH_ROUNDS, HASH_STEP


def derive_key(*parts: int | str) -> int:
    """Mix seeds, epochs and names of purposes into a 64-bit key; (0, 1) is unrelated to (1, 0)."""
    text = "".join(f"{len(part)}'{part}" if isinstance(part, str) else f"{int(part)}," for part in parts)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")


def hashes(key: int | np.ndarray, counters: np.ndarray) -> np.ndarray:
    """A random `uint64` for each counter. An array of keys is broadcast against the counters."""
    unsigned = counters.view(np.uint64) if counters.dtype == np.int64 else counters.astype(np.uint64, copy=False)
    state: np.ndarray = unsigned * HASH_STEP + np.asarray(key, dtype=np.uint64)
    spare = np.empty_like(state)
    for shift, multiplier in HASH_ROUNDS:
        state ^= np.right_shift(state, shift, out=spare)
        state *= multiplier
    state ^= np.right_shift(state, HASH_LAST_SHIFT, out=spare)
    return state


def rewound(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """New keys, for which `hashes(new, count + i)` equals `hashes(old, i)`."""
    moved: np.ndarray = keys - counts.astype(np.uint64) * HASH_STEP
    return moved


def digest(*parts: str | np.ndarray) -> str:
    """Sixteen hex digits for some text and numbers, whatever the width and byte order they are held in."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, str):
            state.update(f"{len(part)}'{part}".encode("utf-8", "surrogatepass"))
            continue
        state.update(f"{part.size},".encode())
        flat, kind = part.reshape(-1), "<f8" if part.dtype.kind == "f" else "<i8"
        for start in range(0, flat.size, 1 << 16):
            state.update(flat[start : start + (1 << 16)].astype(kind).tobytes())
    return state.hexdigest()[:16]


def narrow_digest(array: np.ndarray) -> str:
    """A digest of what `narrow_amounts` gives. `digest` would widen every number to 8 bytes, which is slow."""
    return hashlib.sha256(array.data).hexdigest()[:16]
