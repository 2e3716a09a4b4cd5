"""The rank before any process group exists."""

import pytest

import xsampler as xs
import xsampler_mindspore as xm
import xsampler_torch as xt

PLAN = xs.Sequential(16, 1)
pytestmark = pytest.mark.parametrize("kind", [xt.BatchSampler, xm.BatchSampler])


@pytest.mark.parametrize(
    "names", [("RANK", "WORLD_SIZE"), ("RANK_ID", "RANK_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")]
)
def test_the_launchers_variables_are_read_at_use(kind, names, monkeypatch):
    sampler = kind(PLAN)
    assert sampler.world_size == 1
    monkeypatch.setenv(names[0], "5")
    monkeypatch.setenv(names[1], "8")
    assert list(sampler) == [[5], [13]]
    with pytest.raises(RuntimeError, match="cannot reach the other 7 ranks"):
        sampler.check_ranks()


@pytest.mark.parametrize(
    "variables",
    [
        {"WORLD_SIZE": "2", "LOCAL_RANK": "0"},
        {"WORLD_SIZE": "2", "RANK": "2"},
        {"WORLD_SIZE": "two", "RANK": "0"},
        {"LOCAL_RANK": "1"},
        {"RANK_TABLE_FILE": "table.json", "RANK_ID": "0"},
        {"MS_WORKER_NUM": "8"},
        {"SLURM_STEP_NUM_TASKS": "4"},
        {"PJRT_LOCAL_PROCESS_COUNT": "4"},
        {"RANK_SIZE": "8"},
        {"RANK_ID": "0", "RANK_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"},
    ],
)
def test_there_is_no_silent_rank_0(kind, variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    sampler = kind(PLAN)
    with pytest.raises(RuntimeError, match="its rank is not known"):
        list(sampler)


MPIRUN = {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}


@pytest.mark.parametrize(
    ("variables", "world"),
    [
        ({**MPIRUN, "RANK_SIZE": "2"}, (1, 2)),
        ({**MPIRUN, "RANK_SIZE": "8", "RANK_TABLE_FILE": "table.json"}, (1, 2)),
        ({"RANK": "0", "WORLD_SIZE": "1", "RANK_TABLE_FILE": "table.json"}, (0, 1)),
        ({"RANK": "0", "WORLD_SIZE": "1", "RANK_SIZE": "8"}, (0, 1)),
        ({"HOROVOD_RANK": "3", "HOROVOD_SIZE": "4"}, (3, 4)),
    ],
)
def test_what_a_site_exports_does_not_hide_the_launcher(kind, variables, world, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (kind(PLAN).rank, kind(PLAN).world_size) == world
