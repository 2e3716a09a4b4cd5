import signal

import pytest

from tests.catalog import expected, flat
from tests.launch import killed_worker
from tests.launch.sides import SIDES, lines
from tests.processes import python

pytestmark = [pytest.mark.launch, pytest.mark.slow]


@pytest.mark.parametrize("framework", SIDES)
def test_each_resume_after_sigkill_consumes_what_the_unbroken_run_does(framework, tmp_path):
    """Epochs have 20 steps. Checkpoints are at the first step, in mid-epoch, before the last step and at the end."""
    unbroken = flat(expected(killed_worker.PLAN, epoch, rank=1, world_size=2) for epoch in range(2))
    start = 0
    for leg, last_saved in enumerate([0, 7, 18, 19, 39]):
        status = 0 if last_saved == 39 else -signal.SIGKILL
        python(killed_worker.__file__, framework, tmp_path, leg, 2, last_saved, status=status, RANK="1", WORLD_SIZE="2")
        consumed, loaded = lines(tmp_path / f"consumed-{leg}"), lines(tmp_path / f"loaded-{leg}-{start // 20}")
        assert consumed == unbroken[start : last_saved + 2]
        assert loaded and not set(loaded) & set(flat(unbroken[start // 20 * 20 : start]))
        start = last_saved + 1
