import json
import pickle

import pytest

import xsampler as xs

Y, LENGTHS, SHAPES = [0, 0, 0, 1, 1, 2], [3, 1, 2, 2, 1, 3], [(4, 3), (16, 9)] * 3
DATA = {"labels": Y, "lengths": LENGTHS, "digits": ["1", "2"] * 3, "flags": [True, False], "shapes": SHAPES, "set": Y}


@pytest.mark.parametrize(
    ("config", "plan"),
    [
        ({"type": "Balanced", "batch_size": 2, "version": 2}, xs.Balanced(Y, 2, version=2)),
        ({"type": "shuffled", "n": "1e12", "batch_size": "8", "seed": 1e3}, xs.Shuffled(10**12, 8, seed=1000)),
        ({"type": "Shuffled", "n": "set", "batch_size": 2}, xs.Shuffled(6, 2)),
        (
            {"type": "RepeatFactor", "label_sets": "labels", "batch_size": 2, "threshold": "1e-3"},
            xs.RepeatFactor(Y, 2, threshold=0.001),
        ),
        (
            {"type": "Balanced", "batch_size": 2, "proportions": {"2": "5e-1", "0": 0.25, "1": "0.25"}},
            xs.Balanced(Y, 2, proportions=[1, 1, 2]),
        ),
        (
            {"type": "Balanced", "labels": "digits", "batch_size": 2, "proportions": {2: 1, 1: 3}},
            xs.Balanced(DATA["digits"], 2, proportions=[3, 1]),
        ),
        (
            {"type": "Balanced", "labels": "flags", "batch_size": 2, "proportions": {"true": 1, "false": 3}},
            xs.Balanced([True, False], 2, proportions=[3, 1]),
        ),
        (
            {"type": "Grouped", "keys": "shapes", "batch_size": {"[4, 3]": 1, "(16,9)": "3"}},
            xs.Grouped(SHAPES, {(4, 3): 1, (16, 9): 3}),
        ),
        (
            {"type": "Mixture", "sizes": ["set", "1e3"], "batch_size": 2, "proportions": {"1": 1, "0": 2}},
            xs.Mixture([6, 1000], 2, proportions=[2, 1]),
        ),
        (
            {"type": "LengthSorted", "plan": {"type": "Balanced", "batch_size": 1, "num_batches": "cover"}},
            xs.LengthSorted(xs.Balanced(Y, 1, num_batches="cover"), LENGTHS),
        ),
        (
            {"type": "Zipped", "plans": [{"type": "Packed", "max_tokens": 4}, {"type": "Interval", "n": 4}]},
            xs.Zipped([xs.Packed(LENGTHS, 4), xs.Interval(4)]),
        ),
    ],
)
def test_a_config_builds_the_plan_that_python_does(config, plan):
    before = repr(config)
    assert xs.from_config(config, **DATA).fingerprint == plan.fingerprint and repr(config) == before


def test_a_schedule_is_a_dict_by_epoch_and_survives_json_and_pickle():
    stages = {0: "natural", 2: {0: 1, 1: 0, 2: 0}, 4: [0, 1, 1]}
    config = json.loads(json.dumps({"type": "Balanced", "batch_size": 2, "version": 2, "proportions": stages}))
    plan = pickle.loads(pickle.dumps(xs.from_config(config, labels=Y)))
    written = xs.Balanced(Y, 2, version=2, proportions=lambda epoch: stages[min(4, epoch // 2 * 2)])
    assert [list(plan.batches(epoch)) for epoch in range(7)] == [list(written.batches(epoch)) for epoch in range(7)]


def test_a_child_without_a_seed_takes_its_parents():
    inner = {"type": "Tiled", "times": 2, "plan": {"type": "Shuffled", "n": 9, "batch_size": 2}}
    children = [inner, {"type": "Packed", "max_tokens": 4}, {"type": "Shuffled", "n": 5, "batch_size": 2, "seed": 0}]
    plan = xs.from_config({"type": "Interleaved", "seed": "7", "plans": children}, lengths=iter(LENGTHS))
    written = [xs.Tiled(xs.Shuffled(9, 2, seed=7), 2), xs.Packed(LENGTHS, 4, seed=7), xs.Shuffled(5, 2)]
    assert plan.fingerprint == xs.Interleaved(written, seed=7).fingerprint


def endless():
    config = {"type": "Zipped"}
    config["plans"] = [config, config]
    return config


BALANCED = {"type": "Balanced", "batch_size": 2}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"batch_size": 2}, "whose 'type' names a plan"),
        ({"type": "Balansed"}, "Did you mean 'Balanced'"),
        ({"type": "os.system"}, "is not a plan"),
        ({"type": "Balanced"}, "Balanced needs 'batch_size'"),
        ({"type": "Zipped", "plans": [{**BALANCED, "sead": 1}]}, r"config.plans\[0\]: .* Did you mean 'seed'"),
        ({**BALANCED, "labels": "digit"}, "data entry 'digit', which is missing. Did you mean 'digits'"),
        ({"type": "Weighted", "batch_size": 2}, "data entry 'weights'"),
        ({**BALANCED, "batch_size": "2 ** 3"}, "batch_size must be an integer"),
        ({**BALANCED, "batch_size": "2.5"}, "batch_size must be an integer"),
        ({**BALANCED, "proportions": {0: 1, "0": 1}}, "given twice"),
        ({**BALANCED, "labels": "digits", "proportions": {True: 1}}, "put the name in quotes"),
        ({**BALANCED, "proportions": {5: "uniform"}}, "from 0"),
        ({**BALANCED, "proportions": {0: "uniform", 90: "squrt"}}, "In epoch 90"),
        ({**BALANCED, "proportions": {0: "70%", 1: "20%", 2: "10%"}}, "flat list of numbers"),
        ({"type": "Mixture", "batch_size": 2, "sizes": [[9000, 1000], 500]}, r"\[9000, 1000\]. Give one count"),
        ({"type": "Shuffled", "batch_size": 2, "n": [9000, 1000]}, "Give one count"),
        (endless(), "nested 32 deep"),
    ],
)
def test_a_mistake_is_named(config, message):
    with pytest.raises((ValueError, TypeError), match=message):
        xs.from_config(config, **DATA)


@pytest.mark.parametrize(
    "config",
    [
        {"type": "Mixture", "sizes": ["set", "flags"], "batch_size": 2},
        {
            "type": "Interleaved",
            "plans": [
                {"type": "Shuffled", "n": "set", "batch_size": 2},
                {"type": "Tiled", "times": 2, "plan": {"type": "Sequential", "n": "flags", "batch_size": 2}},
            ],
        },
    ],
)
def test_proportions_may_name_each_source_by_its_data(config):
    def batches(proportions):
        plan = xs.from_config({**config, "proportions": proportions}, **DATA)
        return plan.fingerprint, [list(plan.batches(epoch)) for epoch in range(2)]

    assert batches({"flags": "1", "set": 3}) == batches([3, 1]) != batches([1, 3])
    assert batches({0: "natural", 1: {"flags": 1, "set": 0}}) == batches({0: "natural", 1: [0, 1]})
    for wrong in ({"set": 1}, {"set": 1, "flag": 1}, {"set": 1, 1: 1}):
        with pytest.raises(ValueError, match=r"the sources read \['set', 'flags'\]"):
            batches(wrong)
