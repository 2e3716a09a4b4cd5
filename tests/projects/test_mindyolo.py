"""The detection example, on MindYOLO's real dataset class."""

import itertools
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from mindyolo.data import COCODataset

import xsampler as xs
from tests.processes import EXAMPLES, python
from tests.snippets import blocks, page

pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
example = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "detection.py")))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return example.Detection(example.make_up_images(tmp_path_factory.mktemp("made-up")), close_mosaic=1)


def steps(data, framework, size, workers, state=None, stop=None):
    """For each step, each rank's step and batch."""
    ranks = []
    for rank in range(size):
        if framework == "torch":
            sampler, loader = example.torch_loader(data, example.make_plan(data), workers, rank=rank, world_size=size)
        else:
            where = {"shard_id": rank, "num_shards": size}
            sampler, loader = example.mindspore_loader(data, example.make_plan(data), workers, **where)
        if state:
            sampler.restore(state)
        loader = loader if framework == "torch" else loader.create_tuple_iterator(output_numpy=True)
        ranks.append(list(itertools.islice(sampler.run(loader, epochs=2), stop)))
    return list(zip(*ranks))


def values(run):
    return [[column.tobytes() for column in batch] for step in run for _, batch in step]


def test_the_page_shows_the_example_which_runs():
    source = (EXAMPLES / "detection.py").read_text()
    assert [block in source for block in blocks(page("mindyolo"), "python")] == [True] * 3
    assert "epoch 1, step 7: the same" in python(EXAMPLES / "detection.py")


@pytest.mark.parametrize(("first", "then"), [("torch", "mindspore"), ("mindspore", "torch")])
def test_pixels_and_boxes_do_not_depend_on_workers_ranks_a_resume_or_the_framework(data, first, then):
    before = steps(data, first, size=4, workers=1, stop=2)
    with pytest.warns(xs.SamplerWarning, match="the global batch size changes"):
        after = steps(data, then, size=2, workers=2, state=before[-1][0][0].checkpoint())
    assert values(before + after) == values(steps(data, "torch", size=1, workers=0))


def test_a_step_has_one_shape_and_mosaic_closes(data):
    shapes, most_boxes = set(), {0: 0, 1: 0}
    for step in steps(data, "torch", size=4, workers=0):
        (shape,) = {images.shape[2:] for _, (images, _) in step}
        shapes.add(shape)
        for own, (_, labels) in step:
            boxes = labels[labels[..., 1] >= 0]
            assert labels.shape == (2, 160, 6) and boxes[:, 2:].min() >= 0 and boxes[:, 2:].max() <= 1
            most_boxes[own.epoch] = max(most_boxes[own.epoch], (labels[..., 1] >= 0).sum(axis=1).max())
    assert {max(shape) for shape in shapes} == {128, 256} and {h / w for h, w in shapes} == {1, 3 / 4, 4 / 3}
    assert most_boxes[0] > most_boxes[1] == 2


def test_an_image_of_its_groups_shape_gets_no_padding(data):
    plan = example.make_plan(data)
    draw = next(draw for batch in plan.batches(1) for draw in batch if data.is_wide[draw])
    image, boxes = data[draw]
    assert np.allclose(boxes[:2, 3:], data.coco.labels[draw]["bboxes"][:, 2:], atol=1e-5)
    assert image.shape[1:] == (draw.scale * 3 // 4, draw.scale)


def test_the_rare_class_is_repeated(data):
    draws = np.concatenate(list(example.make_plan(data).batches(0)))
    assert all((draws == index).sum() >= 2 for index, classes in enumerate(data.classes) if 2 in classes)


def test_the_dataset_itself_gives_a_plan_its_size(data):
    assert isinstance(data.coco, COCODataset) and data.coco.ndim == 0
    assert xs.Shuffled(data.coco, 4).dataset_size == 30
