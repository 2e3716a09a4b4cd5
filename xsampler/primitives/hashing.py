"""Integer hashing: the only source of randomness in xsampler.

Library generators may change between versions, and these streams may not. The mixer is SplitMix64's (Steele, Lea and
Flood, 2014). It is not for cryptography. Every constant names its dtype, because NumPy 1 and 2 promote `uint64`
differently beside a Python integer.
"""

from __future__ import annotations

import hashlib

import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))
_LAST_SHIFT = np.uint64(31)


def derive_key(*parts: int | str) -> int:
    """Mix seeds, epochs and names of purposes into a 64-bit key; (0, 1) is unrelated to (1, 0)."""
    text = "".join(f"{len(part)}'{part}" if isinstance(part, str) else f"{int(part)}," for part in parts)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")


def hashes(key: int | np.ndarray, counters: np.ndarray) -> np.ndarray:
    """A random `uint64` for each counter. An array of keys is broadcast against the counters."""
    unsigned = counters.view(np.uint64) if counters.dtype == np.int64 else counters.astype(np.uint64, copy=False)
    state: np.ndarray = unsigned * _GOLDEN + np.asarray(key, dtype=np.uint64)
    spare = np.empty_like(state)
    for shift, multiplier in _ROUNDS:
        state ^= np.right_shift(state, shift, out=spare)
        state *= multiplier
    state ^= np.right_shift(state, _LAST_SHIFT, out=spare)
    return state


def rewound(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Keys that hash the counter `count + i` as these hash `i`."""
    moved: np.ndarray = keys - counts.astype(np.uint64) * _GOLDEN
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
