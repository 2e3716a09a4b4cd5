"""An unchanged program goes on exactly from a checkpoint that has the old defaults."""

import json
import pickle
import shutil

import pytest

import xsampler as xs
from tests.catalog import example
from tests.pinned.old_programs import PINS, PLANS, PROGRAMS, TRACE, balanced, digest, read, record, restored, went_on
from tests.pinned.streams import pinned

PINNED = json.loads(PINS.read_text())
STATE = PINNED["balanced"]["state"]


@pytest.mark.filterwarnings("ignore:The state is from another plan")
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_it_has_the_same_samples_and_seeds(name, restarts):
    assert digest(went_on(name, PINNED[name]["state"], restarts)) == PINNED[name]["after it"]


@pytest.mark.parametrize("name", PLANS)
def test_the_users_plan_stays_as_it_was_and_still_takes_a_new_state(name):
    plan, fresh = PLANS[name](), xs.Stream(PLANS[name]())
    sampler = restored(plan, PINNED[name]["state"])
    assert sampler.plan.fingerprint == PINNED[name]["state"]["fingerprint"] != plan.fingerprint
    assert list(plan.batches(0)) == list(fresh)
    sampler.restore(fresh.step(1).checkpoint())
    assert list(sampler) == list(fresh)[2:]


def test_it_goes_on_recording_into_its_trace(tmp_path):
    folder = shutil.copytree(TRACE, tmp_path / "old")
    record(restored(balanced(), STATE), folder, 20)
    record(xs.Stream(balanced(version=1)), tmp_path / "whole", 20)
    comparison = xs.Trace.load(folder).diff(tmp_path / "whole")
    assert comparison.ok and comparison.steps == 20


def test_a_pickled_plan_takes_the_old_defaults_and_keeps_them():
    state = PINNED["config"]["state"]
    sampler = restored(pickle.loads(pickle.dumps(PLANS["config"]())), state)
    assert read(pickle.loads(pickle.dumps(sampler)), epochs=2) == read(restored(PLANS["config"](), state), epochs=2)


def test_version_2_may_be_left_out_beside_a_plan_of_version_1():
    state = PINNED["both versions"]["state"]
    assert restored(xs.Zipped([balanced(seed=1), balanced()]), state).plan.fingerprint == state["fingerprint"]


def test_a_version_that_was_passed_is_believed_and_is_not_passed_on():
    with pytest.raises(ValueError, match="another plan: version"):
        restored(balanced(version=2), STATE)
    sampler = restored(balanced(version=1), xs.Stream(balanced(version=1)).step(3).checkpoint())
    read(sampler, epochs=1)
    sampler.set_plan(balanced(seed=5))
    assert sampler.plan.fingerprint == balanced(seed=5, version=2).fingerprint


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.filterwarnings("ignore:The state was saved with")
def test_a_later_plan_has_the_version_of_its_run_though_the_saved_plan_has_none(version):
    old = pinned()["shuffled"]["checkpoint"]
    sampler = restored(example("shuffled"), old if version == 1 else xs.Stream(example("shuffled")).checkpoint())
    read(sampler, epochs=2)
    sampler = restored(example("shuffled"), sampler.checkpoint())
    sampler.set_plan(balanced())
    assert sampler.plan.fingerprint == balanced(version=version).fingerprint


def test_a_wrapper_that_hides_its_child_is_told_to_pass_the_version():
    class Hiding(xs.Plan):
        def __init__(self, plan):
            self.open = lambda epoch: plan.open_epoch(epoch).take
            super().__init__("hiding", {"plan": plan}, dataset_size=60, num_batches=15, batch_size=4)

        def for_epoch(self, epoch):
            return self.open(epoch)

    state = xs.Stream(Hiding(balanced(version=1))).step(3).checkpoint()
    with pytest.raises(ValueError, match=r"hides its Balanced.*version=1"):
        restored(Hiding(balanced()), state)
    assert list(restored(Hiding(balanced(version=1)), state)) == list(balanced(version=1).batches(0))[4:]
