"""The page's lines, among the calls that MindCV's train.py makes around them."""

import os
from types import SimpleNamespace

import mindspore as ms
import numpy as np
from mindcv.data import create_loader, create_transforms
from mindcv.loss import create_loss
from mindcv.optim import create_optimizer
from mindcv.utils import StateMonitor, create_trainer
from PIL import Image

from tests.snippets import blocks, page

IN_PLACE_OF_CREATE_DATASET, IN_PLACE_OF_TRAIN = blocks(page("mindcv"), "python")


class Labels(ms.train.Callback):
    def __init__(self):
        self.seen = []

    def on_train_step_end(self, run_context):
        self.seen.append(run_context.original_args().train_dataset_element[1].asnumpy().tolist())


def train(root, begin_epoch, epochs):
    args = SimpleNamespace(data_dir=str(root), train_split="train", batch_size=4, seed=42, num_parallel_workers=1)
    script = {"os": os, "args": args, "begin_epoch": begin_epoch}
    exec(IN_PLACE_OF_CREATE_DATASET, script)
    dataset = script["dataset_train"]
    transform = create_transforms("imagenet", image_resize=8, is_training=True)
    loader = create_loader(
        dataset, 4, drop_remainder=True, is_training=True, transform=transform, num_parallel_workers=1
    )
    assert (loader.get_dataset_size(), dataset.get_dataset_size()) == (3, 12)
    network = ms.nn.SequentialCell(ms.nn.Flatten(), ms.nn.Dense(3 * 8 * 8, dataset.num_classes()))
    trainer = create_trainer(
        network, create_loss("CE"), create_optimizer(network.trainable_params()), {"acc"}, "O0", None, "fixed"
    )
    folders = {"ckpt_save_dir": str(root / "saved"), "summary_dir": str(root / "summary")}
    monitor = StateMonitor(trainer, "net", last_epoch=begin_epoch, dataset_sink_mode=False, **folders)
    labels = Labels()
    args.epoch_size, args.dataset_sink_mode = epochs, True
    exec(IN_PLACE_OF_TRAIN, {**script, "trainer": trainer, "loader_train": loader, "callbacks": [monitor, labels]})
    return labels.seen, script["plan"]


def test_a_job_that_is_resumed_after_epoch_3_reads_epochs_4_and_5(tmp_path):
    for number in range(14):  # Each image has a class of its own, so the labels are the indices.
        folder = tmp_path / f"train/{number:02}"
        folder.mkdir(parents=True)
        Image.fromarray(np.full((12, 12, 3), number, np.uint8)).save(folder / "image.jpg")
    first, plan = train(tmp_path, 0, 3)
    resumed, _ = train(tmp_path, 3, 5)
    assert first + resumed == [batch for epoch in range(5) for batch in list(plan.batches(epoch))[:3]]
    assert (tmp_path / "saved/net-5_3.ckpt").exists()
