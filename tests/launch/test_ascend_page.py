"""The Ascend page's script, started in each of the page's three ways, and then resumed.

We have no Ascend card, and on a CPU MindSpore can join only the processes of msrun. So for a rank table and for mpirun,
one thing is stood in for: `init()` joins the processes with the CPU's collectives in place of HCCL. It takes the rank
from the launcher, as HCCL does. The table file itself is never read.
"""

import os
import re
import subprocess
import sys

import pytest

from tests.processes import free_port, mpirun_on_loopback, msrun, one_msrun_at_a_time, python, run
from tests.snippets import ROOT, blocks

pytestmark = [pytest.mark.launch, pytest.mark.slow]
PAGE = ROOT / "docs/jobs/ascend.md"
SCRIPT = "\n".join(blocks(PAGE, "python"))
IN_PLACE_OF_HCCL = """
import os, mindspore as ms, xsampler as xs, xsampler_mindspore as xm

def init(real=ms.communication.init):
    early = xm.BatchSampler(xs.Sequential(8, 1))  # Before init, the launcher's variables must give the shard.
    os.environ.update({cluster}, MS_ROLE="MS_WORKER", MS_NODE_ID=str(early.shard_id))
    real()

ms.communication.init = init
"""


def check_trained_and_resumes(output, folder):
    assert sorted(re.findall(r"Card (\d) of 2 has trained 3 epochs", output)) == ["0", "1"]
    assert "has trained 0 epochs" in python("train.py", cwd=folder)


def test_under_msrun(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT, encoding="utf-8")
    msrun(2, "train.py", cwd=tmp_path)
    check_trained_and_resumes("".join(log.read_text() for log in tmp_path.glob("worker_*.log")), tmp_path)


@pytest.mark.parametrize("word", ["RANK_TABLE_FILE", "mpirun"])
def test_with_a_rank_table_and_under_mpirun(word, tmp_path):
    (commands,) = (block.replace("8", "2") for block in blocks(PAGE, "sh") if word in block)
    if word == "mpirun":
        commands = commands.replace("mpirun", mpirun_on_loopback())
    cluster = {"MS_WORKER_NUM": "2", "MS_SCHED_HOST": "127.0.0.1", "MS_SCHED_PORT": str(free_port())}
    cluster["MS_WORKER_IP"] = "127.0.0.1"
    (tmp_path / "train.py").write_text(IN_PLACE_OF_HCCL.format(cluster=cluster) + SCRIPT, encoding="utf-8")
    scheduling = [sys.executable, "-c", "import mindspore; mindspore.communication.init()"]
    with one_msrun_at_a_time():
        scheduler = subprocess.Popen(scheduling, cwd=tmp_path, env={**os.environ, **cluster, "MS_ROLE": "MS_SCHED"})
        try:
            output = run("bash", "-c", commands, cwd=tmp_path)
        finally:
            scheduler.kill()
            scheduler.wait()
    check_trained_and_resumes(output + "".join(log.read_text() for log in tmp_path.glob("card_*.log")), tmp_path)
