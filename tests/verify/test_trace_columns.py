"""Named columns: rounding passes, and a real difference is found and named. The gaps are checked against NumPy."""

import json
import re

import numpy as np
import pytest

import xsampler as xs
from xsampler.cli.main import main

PLAN = xs.Shuffled(24, 8)
IMAGES = np.random.RandomState(0).rand(24, 3, 20, 20).astype(np.float32)
LABELS = np.arange(24) % 5


def record(folder, change=lambda x, y: (x, y), columns=lambda x, y: {"image": x, "label": y}):
    trace = xs.Trace(folder)
    for step, batch in xs.Stream(PLAN).steps():
        trace.record(step, columns(*change(IMAGES[batch], LABELS[batch])))
    return trace


def diff(tmp_path, change, tolerance=1e-5, **options):
    return record(tmp_path / "a", **options).diff(record(tmp_path / "b", change, **options), tolerance=tolerance)


def rounded(x, y):
    return (x + np.float32(3)) - np.float32(3), y.astype(np.int32)


def with_one(array, value):
    array = array.copy()
    array.flat[5] = value
    return array


def test_rounding_passes_only_with_a_tolerance_and_is_mentioned(tmp_path):
    report = diff(tmp_path, rounded)
    assert report.ok and report.steps == 3
    assert re.search(r"'label', the types are int64 and int32.*\n.*'image', the largest gap .* \de-0[78]", str(report))
    assert re.search(r"'image' differs by about \de-0[78].*may be rounding", str(diff(tmp_path, rounded, 0)))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x, y: (x * 1.01, y), r"'image' differs by about 0\.01 .* times 1\.01$"),
        (lambda x, y: (x * 2, y), "'image' .* times 2$"),
        (lambda x, y: (x * 2 - 1, y), "'image' .* times 2, plus -1$"),
        (lambda x, y: (1 - x, y), "'image' .* times -1, plus 1$"),
        (lambda x, y: (x[..., ::-1], y), "'image' .* another order along axis 3$"),
        (lambda x, y: (x[:, ::-1], y), "'image' .* another order along axis 1$"),
        (lambda x, y: (x, y + 1), "'label' .* plus 1$"),
        (lambda x, y: (x, np.roll(y, 1)), "'label' .* another order along axis 0$"),
        (lambda x, y: (x.transpose(0, 2, 3, 1), y), r"'image' has the shape \(8, 3, 20, 20\) .* \(8, 20, 20, 3\)"),
        (lambda x, y: (x, y[:, None]), r"'label' has the shape \(8,\) .* \(8, 1\)"),
        (lambda x, y: (x, y.astype(np.float32)), "'label' has the type int64 .* float32"),
        (lambda x, y: (x.astype(np.float16), y), "'image' differs by about 0.000[12] .* as float32 and float16"),
        (lambda x, y: (with_one(x, np.nan), y), "'image' differs in its NaN"),
        (lambda x, y: (with_one(x, 2), y), "'image' differs by about .* size$"),
        (lambda x, y: (x * 2, y + 1), "'image' .*; column 'label'"),
    ],
)
def test_a_real_difference_is_named_also_beside_rounding(tmp_path, change, words):
    where = diff(tmp_path, lambda x, y: change(rounded(x, y)[0], y)).difference
    assert where[:3] == (0, 0, 0) and re.search(f"datasets differ: column {words}", where.cause)


def test_whole_numbers_and_text_have_no_tolerance(tmp_path):
    def columns(x, y):
        return {"token": y + 10**9, "name": [f"类 {label}" for label in y]}

    cause = diff(tmp_path, lambda x, y: (x, with_one(y, 7)), 0.5, columns=columns).difference.cause
    assert "'token' differs" in cause and "'name' holds other text" in cause


@pytest.mark.parametrize("odd", [np.nan, -np.inf, 0.0, -1e9, np.finfo(np.float32).min])
def test_odd_values_in_the_same_places_leave_the_rest_to_compare(tmp_path, odd):
    def columns(x, y):
        return {"x": with_one(x, odd), "none": x[:0], "loss": np.float32(x.mean()), "mask": x > 2, "zeros": x * 0}

    assert diff(tmp_path, rounded, columns=columns).ok
    assert "'x' differs" in str(diff(tmp_path, lambda x, y: (x * 1.01, y), columns=columns))


@pytest.mark.parametrize("seed", range(40))
def test_the_gap_is_known_within_a_factor_of_two(tmp_path, seed):
    rng = np.random.RandomState(seed)
    one = rng.normal(rng.choice([0, 100]), 1, rng.randint(1, 30, rng.randint(1, 4))) * 10.0 ** rng.randint(-9, 9)
    noise = [rng.normal(size=one.shape), with_one(np.zeros(one.size + 5), 1)[5:].reshape(one.shape), one][seed % 3]
    two = one + noise * np.sqrt(np.mean(one**2) / np.mean(noise**2)) * 1e-6
    traces = [xs.Trace(tmp_path / name) for name in "ab"]
    for trace, values in zip(traces, (one, two)):
        trace.record(xs.Stream(PLAN).step(0), {"x": values})
    assert traces[0].diff(traces[1], tolerance=2e-6).ok and not traces[0].diff(traces[1], tolerance=0.5e-6).ok


def test_a_step_with_two_columns_takes_under_1_kb(tmp_path):
    stream, trace = xs.Stream(xs.Shuffled(10**12, 2)), xs.Trace(tmp_path)
    stream.set_epoch(10**4)
    trace.record(stream.step(10**11), {"pixel_values": np.ones((2, 16, 3, 32, 32)), "labels": np.ones((2, 32, 32))})
    assert len((tmp_path / "rank-00000.jsonl").read_bytes().splitlines()[1]) < 1000


def test_one_column_needs_no_name_and_matches_a_named_one(tmp_path):
    assert diff(tmp_path, rounded, columns=lambda x, y: x).ok
    report = record(tmp_path / "named").diff(tmp_path / "a")
    assert report.ok and report.notes == ("Only one run recorded column 'label' in 3 steps, so it was not compared.",)
    assert "same names for their columns" in str(xs.Trace(tmp_path / "named").diff(tmp_path / "b", tolerance=1e-5))


def test_columns_with_other_names_do_not_pass_unseen(tmp_path):
    first = record(tmp_path / "a")
    some = first.diff(record(tmp_path / "b", columns=lambda x, y: {"img": x, "label": y}))
    assert some.ok and "column 'image' in 3 steps" in str(some) and "column 'img' in 3 steps" in str(some)
    assert "the other ['x']" in first.diff(record(tmp_path / "c", columns=lambda x, y: {"x": x})).difference.cause


def test_a_trace_has_format_2_only_from_its_first_values_on(tmp_path):
    stream, trace = xs.Stream(PLAN), xs.Trace(tmp_path)
    for index, values in enumerate([None, {"x": [1]}, None]):
        trace.record(stream.step(index), values)
    entries = map(json.loads, (tmp_path / "rank-00000.jsonl").read_text().splitlines())
    assert [entry["format"] if isinstance(entry, dict) else len(entry) for entry in entries] == [1, 7, 2, 8, 7]
    assert trace.diff(trace).steps == 3


@pytest.mark.parametrize(("old", "new"), [('"float32"', "32"), (',"","', ',"","!'), ("[8,3,20,20]", "[8]")])
def test_a_damaged_column_is_refused(tmp_path, old, new):
    record(tmp_path)
    path = tmp_path / "rank-00000.jsonl"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match=r"Line 2 .* damaged"):
        xs.Trace.load(tmp_path)


@pytest.mark.parametrize(
    ("values", "message"),
    [({0: [1]}, "Give each a name"), ({"boxes": [np.zeros(1), np.zeros(2)]}, r"values\['boxes'\] must be one array")],
)
def test_bad_columns_are_explained_and_nothing_is_written(tmp_path, values, message):
    with pytest.raises(TypeError, match=message):
        xs.Trace(tmp_path).record(xs.Stream(PLAN).step(0), values)
    assert list(tmp_path.iterdir()) == []


def test_the_command_takes_a_tolerance(tmp_path):
    diff(tmp_path, rounded)
    command = ["diff", str(tmp_path / "a"), str(tmp_path / "b")]
    options = [[], ["--tolerance", "1e-5"], ["--tolerance=-1"], ["--tolerance=nan"]]
    assert [main(command + more) for more in options] == [1, 0, 2, 2]


@pytest.mark.parametrize("columns", [lambda x, y: y, lambda x, y: {"label": y}], ids=["bare", "named"])
def test_labels_alone_are_compared_with_the_labels_of_a_watched_run(tmp_path, columns):
    watched = xs.Trace(tmp_path / "watched")
    list(watched.watch([(IMAGES[batch], LABELS[batch]) for batch in PLAN.batches(0)]))
    right = record(tmp_path / "right", columns=columns)
    wrong = record(tmp_path / "wrong", lambda x, y: (x, y + 1), columns)
    for report in (watched.diff(right), right.diff(watched)):
        assert report.ok and "Only one run recorded column 0 in 3 steps" in str(report)
    for report in (watched.diff(wrong), wrong.diff(watched)):
        assert not report.ok and "differs" in str(report) and "shape" not in str(report)
