import gzip


def gzipped(data, level=9):
    """Without the time in its header. That would give a test another name in each of pytest's workers."""
    packed = gzip.compress(data, level)
    return packed[:4] + bytes(4) + packed[8:]
