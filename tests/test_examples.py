"""Each example prints what shows that it worked. The training examples and the recipes are in `launch`."""

import json
import re

import numpy as np
import pytest

from tests.datasets.test_image_folder import write
from tests.processes import EXAMPLES, python

pytestmark = pytest.mark.slow


def printed(output, title):
    return [json.loads(text) for text in re.findall(f"^{title}: (.*)$", output, re.MULTILINE)]


def test_same_batches_on_the_digits():
    output = python(EXAMPLES / "same_batches.py")
    assert len(re.findall(r"rank \d( +6){10}\n", output)) == 16 and output.count(" and 0 others are on") == 2
    assert "loaded identical pixels" in output and int(re.search(r"made (\d+) distinct", output).group(1)) > 800


def test_same_batches_on_a_users_folder(tmp_path):
    for number in range(30):
        write(tmp_path / f"花 {number % 3}/{number}.jpg", np.full((9 + number, 20, 3), number, dtype=np.uint8))
    assert "loaded identical" in python(EXAMPLES / "same_batches.py", tmp_path, "--ranks=2")


def test_class_proportions():
    histograms = np.array(printed(python(EXAMPLES / "class_proportions.py"), "batch"))
    assert histograms.shape == (10, 5) and np.abs(histograms - [16, 6.4, 3.2, 3.2, 3.2]).max() < 1
    assert histograms.sum(axis=0).tolist() == [160, 64, 32, 32, 32]


def test_one_class_a_batch():
    output = python(EXAMPLES / "one_class_a_batch.py")
    assert len(re.findall("2625 batches of 64.*mixed batches: 0, like neighbours: 0", output)) == 8


def test_mimo():
    output = python(EXAMPLES / "mimo.py")
    one, two = printed(output, "plain")[0]
    assert printed(output, "echoed") == [[one, one, two, two]] and printed(output, "tiled") == [[one * 2, two * 2]]
    members = printed(output, "labels by member")
    assert members == printed(output, "images by member") and list(map(sorted, members[0])) == [sorted(one * 2)] * 3
    assert printed(output, "annotations") == [[100 + index for index in batch] for batch in (one, two)]


def test_mindspore_shards():
    output, every_second = python(EXAMPLES / "mindspore_shards.py"), list(range(0, 20, 2))
    assert "Conflicting arguments during sampler assignments" in output and "same data: all 8 ranks" in output
    assert printed(output, "a plain iterable") == [[every_second] * 8]
    assert np.array(printed(output, "xsampler")[0]).T.reshape(-1)[:10].tolist() == every_second


def test_shuffled_folder():
    epochs = re.findall(r"epoch \d: 16 batches of \[32\], beginning (.*)", python(EXAMPLES / "shuffled_folder.py"))
    assert len(epochs) == 4 and epochs[:2] == epochs[2:] and epochs[0] != epochs[1]


def test_mixed_text():
    output = python(EXAMPLES / "mixed_text.py")
    assert np.abs(np.array(printed(output, "shares of the tokens")) - [[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]]).max() < 0.03
    counts = np.array(re.findall(r"came (\d+) to (\d+) times", output), dtype=int)
    assert counts.shape == (3, 2) and np.ptp(counts, axis=1).max() <= 1 and counts.max() > 1


def test_with_mindcv():
    one, other = printed(python(EXAMPLES / "with_mindcv.py"), "labels")
    assert one == other and np.shape(one) == (2 * 18, 8) and one[:18] != one[18:]


def test_weights_follow_the_loss_across_kills(tmp_path):
    def steps(name, *kill_at):
        script = EXAMPLES / "weights_follow_the_loss.py"
        output = python(script, tmp_path / name, *kill_at, status=-9 if kill_at else 0)
        return re.findall("^step .*", output, re.MULTILINE)

    moved = steps("killed", "--kill-at=20") + steps("killed", "--kill-at=33") + steps("killed")
    assert moved == steps("unbroken") and len(moved) == 4 * 17


def test_parquet_row_groups():
    """The example itself checks that each loader gives the plan's rows."""
    output = python(EXAMPLES / "parquet_row_groups.py")
    assert re.findall(r"(\w+) in (\w+): [\d,]+ samples", output) == [
        (plan, framework) for plan in ("BlockShuffled", "Shuffled") for framework in ("torch", "mindspore")
    ]
