import json

import pytest

from tests.tokens import write_tokens
from xsampler.cli.main import main


@pytest.mark.parametrize("suffix", ["", ".bin", ".idx"])
def test_token_files_are_a_source(tmp_path, capsys, suffix):
    prefix = write_tokens(tmp_path / "web", [range(n) for n in (5, 0, 20, 7)])
    assert main(["preview", f"{prefix}{suffix}", "--plan=Chunked", "--max-tokens=8", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["batches"], figures["padding"], figures["distinct_samples"]) == (4, 0, 3)


def test_a_split_sample_is_counted_by_its_pieces_and_a_bad_pair_is_named(tmp_path, capsys):
    prefix = write_tokens(tmp_path / "web", [range(20)])
    command = ["preview", str(prefix), "--plan=Packed", "--max-tokens=8", "--too-long=split"]
    assert main(command) == 0
    assert "pieces          3, up to 3 of a sample\npadding         16.7%" in capsys.readouterr().out
    (tmp_path / "web.bin").write_bytes(b"")
    assert main(command) == 2 and "web.bin' has 0 bytes" in capsys.readouterr().err
