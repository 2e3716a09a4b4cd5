"""Which cards save, and what is left on disk. With one CPU, the card's number and the parallel mode are set by hand."""

import os

import mindspore as ms
import pytest

import xsampler as xs
import xsampler_mindspore as xm
from xsampler_mindspore import ranks
from xsampler_mindspore.saving import Saver

SAMPLER = xm.BatchSampler(xs.Shuffled(8, 2), num_shards=1, shard_id=0)
STATE = SAMPLER.step(0).checkpoint()


@pytest.fixture
def parallel():
    before = ms.get_context("mode")
    ms.set_context(mode=ms.GRAPH_MODE)
    yield ms.set_auto_parallel_context
    ms.reset_auto_parallel_context()
    ms.set_context(mode=before)


@pytest.mark.parametrize(
    ("mode", "name", "calls", "files"),
    [
        ("stand_alone", "last.ckpt", [(0, True)], {"last.ckpt": 0}),
        ("semi_auto_parallel", "last.ckpt", [(0, True), (1, True)], {"last.ckpt": 0}),
        ("semi_auto_parallel", "{rank}.ckpt", [(0, False), (1, False)], {"0.ckpt": 0, "1.ckpt": 1}),
    ],
)
def test_every_card_enters_a_collective_and_none_overwrites_another(
    mode, name, calls, files, parallel, monkeypatch, tmp_path
):
    seen, save = [], ms.save_checkpoint

    def watched(*arguments, **options):
        seen.append((card, options["integrated_save"]))
        save(*arguments, **options)

    parallel(parallel_mode=mode)
    network = [{"name": "weight", "data": ms.Tensor([1.0])}]
    monkeypatch.setattr(ms, "save_checkpoint", watched)
    monkeypatch.setattr(ranks, "card_number", lambda shard: card)
    for card in (0, 1):
        Saver(tmp_path / name, SAMPLER).save(network, {**STATE, "card": card})
    assert seen == calls
    assert {path.name: ms.load_checkpoint(str(path))["card"].asnumpy().item() for path in tmp_path.iterdir()} == files


def test_pipeline_stages_need_a_file_for_each_card(parallel):
    parallel(parallel_mode="semi_auto_parallel", pipeline_stages=2)
    Saver("last-{rank}.ckpt", SAMPLER).check()
    with pytest.raises(ValueError, match=r"Put \{rank\} in the path"):
        Saver("last.ckpt", SAMPLER).check()


def test_a_failed_or_killed_save_loses_nothing_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    saver, network, save = Saver("~/last.ckpt", SAMPLER), ms.nn.Dense(1, 1), ms.save_checkpoint

    def then(end):
        return lambda *arguments, **options: (save(*arguments, **options), end())

    saver.save(network, STATE)
    before = (tmp_path / "last.ckpt").read_bytes()
    monkeypatch.setattr(ms, "save_checkpoint", then(lambda: 1 / 0))
    with monkeypatch.context() as killed:  # A killed process cleans nothing up.
        killed.setattr("shutil.rmtree", lambda *arguments, **options: None)
        with pytest.raises(ZeroDivisionError):
            saver.save(ms.nn.Dense(2, 2), STATE)
    assert len(os.listdir(tmp_path)) == 2
    with pytest.raises(ZeroDivisionError):
        saver.save(ms.nn.Dense(2, 2), STATE)
    assert os.listdir(tmp_path) == ["last.ckpt"] and (tmp_path / "last.ckpt").read_bytes() == before
