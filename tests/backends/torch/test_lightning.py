"""Lightning, in one process. nox runs this on an older release too."""

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import xsampler as xs
import xsampler_torch as xt
from tests.catalog import OwnIndices, expected, flat
from xsampler_torch.lightning import SamplerCallback


class Module(lightning.LightningModule):
    def __init__(self, asks_for_length):
        super().__init__()
        self.layer, self.seen, self.asks_for_length = torch.nn.Linear(1, 1), [], asks_for_length

    def training_step(self, batch):
        self.seen.append([part.tolist() for part in batch])
        return self.layer(torch.ones(1)).sum()

    def configure_optimizers(self):
        assert not self.asks_for_length or self.trainer.estimated_stepping_batches > 0
        return torch.optim.SGD(self.parameters(), 0.1)


def train(out, sizes, stop=-1, asks_for_length=False, accumulation=1, with_callback=True):
    loaders = [xt.DataLoader(OwnIndices(n), batch_sampler=xt.BatchSampler(xs.Shuffled(n, 2))) for n in sizes]
    saver = ModelCheckpoint(out, "last", every_n_train_steps=1, enable_version_counter=False)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    callbacks = [saver, *[SamplerCallback()] * with_callback]
    trainer = lightning.Trainer(
        max_epochs=2, max_steps=stop, accumulate_grad_batches=accumulation, callbacks=callbacks, **quiet
    )
    module, path = Module(asks_for_length), out / "last.ckpt"
    trainer.fit(module, loaders, ckpt_path=path if path.exists() else None)
    return module.seen


def unbroken(sizes):
    cycled = ([(expected(xs.Shuffled(n, 2), epoch) * 8)[:8] for n in sizes] for epoch in range(2))
    return [list(step) for step in flat(zip(*loaders) for loaders in cycled)]


@pytest.mark.filterwarnings("error:(Epoch|The loader has)")
@pytest.mark.parametrize("sizes", [[16], [16, 6]])
@pytest.mark.parametrize("asks_for_length", [False, True])
@pytest.mark.parametrize(("accumulation", "stops"), [(1, [2, 4, 6, 11]), (2, [1, 3, 5])])
def test_each_resume_goes_on_with_the_next_batch(tmp_path, sizes, asks_for_length, accumulation, stops):
    legs = [train(tmp_path, sizes, stop, asks_for_length, accumulation) for stop in (*stops, -1)]
    assert flat(legs) == unbroken(sizes)


@pytest.mark.parametrize(("sizes", "asks_for_length"), [([16], True), ([16, 6], False)])
def test_without_the_callback_an_inexact_resume_is_refused(tmp_path, sizes, asks_for_length):
    train(tmp_path, sizes, 2, asks_for_length, with_callback=False)
    with pytest.raises(RuntimeError, match="SamplerCallback"):
        train(tmp_path, sizes, -1, asks_for_length, with_callback=False)
