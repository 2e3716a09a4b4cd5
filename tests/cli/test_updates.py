import json

import pytest

import xsampler as xs
from xsampler.cli.main import main

COMMAND = ["preview", "90", "--batch-size", "4", "--world-size", "2", "--batches-per-update"]


def test_preview_counts_an_epochs_updates(capsys):
    assert main([*COMMAND, "0:4,3:8"]) == 0
    assert "updates         5; the last has 3 batches" in capsys.readouterr().out


def test_preview_prints_the_samples_of_one_update(capsys, tmp_path):
    plan = xs.Shuffled(90, 4)
    assert main([*COMMAND, "0:4,3:8", "--update", "6", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["epoch"], figures["indices"]) == (1, [i for k in range(8, 16) for i in plan.batch(1, k)])
    (tmp_path / "y.txt").write_text("\n".join(["cat", "dog"] * 45))
    assert main(["preview", str(tmp_path / "y.txt"), "--batch-size", "4", "--update", "2"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert rows == [[str(index), ["cat", "dog"][index % 2]] for index in plan.batch(0, 2)]


@pytest.mark.parametrize("ramp", ["0:4,3", "four", "0:4,0:8"])
def test_a_ramp_that_cannot_be_read_is_bad_usage(ramp, capsys):
    with pytest.raises(SystemExit):
        main([*COMMAND, ramp])
    assert "such as 0:16,1000:64" in capsys.readouterr().err
