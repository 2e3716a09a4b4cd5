"""The page's lines on MindOCR's real dataset, trained as its tools/train.py does."""

import os

import mindspore as ms
import numpy as np
import pytest
from addict import Dict
from PIL import Image

from tests.snippets import blocks, page

pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
(RECIPE,) = blocks(page("mindocr"), "python")
TRANSFORMS = [
    {"DecodeImage": {"img_mode": "BGR", "to_float32": False}},
    {"RecCTCLabelEncode": {"max_text_len": 4}},
    {"RandomColorAdjust": {"brightness": 0.5}},
]


class Batches(ms.train.Callback):
    def __init__(self):
        self.images, self.texts = [], []

    def on_train_step_end(self, run_context):
        images, texts = run_context.original_args().train_dataset_element
        self.images.append(images.asnumpy())
        self.texts.append(texts.asnumpy())


class Mean(ms.nn.Cell):
    def construct(self, images, texts):
        return images.astype(ms.float32).mean()


def train(root, start_epoch):
    dataset = {"type": "RecDataset", "dataset_root": str(root), "data_dir": "", "label_file": "labels.txt"}
    dataset.update(shuffle=True, transform_pipeline=TRANSFORMS, output_columns=["image", "text_seq"])
    cfg = Dict(system={"seed": 42}, train={"dataset": dataset, "loader": {"batch_size": 8, "num_workers": 2}})
    script, seen = {"os": os, "cfg": cfg}, Batches()
    exec(RECIPE, script)
    ms.Model(Mean()).train(3, script["loader_train"], [seen], dataset_sink_mode=False, initial_epoch=start_epoch)
    return np.array(seen.images), np.array(seen.texts)


def test_the_rare_class_gets_half_and_a_resume_gives_the_same_pixels(tmp_path):
    Image.fromarray(np.full((8, 16, 3), 100, np.uint8)).save(tmp_path / "image.png")
    (tmp_path / "labels.txt").write_text("".join(f"image.png\t{'word' if n % 10 else n}\n" for n in range(40)))
    images, texts = train(tmp_path, 0)
    assert texts.shape == (15, 8, 4) and np.mean(texts[:, :, 0] < 10) == 0.5  # The digits have the first ten codes.
    assert len(np.unique(images)) > 20
    resumed_images, resumed_texts = train(tmp_path, 1)
    assert np.array_equal(resumed_images, images[5:]) and np.array_equal(resumed_texts, texts[5:])
