"""The same updates on any number of processes, and a new blend in the middle of a run."""

import itertools

import numpy as np
import pytest

from tests.launch import updates_worker
from tests.launch.sides import lines
from tests.launch.updates_worker import SOURCES
from tests.processes import LAUNCHERS, torchrun

pytestmark = [pytest.mark.launch, pytest.mark.slow, pytest.mark.timeout(900)]


def test_the_loss_is_the_same_at_every_update_of_two_epochs(tmp_path):
    runs = []
    for framework, count in [("torch", 1), ("torch", 2), ("torch", 4), ("mindspore", 2)]:
        out = tmp_path / f"{framework}-{count}"
        out.mkdir()
        LAUNCHERS[framework](count, updates_worker.__file__, framework, out, "ramp", 11, -1)
        runs.append(np.array(lines(out / "losses")))
    assert runs[0][:, :2].tolist() == [[update, update >= 6] for update in range(11)]
    assert runs[0][:, 2].std() > 0.02 and all(np.abs(run - runs[0]).max() < 1e-4 for run in runs[1:])


def test_each_source_keeps_its_order_through_two_kills_and_a_new_blend(tmp_path):
    starts, by_source = np.cumsum([0, *(source.dataset_size for source in SOURCES)]), {}
    for count, blend, kill_at in [(4, "three", 9), (2, "four", 19), (2, "four", -1)]:
        torchrun(count, updates_worker.__file__, "torch", tmp_path, blend, 30, kill_at, status=int(kill_at > 0))
        for update, _, _, batch in sorted(lines(tmp_path / "samples")):
            if update != kill_at and batch:  # The update that was cut is trained again.
                number = np.searchsorted(starts, batch[0], side="right") - 1
                by_source.setdefault(number, []).append([index - starts[number] for index in batch])
        (tmp_path / "samples").unlink()
    assert [update for update, _, _ in lines(tmp_path / "losses")] == list(range(30))
    for number, source in enumerate(SOURCES):
        own = itertools.chain.from_iterable(map(source.batches, itertools.count()))
        assert by_source[number] == list(itertools.islice(own, len(by_source[number])))
        assert len(by_source[number]) > len(source)
