import re

import numpy as np
import pytest

import xsampler as xs

Y = [0, 0, 1, 1, 2, 2]
NAN, INF = float("nan"), float("inf")
PLAN = xs.Sequential(6, 2)

CASES = [
    (lambda: xs.Shuffled(0, 1), "n must be at least 1, got 0"),
    (lambda: xs.Shuffled([], 1), "n is empty"),
    (lambda: xs.Shuffled(2**62 + 1, 1), "past the limit"),
    (lambda: xs.Shuffled(1e6, 1), "n must be an integer, got 1000000.0"),
    (lambda: xs.Shuffled("folder", 1), "got the text 'folder'"),
    (lambda: xs.Shuffled(5, 0), "batch_size must be at least 1, got 0"),
    (lambda: xs.Shuffled(5, True), "batch_size must be an integer, got True"),
    (lambda: xs.Shuffled(5, 2**40), "batch_size=1099511627776 is past the limit"),
    (lambda: xs.Shuffled(5, 1, seed=-1), "seed must be at least 0"),
    (lambda: xs.Shuffled(5, 1, seed=None), "seed must be an integer, got None"),
    (lambda: xs.Interval(5, interval=0), "interval must be at least 1"),
    (lambda: xs.Interval(5, offset=5), "offset=5"),
    (lambda: xs.Balanced([], 2), "labels is empty"),
    (lambda: xs.Balanced(Y, 2, proportions=[1, -1, 1]), "proportions[1] is -1"),
    (lambda: xs.Balanced(Y, 2, proportions=[1, 1, NAN]), "proportions[2] is nan"),
    (lambda: xs.Balanced(Y, 2, proportions=[0, 0, 0]), "all 0"),
    (lambda: xs.Balanced(Y, 2, proportions=[1, 1]), "2 entries, but there are 3 classes"),
    (lambda: xs.Balanced(Y, 2, proportions={0: 1, 1: 1}), "leaves out the classes [2]. Write 0"),
    (lambda: xs.Balanced(Y, 2, proportions={0: 1, 1: 1, 2: 1, 3: 1}), "names 3"),
    (lambda: xs.Balanced(Y, 2, proportions="even"), "'uniform', 'natural', 'sqrt'"),
    (lambda: xs.Balanced(Y, 2, proportions=lambda epoch: "sqrt", num_batches="cover"), "needs fixed proportions"),
    (lambda: xs.Balanced(Y, 2, num_batches=0), "num_batches must be at least 1"),
    (lambda: xs.SingleClass(["cat"] * 8 + ["dog"] * 2, 1), "class 'cat' fills 8 of 10 batches. Pass balance=True"),
    (lambda: xs.SingleClass([0] * 8, 2, balance=True), "the only class"),
    (lambda: xs.SingleClass(Y, 3, remainder="drop"), "leaves no batch"),
    (lambda: xs.Tiled([1, 2], 2), "plan must be an xsampler plan"),
    (lambda: xs.Tiled(PLAN, 0), "times must be at least 1"),
    (lambda: xs.Remapped(PLAN, [1, 2]), "2 entries, but the plan is over 6"),
    (lambda: xs.Remapped(PLAN, [True] * 6), "flatnonzero"),
    (lambda: xs.Weighted([1, -1], 1), "weights[1] is -1"),
    (lambda: xs.Weighted([1, NAN], 1), "weights[1] is nan"),
    (lambda: xs.Weighted([INF, 1], 1), "weights[0] is inf"),
    (lambda: xs.Weighted([0, 0], 1), "weights are all 0"),
    (lambda: xs.Weighted(np.broadcast_to(1.0, 2**40), 1), "past the limit"),
    (lambda: xs.Weighted([1, 0, 1], 1, replacement=False, num_samples=3), "only 2 weights are positive"),
    (lambda: xs.PerClass(Y, 4, 2), "classes_per_batch=4, but labels has only 3"),
    (lambda: xs.PerClass(Y, 2**20, 2**20), "past the limit"),
    (lambda: xs.RepeatFactor([[0], None], 1), "Row 1 of label_sets is None"),
    (lambda: xs.RepeatFactor(np.eye(4) / 2, 1), "0.5, which is not a class"),
    (lambda: xs.RepeatFactor([[0]], 1, threshold=-1), "threshold must be from 0 to 1"),
    (lambda: xs.RepeatedAugment(5, 1, repeats=0), "repeats must be at least 1"),
    (lambda: xs.Bucketed([3, 9, 4], max_tokens=8), "Sample 1 has length 9"),
    (lambda: xs.Packed([3, 1.5], 4), "lengths[1] is 1.5"),
    (lambda: xs.Bucketed([3]), "neither batch_size nor max_tokens"),
    (lambda: xs.Mixture([5, 0], 1), "Source 1 is empty"),
    (lambda: xs.Mixture([2**62, 1], 1), "past the limit"),
    (lambda: PLAN.batch(0, 3), "k=3"),
    (lambda: PLAN.batches(-1), "epoch must be at least 0"),
    (lambda: xs.Stream(PLAN, rank=2, world_size=2), "rank=2 is outside world_size=2"),
    (lambda: xs.Stream(PLAN, rank=-1), "rank=-1 is outside"),
    (lambda: xs.Stream(PLAN, world_size=2**40), "past the limit"),
    (lambda: xs.Stream(PLAN, tail="keep"), "tail='keep' is not known"),
    (lambda: xs.Stream(PLAN, echo=0), "echo must be at least 1"),
    (lambda: xs.Stream(PLAN, world_size=6, tail="drop"), "leaves no step"),
    (lambda: xs.Stream(xs.Tiled(xs.SingleClass(Y, 2), 2), merge=2), "merge=2 would put several classes"),
    (lambda: xs.Stream(xs.Bucketed([1, 2], max_tokens=2), tail="pad_full"), "one batch size"),
    (lambda: xs.Mimo(2, input_repetition=1.5), "input_repetition must be from 0 to 1"),
    (lambda: xs.Mimo(2).positions(4, 0), "step must be a Step"),
]


@pytest.mark.parametrize(("call", "message"), CASES, ids=[message for _, message in CASES])
def test_the_error_names_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        call()


def test_a_dataset_with_ndim_0_is_a_dataset_and_an_array_with_ndim_0_is_a_count():
    class Keypoints(list):
        ndim = 0

    assert xs.Shuffled(Keypoints(range(7)), 4).dataset_size == xs.Shuffled(np.array(7), 4).dataset_size == 7
