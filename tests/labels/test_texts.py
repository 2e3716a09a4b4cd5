"""One very long name costs its own length, and not that much for every sample."""

import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.memory import peak_of, peak_of_refusal
from xsampler import arguments as texts
from xsampler.plans.contract import described

NAMES = ["猫" * 12_000, *(f"c{number}" for number in range(2000))]  # 96 MB if padded
STEP = xs.Stream(xs.Sequential(2, 1)).step(0)


def saved_and_loaded(labels, path):
    xs.ClassIndex(labels).save(path / "index")
    return xs.ClassIndex.load(path / "index")


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (lambda path: saved_and_loaded(NAMES, path).classes.tolist(), sorted(NAMES)),
        (
            lambda path: saved_and_loaded(
                types.SimpleNamespace(targets=range(2001), classes=NAMES), path
            ).names.tolist(),
            NAMES,
        ),
        (lambda path: len(xs.Balanced(NAMES, 2001, proportions=dict.fromkeys(NAMES, 1))), 1),
        (lambda path: len(xs.Grouped(NAMES, 2)), 2001),
        (lambda path: len(xs.RepeatFactor([[name, "all"] for name in NAMES], 1, threshold=0)), 2001),
        (lambda path: described("names", NAMES).split()[0], "2001"),
        (lambda path: xs.Trace(path).record(STEP, NAMES) or xs.Trace(path).diff(path).steps, 1),
    ],
)
def test_memory_is_in_proportion_to_the_text(call, result, tmp_path):
    found, peak = peak_of(lambda: call(tmp_path))
    assert found == result and peak < 5e6


def test_text_in_place_of_indices_is_refused_in_little_memory():
    assert peak_of_refusal(lambda: xs.FromSampler(NAMES, 2), "must give numbers") < 5e6
    assert peak_of_refusal(lambda: xs.audit(lambda r, w: [NAMES], 1), "neither an index") < 5e6


def test_ordinary_names_stay_numpy_text_in_format_1(tmp_path):
    assert saved_and_loaded(["cat", "玫瑰"], tmp_path).classes.dtype == "U3"
    with np.load(tmp_path / "index") as stored:
        assert stored["format"] == 1


def test_names_that_numpy_would_join_stay_apart(tmp_path):
    assert saved_and_loaded(["a", "a\0", "\udcff"], tmp_path).classes.tolist() == ["a", "a\0", "\udcff"]


CELLS = st.text("a猫\0", max_size=3) | st.integers(-9, 9) | st.sampled_from([0.1, 1e20, True])


@given(st.lists(CELLS, min_size=1) | st.lists(st.tuples(CELLS, CELLS), min_size=1))
def test_a_fingerprint_is_the_same_for_text_held_as_objects(value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(texts, "_pads_little", lambda _: False)
        assert described("x", value) == described("x", np.asarray(value))


def test_a_trace_is_the_same_for_text_held_as_objects(tmp_path):
    for folder, values in (("a", np.array(["x", "yz"])), ("b", np.array(["x", "yz"], dtype=object)), ("c", ["x", "y"])):
        xs.Trace(tmp_path / folder).record(STEP, values)
    assert [xs.Trace(tmp_path / "a").diff(tmp_path / other).ok for other in "bc"] == [True, False]
