"""Token files for tests that run without Megatron. `tests/projects` checks that its builder writes the same bytes."""

import struct
from pathlib import Path

import numpy as np

import xsampler as xs


def write_tokens(prefix, documents):
    lengths = np.array([len(document) for document in documents], "<i4")
    starts, edges = 2 * (np.cumsum(lengths, dtype="<i8") - lengths), np.arange(len(lengths) + 1, dtype="<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(edges))
    Path(f"{prefix}.idx").write_bytes(header + lengths.tobytes() + starts.tobytes() + edges.tobytes())
    Path(f"{prefix}.bin").write_bytes(np.array([token for one in documents for token in one], "<u2").tobytes())
    return prefix


TOKEN_TYPES = [np.uint8, np.int8, np.int16, np.int32, np.int64, np.float64, np.float32, np.uint16]


def check_builder(builder_class, prefix, kind, multimodal=False):
    """`TokenFile` reads what a real builder writes, and `write_tokens` writes the same."""
    largest = int(np.iinfo(kind).max) if np.dtype(kind).kind != "f" else 2**24
    documents = [[1, 2, largest], [], [4], list(range(100))]
    builder = builder_class(f"{prefix}.bin", kind, multimodal)
    for document in documents:
        builder.add_document(np.array(document, kind), [len(document)], [0] if multimodal else None)
    builder.finalize(f"{prefix}.idx")
    file = xs.TokenFile(prefix)
    assert [sample.tolist() for sample in file] == documents and file[0].dtype == kind
    assert file[xs.Draw(3, 0, span=slice(7, 9))].tolist() == [7, 8]
    if kind is np.uint16 and not multimodal:
        write_tokens(f"{prefix}-ours", documents)
        for suffix in (".bin", ".idx"):
            assert Path(f"{prefix}-ours{suffix}").read_bytes() == Path(f"{prefix}{suffix}").read_bytes()
