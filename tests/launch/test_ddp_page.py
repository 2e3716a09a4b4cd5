"""The manual's DDP script, killed inside an epoch and just after an epoch's end."""

import re

import pytest

from tests.processes import torchrun
from tests.snippets import ROOT, blocks

pytestmark = [pytest.mark.launch, pytest.mark.slow]
SCRIPT = "\n".join(blocks(ROOT / "docs/jobs/ddp.md", "python"))
KILL = """
import builtins, os, signal, warnings, xsampler
warnings.simplefilter("error", xsampler.SamplerWarning)

def print(line, **options):
    builtins.print(line, **options)
    if line.startswith(f"step {os.environ['KILL_AT']}, rank 0"):
        os.kill(os.getpid(), signal.SIGKILL)
"""


def lines_of(folder, kill_at=None):
    folder.mkdir(exist_ok=True)
    (folder / "train.py").write_text(KILL + SCRIPT, encoding="utf-8")
    output = torchrun(2, "train.py", cwd=folder, status=int(kill_at is not None), KILL_AT=str(kill_at))
    return {(int(step), int(rank)): rest for step, rank, rest in re.findall(r"step (\d+), rank (\d): (.*)", output)}


def test_a_killed_job_matches_the_unbroken_one_bit_for_bit(tmp_path):
    unbroken = lines_of(tmp_path / "unbroken")
    assert sorted(unbroken) == [(step, rank) for step in range(21) for rank in range(2)]
    assert [step for (step, rank), rest in sorted(unbroken.items()) if "of 101" in rest and not rank] == [6, 13, 20]
    legs = [lines_of(tmp_path / "killed", kill_at) for kill_at in (5, 8, None)]
    assert [min(leg)[0] for leg in legs] == [0, 5, 7] and max(legs[-1]) == (20, 1)
    assert all(leg.items() <= unbroken.items() for leg in legs)
