"""Token files for tests that run without Megatron. `tests/projects` checks that its builder writes the same bytes."""

import struct
from pathlib import Path

import numpy as np


def write_tokens(prefix, documents):
    lengths = np.array([len(document) for document in documents], "<i4")
    starts, edges = 2 * (np.cumsum(lengths, dtype="<i8") - lengths), np.arange(len(lengths) + 1, dtype="<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(edges))
    Path(f"{prefix}.idx").write_bytes(header + lengths.tobytes() + starts.tobytes() + edges.tobytes())
    Path(f"{prefix}.bin").write_bytes(np.array([token for one in documents for token in one], "<u2").tobytes())
    return prefix
