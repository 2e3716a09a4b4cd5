"""8 processes of each launcher, and their checkpoints resumed in the other framework on 4 or on 3."""

import json

import pytest

import xsampler as xs
from tests.catalog import expected, flat
from tests.launch import cluster_worker
from tests.launch.cluster_worker import EVALUATED_SIZES, PLAN
from tests.launch.sides import lines
from tests.processes import LAUNCHERS

pytestmark = [pytest.mark.launch, pytest.mark.slow, pytest.mark.timeout(600)]
OTHER = {"torch": "mindspore", "mindspore": "torch"}


def launch(framework, count, out, *arguments):
    LAUNCHERS[framework](count, cluster_worker.__file__, framework, out, *arguments)
    return [lines(out / f"{rank}.json")[0] for rank in range(count)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {framework: tmp_path_factory.mktemp(framework) for framework in LAUNCHERS}


@pytest.fixture(scope="module")
def eight(folders):
    return {framework: launch(framework, 8, out) for framework, out in folders.items()}


def check_evaluation(ranks):
    for size, results in zip(EVALUATED_SIZES, zip(*(rank["evaluation"] for rank in ranks))):
        squares = [index**2 for index in range(size)]
        assert [ordered for ordered, _ in results] == [squares] * len(ranks)
        assert sum(own_sum for _, own_sum in results) == sum(squares)
    for one_card, all_cards in (rank["model_eval"] for rank in ranks if "model_eval" in rank):
        assert all_cards == one_card and sum(map(sum, one_card["counts"])) == 21


def test_both_launchers_consume_the_same_indices_rank_by_rank(eight, folders):
    for rank, (in_torch, in_mindspore) in enumerate(zip(*eight.values())):
        wanted = flat(expected(PLAN, epoch, rank=rank, world_size=8) for epoch in range(2))
        assert in_torch["batches"] == in_mindspore["batches"] == wanted
        assert in_torch["state"] == in_mindspore["state"] == eight["torch"][0]["state"]
    report = xs.Trace(folders["torch"] / "trace").diff(folders["mindspore"] / "trace")
    assert report.ok and report.steps == 8 * 2 * 10


@pytest.mark.parametrize("framework", LAUNCHERS)
def test_check_ranks_and_subgroups(eight, framework):
    for rank, results in enumerate(eight[framework]):
        refusals = results["refusals"]
        assert refusals["none"] is None and results["group"] == [rank // 2, 4, None]
        assert "seed is 1 in process 1 and 0 in process 0" in refusals["seed"]
        assert "labels is" in refusals["labels"] and "process 3" in refusals["labels"]
        assert "epoch is 1 in process 5" in refusals["epoch"]
        assert "weights is" in refusals["weights"] and "process 6" in refusals["weights"]


def test_mindspore_cards_may_share_a_shard_if_none_is_missing(eight):
    for results in eight["mindspore"]:
        assert results["shared"][:2] == [None, None] and "repeated or lost" in results["shared"][2]


@pytest.mark.parametrize("framework", LAUNCHERS)
def test_evaluation_on_8_ranks_is_exact(eight, framework):
    check_evaluation(eight[framework])


@pytest.mark.parametrize(("framework", "count"), [("mindspore", 4), ("torch", 3)])
def test_a_checkpoint_resumes_in_the_other_framework_on_fewer_ranks(eight, framework, count, tmp_path):
    before = eight[OTHER[framework]]
    (tmp_path / "state.json").write_text(json.dumps(before[0]["state"]))
    ranks = launch(framework, count, tmp_path, tmp_path / "state.json")
    for merge in ("merge=1", "merge=2"):
        real = flat(batch[:num_real] for step in zip(*(rank[merge] for rank in ranks)) for batch, num_real in step)
        assert real == flat(list(PLAN.batches(1))[3 * 8 :])
    if count == 4:
        merged = [flat(batch for batch, _ in step) for step in zip(*(rank["merge=2"] for rank in ranks))]
        assert merged == [flat(step) for step in zip(*(rank["batches"] for rank in before))][10 + 3 :]
    check_evaluation(ranks)
