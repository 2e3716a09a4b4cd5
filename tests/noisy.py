"""Datasets that show what they draw."""

import random
import sys

import numpy as np


class Noisy:
    """Sample `i` is `i`, and a number from each global generator that is named."""

    def __init__(self, size, libraries=("random", "numpy")):
        self.size, self.libraries = size, libraries
        self.targets = [index % 3 for index in range(size)]

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return np.array([index, *(DRAWS[name]() for name in self.libraries)], dtype=np.float64)


class Hiding:
    """A user's own wrapper, which xsampler cannot look into."""

    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index]


DRAWS = {
    "random": random.random,
    "numpy": np.random.rand,
    "torch": lambda: __import__("torch").rand(1, dtype=sys.modules["torch"].float64).item(),
    "cv2": lambda: __import__("cv2").randu(np.zeros((1, 1)), 0, 1).item(),
}


def with_noise(sample, rng):
    return np.append(sample, rng.rand())


def loaded(dataset, batches):
    """What a loader must deliver: each draw loaded by itself, in this process."""
    return [[dataset[draw].tolist() for draw in batch] for batch in batches]
