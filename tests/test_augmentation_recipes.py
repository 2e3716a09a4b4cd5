"""Each recipe, on the real library. torchvision needs another torch, so `nox -s torchvision` runs that one."""

import importlib.util
import re

import pytest

from tests.processes import EXAMPLES, python


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "runs"), [("torchvision", 2), ("albumentations", 3), ("mindspore", 2), ("opencv", 3)]
)
def test_every_image_differs_and_every_loader_agrees(library, runs):
    if library == "torchvision" and not importlib.util.find_spec(library):
        pytest.skip("torchvision is not installed")
    output = python(EXAMPLES / f"augmentation/with_{library}.py", NO_ALBUMENTATIONS_UPDATE="1")
    digests = re.findall(r"32 distinct images of 32, with the digest (\w+)", output)
    assert len(digests) == runs and len(set(digests)) == 1
