"""Lightning, in one process. nox runs this on an older release too."""

import contextlib
import functools

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, OnExceptionCheckpoint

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


def train(out, sizes, stop=-1, asks_for_length=False, accumulation=1, with_callback=True, sampler=None, kind=None):
    kind = kind or xt.DataLoader
    loaders = [kind(OwnIndices(n), batch_sampler=sampler or xt.BatchSampler(xs.Shuffled(n, 2))) for n in sizes]
    saver = ModelCheckpoint(out, "last", every_n_train_steps=1, enable_version_counter=False)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    callbacks = [saver, *[SamplerCallback()] * with_callback]
    trainer = lightning.Trainer(
        max_epochs=2, max_steps=stop, accumulate_grad_batches=accumulation, callbacks=callbacks, **quiet
    )
    module, path = Module(asks_for_length), out / "last.ckpt"
    trainer.fit(module, loaders[0] if sampler else loaders, ckpt_path=path if path.exists() else None)
    return module.seen


def unbroken(sizes):
    cycled = ([(expected(xs.Shuffled(n, 2), epoch) * 8)[:8] for n in sizes] for epoch in range(2))
    return [list(step) for step in flat(zip(*loaders) for loaders in cycled)]


@pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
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


@pytest.mark.parametrize("merges", [(1, 4, 2, 1), (4, 1, 4, 2)])
def test_a_resume_with_fewer_or_more_steps_in_an_update_loses_nothing(tmp_path, merges):
    """`merge` changes the steps of an epoch as the number of devices does."""
    plan, seen = xs.Shuffled(32, 2), []
    for merge, stop in zip(merges, (1, 3, 6, -1)):
        sampler = xt.BatchSampler(plan, merge=merge, batches_per_update=4)
        seen += flat(train(tmp_path, [32], stop, accumulation=4 // merge, sampler=sampler))
        assert len(seen) == 8 * (8 if stop < 0 else stop)
    assert seen == flat(flat(map(plan.batches, range(2))))
    with pytest.raises(ValueError, match="Pass accumulate_grad_batches=4"):
        train(tmp_path / "other", [32], sampler=xt.BatchSampler(plan, batches_per_update=4))


def test_a_new_blend_goes_on_with_each_childs_next_batch(tmp_path):
    children, seen = [xs.Shuffled(12, 2), xs.Shuffled(20, 2, seed=1)], []
    for proportions, stop in [([1, 3], 5), ([3, 1], 11), ([3, 1], -1)]:
        plan = xs.Interleaved(children, proportions=proportions, num_batches=8)
        seen += train(tmp_path, [32], stop, sampler=xt.BatchSampler(plan, reblend=True))
    first = [batch for batch in seen if batch[0] < 12]
    assert len(seen) == 16 and first == flat(map(children[0].batches, range(2)))[: len(first)] and len(first) > 8


def test_the_accumulation_is_checked_for_any_loader():
    sampler = xt.BatchSampler(xs.Shuffled(8, 2), batches_per_update=4)
    quiet = {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
    trainer = lightning.Trainer(max_epochs=1, callbacks=[SamplerCallback()], **quiet)
    with pytest.raises(ValueError, match="Pass accumulate_grad_batches=4"):
        trainer.fit(Module(False), [torch.utils.data.DataLoader(range(8), batch_sampler=sampler)])


class Crashing(Module):
    def __init__(self, crash_at):
        super().__init__(asks_for_length=False)
        self.crash_at = crash_at

    def training_step(self, batch):
        if len(self.seen) == self.crash_at:
            raise ZeroDivisionError
        return super().training_step(batch)


class Unsized(torch.utils.data.IterableDataset):
    def __init__(self, size):
        self.size = size

    def __iter__(self):
        return iter(range(self.size))


def train_until_crash(out, sizes, crash_at=None, accumulation=1, unsized=0, stop=-1, with_callback=True, kind=None):
    kind = kind or xt.DataLoader
    loaders = [kind(OwnIndices(n), batch_sampler=xt.BatchSampler(xs.Shuffled(n, 2))) for n in sizes]
    loaders += [torch.utils.data.DataLoader(Unsized(unsized))] * bool(unsized)
    saver = ModelCheckpoint(out, "last", every_n_train_steps=1, enable_version_counter=False)
    callbacks = [
        saver if crash_at is None else OnExceptionCheckpoint(out, "last"),
        *[SamplerCallback()] * with_callback,
    ]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    trainer = lightning.Trainer(
        max_epochs=2, max_steps=stop, accumulate_grad_batches=accumulation, callbacks=callbacks, **quiet
    )
    module, path = Crashing(crash_at), out / "last.ckpt"
    with contextlib.nullcontext() if crash_at is None else pytest.raises(ZeroDivisionError):
        trainer.fit(module, loaders, ckpt_path=path if path.exists() else None)
    return [step[: len(sizes)] for step in module.seen]


@pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
@pytest.mark.parametrize("sizes", [[16], [16, 6]])
def test_after_a_crash_the_untrained_batch_comes_next(tmp_path, sizes):
    """The crashes come in mid-epoch, at once again, at an epoch's last batch, and at an epoch's first."""
    legs = [train_until_crash(tmp_path, sizes, crash_at) for crash_at in (3, 0, 4, 1, 2)]
    legs += [train_until_crash(tmp_path, sizes, stop=12), train_until_crash(tmp_path, sizes)]
    assert flat(legs) == unbroken(sizes)


def test_after_a_crash_inside_an_update_the_whole_update_comes_again(tmp_path):
    assert train_until_crash(tmp_path, [16], 6, accumulation=4) == unbroken([16])[:6]
    assert train_until_crash(tmp_path, [16], accumulation=4) == unbroken([16])[4:]


def test_without_the_callback_a_crash_loses_nothing(tmp_path):
    legs = [train_until_crash(tmp_path, [16], crash_at, with_callback=False) for crash_at in (3, 0, 4, 1, None)]
    assert flat(legs) == unbroken([16])


def test_without_the_callback_a_crash_inside_an_update_asks_for_it(tmp_path):
    train_until_crash(tmp_path, [16], 6, accumulation=4, with_callback=False)
    with pytest.raises(RuntimeError, match="SamplerCallback"):
        train_until_crash(tmp_path, [16], accumulation=4, with_callback=False)
    assert train_until_crash(tmp_path, [16], accumulation=4) == unbroken([16])[4:]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("saved_with_callback", [True, False])
@pytest.mark.parametrize("stop", [3, 8, 11])
def test_torchs_own_loader_resumes_with_the_callback(tmp_path, stop, saved_with_callback, workers):
    options = {"kind": functools.partial(torch.utils.data.DataLoader, num_workers=workers)}
    first = train(tmp_path, [16], stop, with_callback=saved_with_callback, **options)
    if stop % 8:
        with pytest.raises(RuntimeError, match="SamplerCallback"):
            train(tmp_path, [16], with_callback=False, **options)
    assert first + train(tmp_path, [16], **options) == unbroken([16])


def test_a_stateful_loader_loses_nothing_in_a_crash(tmp_path):
    stateful = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader
    legs = [train_until_crash(tmp_path, [16], crash_at, kind=stateful) for crash_at in (3, 5, 2, None)]
    assert flat(legs) == unbroken([16])


def test_a_pass_for_the_mean_before_fit_costs_no_epoch(tmp_path):
    def after_a_pass(*arguments, **options):
        loader = torch.utils.data.DataLoader(*arguments, **options, num_workers=1)
        list(loader)
        return loader

    assert train(tmp_path, [16], kind=after_a_pass) == unbroken([16])


def test_a_resume_on_other_devices_asks_for_the_callback_and_then_loses_nothing(tmp_path):
    plan = xs.Shuffled(32, 2)
    seen = train(tmp_path, [32], 6, sampler=xt.BatchSampler(plan))
    with pytest.raises(RuntimeError, match="SamplerCallback"), pytest.warns(xs.SamplerWarning, match="global batch"):
        train(tmp_path, [32], with_callback=False, sampler=xt.BatchSampler(plan, merge=2))
    with pytest.warns(xs.SamplerWarning, match="global batch"):
        seen += train(tmp_path, [32], sampler=xt.BatchSampler(plan, merge=2))
    assert flat(seen) == flat(flat(map(plan.batches, range(2))))


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_plan_of_another_length_needs_lightning_to_reload_the_loader(batch_size):
    plans = xs.Shuffled(16, 2), xs.Shuffled(16, batch_size)

    class Changing(Module):
        def on_train_epoch_end(self):
            self.trainer.train_dataloader.batch_sampler.set_plan(plans[1])

    def seen(**options):
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}
        module, loader = Changing(False), xt.DataLoader(OwnIndices(16), batch_sampler=xt.BatchSampler(plans[0]))
        lightning.Trainer(max_epochs=2, **quiet, **options).fit(module, loader)
        return module.seen

    with pytest.raises(RuntimeError, match="reload_dataloaders_every_n_epochs=1"):
        seen()
    assert seen(reload_dataloaders_every_n_epochs=1) == expected(plans[0], 0) + expected(plans[1], 1)


@pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
@pytest.mark.parametrize(("size", "unsized"), [(16, 3), (6, 8)])
@pytest.mark.parametrize("end", [{"stop": 2}, {"stop": 3}, {"stop": 8}, {"crash_at": 4}, {"stop": 9}])
def test_beside_a_loader_with_no_length(tmp_path, size, unsized, end):
    """The other loader starts again after a resume, which may make that epoch longer. Ours goes on in its own order."""
    assert train_until_crash(tmp_path / "whole", [size], unsized=unsized) == unbroken([size])
    seen = train_until_crash(tmp_path, [size], unsized=unsized, **end)
    seen += train_until_crash(tmp_path, [size], unsized=unsized)
    first, second = ([[batch] for batch in expected(xs.Shuffled(size, 2), epoch) * 8] for epoch in range(2))
    assert any(n >= 8 and len(seen) - n >= 8 and seen == first[:n] + second[: len(seen) - n] for n in range(len(seen)))


def fit_then_save(out, kind, with_callback=True, crash_at=None, **limits):
    """The program saves by itself, once `fit` has returned or raised."""
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}
    trainer = lightning.Trainer(max_epochs=2, callbacks=[SamplerCallback()] * with_callback, **quiet, **limits)
    module, path = Crashing(crash_at), out / "last.ckpt"
    loader = kind(OwnIndices(16), batch_sampler=xt.BatchSampler(xs.Shuffled(16, 2)))
    with contextlib.suppress(ZeroDivisionError):
        trainer.fit(module, [loader], ckpt_path=path if path.exists() else None)
    trainer.save_checkpoint(path)
    return module.seen


@pytest.mark.parametrize(
    ("kind", "with_callback"), [(xt.DataLoader, True), (xt.DataLoader, False), (torch.utils.data.DataLoader, True)]
)
def test_a_save_in_the_programs_own_except_clause_loses_nothing(tmp_path, kind, with_callback):
    legs = [fit_then_save(tmp_path, kind, with_callback, crash_at) for crash_at in (3, 4, 1, 2, None)]
    assert flat(legs) == unbroken([16])


@pytest.mark.parametrize("kind", [xt.DataLoader, torch.utils.data.DataLoader])
def test_an_epoch_that_a_limit_has_stopped_is_finished_after_a_resume(tmp_path, kind):
    legs = [fit_then_save(tmp_path, kind, max_steps=stop) for stop in (3, 5, 8, 11, -1)]
    assert flat(legs) == unbroken([16])


def fit_with_saver(out, kind, with_callback=True, **limits):
    """Lightning saves when it leaves an epoch, which is its default."""
    callbacks = [*[SamplerCallback()] * with_callback, ModelCheckpoint(out, "last", enable_version_counter=False)]
    trainer = lightning.Trainer(callbacks=callbacks, logger=False, accelerator="cpu", **limits)
    module, path = Module(False), out / "last.ckpt"
    loader = kind(OwnIndices(16), batch_sampler=xt.BatchSampler(xs.Shuffled(16, 2)))
    trainer.fit(module, [loader], ckpt_path=path if path.exists() else None)
    return module.seen


@pytest.mark.parametrize("kind", [xt.DataLoader, torch.utils.data.DataLoader])
def test_max_steps_around_an_epochs_end_skips_nothing(tmp_path, kind):
    legs = [fit_with_saver(tmp_path, kind, max_steps=stop) for stop in (7, 8)]
    if kind is not xt.DataLoader:
        with pytest.raises(RuntimeError, match=r"would skip an epoch.*SamplerCallback"):
            fit_with_saver(tmp_path, kind, with_callback=False, max_steps=16)
    legs += [fit_with_saver(tmp_path, kind, max_steps=stop) for stop in (9, 16)]
    assert flat(legs) == unbroken([16])


@pytest.mark.parametrize("kind", [xt.DataLoader, torch.utils.data.DataLoader])
def test_an_epoch_that_was_stopped_as_by_max_time_is_finished_too(tmp_path, kind):
    class Stopping(Module):
        def on_train_batch_end(self, *_):
            self.trainer.should_stop = len(self.seen) == 5

    def leg():
        quiet = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu"}
        callbacks = [SamplerCallback(), ModelCheckpoint(tmp_path, "last", enable_version_counter=False)]
        module, path = Stopping(False), tmp_path / "last.ckpt"
        loader = kind(OwnIndices(16), batch_sampler=xt.BatchSampler(xs.Shuffled(16, 2)))
        trainer = lightning.Trainer(max_epochs=2, callbacks=callbacks, **quiet)
        trainer.fit(module, [loader], ckpt_path=path if path.exists() else None)
        return module.seen

    assert flat(leg() for _ in range(4)) == unbroken([16])


def test_an_epoch_that_limit_train_batches_has_cut_is_not_taken_up_again(tmp_path):
    legs = [fit_then_save(tmp_path, xt.DataLoader, limit_train_batches=3, max_steps=stop) for stop in (3, -1)]
    assert legs == [unbroken([16])[:3], unbroken([16])[8:11]]


def test_without_the_callback_a_crash_in_an_epochs_last_step_asks_for_it(tmp_path):
    options = {"kind": torch.utils.data.DataLoader}
    first = train_until_crash(tmp_path, [16], 7, with_callback=False, **options)
    with pytest.raises(RuntimeError, match="SamplerCallback"):
        train_until_crash(tmp_path, [16], with_callback=False, **options)
    assert first + train_until_crash(tmp_path, [16], **options) == unbroken([16])
