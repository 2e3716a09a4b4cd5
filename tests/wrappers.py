"""What people wrap round a loader."""

import pytest
from tqdm import tqdm


class Passing:
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        for batch in self.loader:  # noqa: UP028 (`yield from` would pass a `close` on)
            yield batch


class Prefetcher:
    """Loads one batch ahead, from the moment that it is made."""

    def __init__(self, loader):
        self.batches = iter(loader)
        self.ahead = next(self.batches)

    def __iter__(self):
        while self.ahead is not None:
            batch, self.ahead = self.ahead, next(self.batches, None)
            yield batch


WRAPPERS = {
    "bare": lambda loader: loader,
    "tqdm": tqdm,
    "generator": lambda loader: (batch for batch in tqdm(loader)),
    "class": Passing,
}
wrapped = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=list(WRAPPERS))
