"""What the examples train on: scikit-learn's 8x8 digits (Alpaydin and Kaynak, UCI), made long-tailed."""

from pathlib import Path

import cv2
import numpy as np
from sklearn.datasets import load_digits

NUM_TEST = 297


def splits():
    """(images, labels) to train on, where each digit has a quarter fewer than the one before, and to test on."""
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    kept = np.concatenate(
        [np.flatnonzero(labels[:-NUM_TEST] == digit)[: int(145 * 0.75**digit)] for digit in range(10)]
    )
    return (images[kept], labels[kept]), (images[-NUM_TEST:], labels[-NUM_TEST:])


def samples(images, labels):
    return [(image, np.array(label)) for image, label in zip(images, labels)]


def initial_weights():
    """Of a 64-32-10 network, so that both frameworks start alike."""
    generator = np.random.RandomState(0)
    return [generator.normal(0, 0.1, shape).astype(np.float32) for shape in ((32, 64), (32,), (10, 32), (10,))]


def write_folder(root, limit=None):
    """The training images as PNG files, in a folder for each digit."""
    for number, (image, label) in enumerate(list(zip(*splits()[0]))[:limit]):
        path = Path(root, str(label), f"{number:04}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(".png", (image.reshape(8, 8) * 255).astype(np.uint8))[1].tobytes())
    return root
