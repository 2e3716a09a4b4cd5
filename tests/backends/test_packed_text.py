import importlib

import numpy as np
import pytest
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_mindspore as xm
import xsampler_torch as xt
from tests.processes import EXAMPLES, python
from tests.test_examples import printed


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module("packed_text")


def test_a_packed_batch_has_the_loss_of_its_samples_one_by_one(example):
    model, texts = example.CausalModel(256).double(), [example.TEXTS[index] for index in example.PLAN.batch(0, 0)]
    together = example.loss_of(model, example.collate(texts))
    alone = [example.loss_of(model, xs.pack([text], len(text))) for text in texts]
    assert len(texts) > example.ROWS
    assert [value.item() for value in together] == pytest.approx([sum(part).item() for part in zip(*alone)], rel=1e-9)


def test_both_frameworks_load_equal_arrays_of_one_shape(example):
    names = ["tokens", "positions", "segments"]
    in_torch = DataLoader(example.TEXTS, batch_sampler=xt.BatchSampler(example.PLAN), collate_fn=example.collate)
    dataset = xm.batched_dataset(example.TEXTS, names, xm.BatchSampler(example.PLAN), collate_fn=example.collate)
    in_mindspore = dataset.create_dict_iterator(num_epochs=1, output_numpy=True)
    one, other = (np.array([[batch[name] for name in names] for batch in side]) for side in (in_torch, in_mindspore))
    assert one.shape == (len(example.PLAN), 3, 4, 256) and np.array_equal(one, other)


@pytest.mark.slow
def test_the_example_learns():
    losses = printed(python(EXAMPLES / "packed_text.py"), "loss")
    assert losses[-1] < 3 < 5 < losses[0]
