import json

import pytest

import xsampler as xs
from xsampler.cli.main import main


@pytest.fixture
def state(tmp_path):
    stream = xs.Stream(xs.Sequential(40, 2), world_size=2, batches_per_update=2)
    list(stream.run(updates=2))
    stream.skip(1)
    stream.ban([13])
    list(stream.run(updates=12))
    (tmp_path / "state.json").write_text(json.dumps(stream.checkpoint()))
    return ["explain", str(tmp_path / "state.json"), "40", "--plan", "sequential", "--batch-size"]


def test_it_answers_from_a_state(state, capsys):
    assert main([*state, "2", "--update", "3", "--json"]) == 0
    assert [(row["rank"], row["index"]) for row in json.loads(capsys.readouterr().out)] == [(0, 12), (1, 14), (1, 15)]
    main([*state, "2", "--sample", "6"])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert rows == [["update", "epoch", "rank", "index"], ["1", "0", "1", "6"], ["11", "1", "1", "6"]]
    main([*state, "2", "--update", "2"])
    assert capsys.readouterr().out == "nothing was trained\n"


def test_another_plan_or_file_is_refused(state, capsys):
    assert main([*state, "4", "--update", "3"]) == 2
    assert "batch_size is 2 there and 4 here" in capsys.readouterr().err
    assert main(["explain", __file__, *state[2:], "2", "--update", "3"]) == 2
    assert "is not JSON" in capsys.readouterr().err
