"""With default options, several processes give the right result or an error."""

import pytest

from tests.launch.sides import lines
from tests.processes import msrun, torchrun

pytestmark = [pytest.mark.launch, pytest.mark.slow]

IN_MODEL_TRAIN = """
import mindspore as ms, numpy as np, xsampler as xs, xsampler_mindspore as xm

ms.set_context(mode=ms.GRAPH_MODE)
ms.communication.init()
ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)
source, card = [(np.float32([row]), np.float32([row])) for row in range(16)], ms.communication.get_rank()
for seed, options in [(card, {}), (0, {"num_shards": 2, "shard_id": 0}), (0, {})]:
    network = ms.nn.Dense(1, 1)
    dataset = xm.batched_dataset(source, ["x", "y"], xm.BatchSampler(xs.Shuffled(16, 4, seed=seed), **options))
    try:
        ms.train.Model(network, ms.nn.MSELoss(), ms.nn.SGD(network.trainable_params(), 1e-4)).train(1, dataset)
        print("outcome: trained")
    except RuntimeError as error:
        print("outcome:", error)
"""


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    out = tmp_path_factory.mktemp("careless")
    torchrun(2, "-m", "tests.launch.careless_worker", out)
    return [lines(out / f"{rank}.json")[0] for rank in range(2)]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("seed", "seed is 11 in process 1 and 10 in process 0"),
        ("seed in a plain loop", "seed is 13 in process 1 and 12 in process 0"),
        ("restore", "the position in the epoch is batch 0"),
        ("rank", "hold the ranks [0, 0]"),
        ("named", "split is 1 in process 1"),
        ("stream", "Pass rank and world_size"),
        ("torch's order", "world_size"),
    ],
)
def test_every_rank_gets_the_error(ranks, mistake, words):
    assert all(words in str(results[mistake]) for results in ranks)


def test_a_restore_on_one_rank_is_found_after_an_equal_sampler_too(ranks):
    first, second = (results["restore after an equal sampler"] for results in ranks)
    assert "Call restore on every rank" in first and second == 10


def test_a_correct_program_gets_none(ranks):
    wanted = {"right": 21, "not sharded": 48, "alone": 21, "one more sampler": [24, 24]}
    assert [{name: results[name] for name in wanted} for results in ranks] == [wanted] * 2


def test_lightning_never_counts_a_filler(ranks):
    for shared_out, with_a_filler, as_advised in (results["lightning"] for results in ranks):
        assert shared_out == pytest.approx({"accuracy": 32 / 96, "count": 96}) and as_advised["count"] == 65
        assert "Choose another batch size" in with_a_filler


def test_gather_for_metrics_gives_each_sample_once(ranks):
    wanted = [[list(range(size))] * 2 for size in (104, 105, 65, 103)]  # from lists, and from tensors
    assert [results["accelerate"] for results in ranks] == [wanted] * 2


def test_data_parallel_model_train_compares_the_cards(tmp_path):
    (tmp_path / "train.py").write_text(IN_MODEL_TRAIN)
    msrun(2, "train.py", cwd=tmp_path)
    for card in range(2):
        log = (tmp_path / f"worker_{card}.log").read_text()
        seed, shard, right = (line for line in log.splitlines() if line.startswith("outcome:"))
        assert "seed is 1 in process 1" in seed and "ranks [0, 0]" in shard and right == "outcome: trained"
