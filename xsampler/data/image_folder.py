from __future__ import annotations

import operator
import os
from typing import Any, Callable

import numpy as np

from ..inputs.arguments import shown
from ..system.extras import require
from ..system.storage import FilePath
from .folder_cache import cached_listing
from .tiff import alpha_of


class ImageFolder:
    """The images in a folder with one subfolder for each class, as a map-style dataset for both frameworks.

    A sample is `(transform(image), label)`. The image is an RGB `uint8` array of shape (height, width, 3). The label is
    a 0-d `int64` array, because that form works with every version of MindSpore and NumPy. The classes and the samples
    are in torchvision's order.

    Args:
        root: The folder. If it has no subfolders, it is one class.
        transform: A function of the image.
        cache: A file that stores the list of images. The folder is then scanned again only if it has changed.

    Attributes:
        classes: The names of the classes, sorted.
        class_to_idx: The number of each class, by its name.
        targets: The class number of each sample.
    """

    def __init__(
        self, root: FilePath, *, transform: Callable[[np.ndarray], Any] | None = None, cache: FilePath | None = None
    ) -> None:
        require("cv2", "opencv-headless")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be a function of the image, got {shown(transform)}.")
        self.root, self.transform = os.path.abspath(os.path.expanduser(root)), transform
        self._listing = cached_listing(self.root, cache)
        self.classes, self.targets = self._listing.labelled(self.root)
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Any, np.ndarray]:
        image = _decoded(self.path(index))
        return self.transform(image) if self.transform else image, np.array(self.targets[index])

    def path(self, index: int) -> str:
        """The file of a sample."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(
                f"There is no sample {index}: {self.root!r} has {len(self)} images. Build the plan from this dataset."
            )
        return os.path.join(self.root, self._listing.path(int(index) % len(self)))

    def __repr__(self) -> str:
        return f"<ImageFolder {self.root!r} of {len(self)} images in {len(self.classes)} classes>"


def _decoded(path: str) -> np.ndarray:
    """Decode an image to the same colours as PIL, which torchvision uses.

    Both PIL and OpenCV turn a TIFF by its orientation tag. PIL ignores the EXIF orientation of other formats.
    """
    cv2 = require("cv2", "opencv-headless")
    with open(path, "rb") as file:  # `cv2.imread` cannot open every Unicode path on Windows.
        content = file.read()
    alpha = alpha_of(content)
    data = np.frombuffer(alpha.called_multiplied(content) if alpha else content, dtype=np.uint8)
    try:
        image = cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        if image is not None and alpha and alpha.multiplied:
            image = _divided_by_alpha(image, cv2.imdecode(data, cv2.IMREAD_UNCHANGED))
    except cv2.error:
        image = None
    if image is None:
        raise ValueError(
            f"Cannot decode {path!r}: it is damaged, or is not an 8-bit or 16-bit image. Replace or remove it."
        )
    rgb: np.ndarray = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    return rgb


def _divided_by_alpha(colours: np.ndarray, channels: np.ndarray | None) -> np.ndarray:
    if channels is None or channels.shape != (*colours.shape[:2], 4) or channels.dtype.kind != "u":
        return colours
    alpha = channels[..., 3:] >> 8 * (channels.itemsize - 1)
    divided: np.ndarray = np.minimum(colours.astype(np.uint16) * 255 // np.maximum(alpha, 1), 255).astype(np.uint8)
    divided *= alpha > 0
    return divided
