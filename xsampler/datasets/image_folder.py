from __future__ import annotations

import io
import operator
import os
from typing import Any, Callable

import numpy as np

from ..arguments import shown
from ..environment import require
from ..files import FilePath
from .folder_cache import cached_listing

_TIFF_STARTS = (b"II", b"MM")  # The file's name may say another format.
_BITS, _COMPRESSION, _PHOTOMETRIC, _PLANES, _SAMPLE_FORMAT = 258, 259, 262, 284, 339  # the numbers of TIFF's tags


class ImageFolder:
    """The images in a folder with one subfolder for each class, as a map-style dataset for both frameworks.

    A sample is `(transform(image), label)`. The image is an RGB `uint8` array of shape (height, width, 3). The label is
    a 0-d `int64` array, because that form works with all tested versions of MindSpore and NumPy. The classes and the
    samples are in torchvision's order.

    It lists the files that end with .bmp, .jfif, .jpe, .jpeg, .jpg, .pgm, .png, .ppm, .tif, .tiff or .webp, in any
    case and at any depth. A class with no image is an error, and so is an image beside the class folders.

    OpenCV decodes the images, and Pillow decodes TIFF. A damaged image is an error that names it. So is a TIFF with
    signed, float or 32-bit values, with 16-bit channels in uncompressed planes, or with more pixels than Pillow allows.

    Args:
        root: The folder. If it has no subfolders, it is one class.
        transform: A function of the image.
        cache: A file that stores the list of images. The folder is then scanned again only if it has changed, or if
            the cache is damaged. Another kind of file at that path is an error, and is left as it is.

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
    """Decode an image to the same colours as PIL, which torchvision uses."""
    with open(path, "rb") as file:  # `cv2.imread` cannot open every Unicode path on Windows.
        content = file.read()
    is_tiff = content.startswith(_TIFF_STARTS)
    library = require("PIL.Image" if is_tiff else "cv2", "opencv-headless")
    try:
        return _by_pillow(library, content) if is_tiff else _by_opencv(library, content)
    except MemoryError:
        raise
    except Exception as error:  # The decoders report damage by many unrelated errors.
        raise ValueError(
            f"Cannot decode {path!r}: it is damaged, or is a kind of image that is not read ({error}). Save it again "
            "under the same name as an 8-bit RGB image, or remove it."
        ) from error


def _by_opencv(cv2: Any, content: bytes) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(content, dtype=np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise ValueError("OpenCV found no image in it")
    rgb: np.ndarray = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    return rgb


def _by_pillow(pillow: Any, content: bytes) -> np.ndarray:
    """Decode a TIFF. OpenCV would darken its colours by its alpha channel."""
    image = pillow.open(io.BytesIO(content))
    tags = image.tag_v2
    bits = max(tags.get(_BITS, [1]))
    # Pillow gives wrong pixels for these two kinds, with no error.
    if bits > 16 or set(tags.get(_SAMPLE_FORMAT, [1])) != {1}:
        raise ValueError("its values are signed, floats, or longer than 16 bits")
    if bits > 8 and tags.get(_PLANES) == 2 and tags.get(_COMPRESSION, 1) == 1:
        raise ValueError("it has 16-bit channels in separate planes")
    if not image.mode.startswith("I;16"):
        return np.array(image.convert("RGB"))
    # For 16-bit grey, `convert` would clip at 255, and would ignore that 0 may mean white.
    grey = (np.asarray(image) >> (bits - 8)).astype(np.uint8)
    return np.dstack([255 - grey if tags.get(_PHOTOMETRIC) == 0 else grey] * 3)
