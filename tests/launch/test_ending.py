"""What "End a job" in the manual says, and the check that holds every other launched script to it."""

import pytest

from tests.processes import python

pytestmark = [pytest.mark.launch, pytest.mark.slow]

JOB = """
import torch, xsampler as xs, xsampler_torch as xt
{early}
torch.distributed.init_process_group("gloo", rank=0, world_size=1)
model, sampler = torch.nn.Linear(1, 1), xt.BatchSampler(xs.Sequential(4, 1))
torch.optim.SGD(model.parameters(), 0.1)
sampler.check_ranks()
kept = {kept}
torch.distributed.destroy_process_group()
"""
EARLY = "import torch.distributed.nn"
HOLDERS = {
    "late import": ("", "None"),
    "model": (EARLY, "torch.nn.parallel.DistributedDataParallel(model)"),
    "mesh": (EARLY, "torch.distributed.init_device_mesh('cpu', (1,))"),
    "sampler": (EARLY, "xt.BatchSampler(sampler.plan, group=torch.distributed.new_group())"),
}


def test_gloo_ends_when_nothing_holds_its_group():
    assert "Gloo outlives" not in python("-c", JOB.format(early=EARLY, kept="None"))


@pytest.mark.parametrize(("early", "kept"), HOLDERS.values(), ids=HOLDERS)
def test_a_script_that_still_holds_the_group_fails(early, kept):
    assert "Gloo outlives" in python("-c", JOB.format(early=early, kept=kept), status=1)
