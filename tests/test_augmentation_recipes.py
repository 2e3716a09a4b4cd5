"""Each recipe, on the real library. torchvision needs another torch, so `nox -s torchvision` runs that one.

MONAI's is in `tests/projects`.
"""

import importlib.util
import re
import runpy

import pytest

import xsampler as xs
from tests.processes import EXAMPLES, python


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "runs"), [("torchvision", 2), ("albumentations", 3), ("mindspore", 2), ("opencv", 3)]
)
def test_every_image_differs_and_every_loader_agrees(library, runs):
    if library == "torchvision" and not importlib.util.find_spec(library):
        pytest.skip("torchvision is not installed")
    assert_every_loader_agrees(library, runs)


@pytest.mark.slow
def test_albumentations_without_reseed_is_an_error():
    assert_reseed_is_needed("albumentations")


def assert_every_loader_agrees(library, runs):
    output = python(EXAMPLES / f"augmentation/with_{library}.py", NO_ALBUMENTATIONS_UPDATE="1")
    digests = re.findall(r"32 distinct images of 32, with the digest (\w+)", output)
    assert len(digests) == runs and len(set(digests)) == 1 and "and a resume" in output


def assert_reseed_is_needed(library):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES / "augmentation")
        patch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
        recipe = runpy.run_path(str(EXAMPLES / f"augmentation/with_{library}.py"))
    for workers in (0, 2):
        with pytest.raises(ValueError, match="reseed="):
            recipe["photos"].through_torch(xs.Seeded(recipe["dataset"].dataset), workers)
