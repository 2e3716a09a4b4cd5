"""The script that a site starts on its own cards, and our collectives in the automatic parallel modes."""

import re

import pytest

from tests.processes import msrun, python
from tests.snippets import ROOT, blocks

pytestmark = [pytest.mark.launch, pytest.mark.slow]
CHECKS = ["shards", "rank check", "sink mode", "resume", "exact evaluation"]
EVERY_EPOCH_THE_SAME = """
import runpy, xsampler_mindspore as xm
from xsampler_mindspore.cursor import Cursor

Cursor._share = lambda cursor: cursor._template
runpy.run_module("xsampler_mindspore.selftest", run_name="__main__")
"""
SEMI_AUTOMATIC = """
import mindspore as ms, numpy as np, xsampler as xs, xsampler_mindspore as xm
from xsampler_mindspore import ranks

ms.set_context(mode=ms.GRAPH_MODE)
ms.communication.init()
card = ms.communication.get_rank()
for options in [] if ranks.is_scheduler() else [{}, {"full_batch": True}, {"dataset_strategy": ((2, 1), (2,))}]:
    ms.reset_auto_parallel_context()
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", **options)
    context = lambda: [ms.get_auto_parallel_context(key) for key in ("parallel_mode", "full_batch", "dataset_strategy")]
    before = context()
    ranks._sum_in.cache_clear()
    sampler = xm.BatchSampler(xs.Sequential(4, 2), num_shards=2, shard_id=card)
    sampler.check_ranks()
    metric = xm.exact_metric(ms.train.MAE(), sampler)
    metric.update(np.float32([card, card]), np.zeros(2, np.float32))
    print("result:", metric.eval(), context() == before, flush=True)
"""


def logs(folder):
    return [(folder / f"worker_{card}.log").read_text() for card in range(2)]


def test_the_pages_command_reports_every_check_on_every_card(tmp_path):
    (command,) = (block for block in blocks(ROOT / "docs/jobs/ascend.md", "sh") if "selftest" in block)
    msrun(2, *command.split("--join=True")[1].split(), cwd=tmp_path)
    for card, log in enumerate(logs(tmp_path)):
        assert f"CPU, card {card} of 2" in log and re.findall(r"^([a-z ]+): ok", log, re.MULTILINE) == CHECKS


def test_a_fault_is_reported():
    report = python("-c", EVERY_EPOCH_THE_SAME, status=1)
    assert re.findall(r"^([a-z ]+): FAILED", report, re.MULTILINE) == ["sink mode", "resume"]


def test_the_rank_check_and_exact_metric_leave_the_semi_automatic_mode_as_it_was(tmp_path):
    (tmp_path / "job.py").write_text(SEMI_AUTOMATIC)
    msrun(2, "job.py", cwd=tmp_path)
    assert [log.count("result: 0.5 True") for log in logs(tmp_path)] == [3, 3]
