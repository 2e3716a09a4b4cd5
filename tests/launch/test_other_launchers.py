import sys

import pytest

from tests.launch.sides import lines
from tests.processes import mpirun_on_loopback, python, run

pytestmark = pytest.mark.launch

SPAWNED = """
import torch, xsampler as xs, xsampler_torch as xt
from tests.launch.sides import append

def work(rank, sampler):
    try:
        list(sampler)
    except RuntimeError as error:
        torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
        append("seen", [rank, list(sampler), "init_process_group" in str(error)])
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()

if __name__ == "__main__":
    torch.multiprocessing.spawn(work, (xt.BatchSampler(xs.Sequential(4, 1)),), nprocs=2)
"""
UNDER_MPIRUN = """
import xsampler as xs, xsampler_mindspore as xm, xsampler_torch as xt
from tests.launch.sides import append

append("seen", [list(backend.BatchSampler(xs.Sequential(4, 1))) for backend in (xt, xm)])
"""


def test_under_spawn_the_rank_is_an_error_until_the_process_group_exists(tmp_path):
    (tmp_path / "spawned.py").write_text(SPAWNED)
    python("spawned.py", cwd=tmp_path)
    assert sorted(lines(tmp_path / "seen")) == [[0, [[0], [2]], True], [1, [[1], [3]], True]]


@pytest.mark.slow
def test_under_mpirun_both_backends_find_the_rank(tmp_path):
    run(*mpirun_on_loopback().split(), "-n", 2, sys.executable, "-c", UNDER_MPIRUN, cwd=tmp_path)
    assert sorted(lines(tmp_path / "seen")) == [[[[0], [2]]] * 2, [[[1], [3]]] * 2]
