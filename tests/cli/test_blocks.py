import json

import pytest

from xsampler.cli.main import main


@pytest.mark.parametrize(("ranks", "room", "loads"), [(4, 8, 1), (2, 16, 1), (6, 16, 3), (3, 32, 3)])
def test_preview_reports_the_loads_of_each_file(tmp_path, capsys, ranks, room, loads):
    (tmp_path / "sizes.txt").write_text("0\n" + "96\n" * 64)
    options = f"--plan BlockShuffled --batch-size 8 --readers 4 --window 4 --world-size {ranks} --json"
    assert main(["preview", str(tmp_path / "sizes.txt"), *options.split()]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["files"], figures["room"], figures["loads_per_file"]) == (65, room, loads)
