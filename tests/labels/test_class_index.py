from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xsampler as xs
from tests.memory import peak_of_refusal
from xsampler.labels import class_index


class Labelled:
    classes = ("ant", "bee", "cat")

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __len__(self):
        return 3

    def __getitem__(self, index):
        raise AssertionError("a sample was loaded")


@given(st.lists(st.integers(-3, 9) | st.integers(-(2**63), 2**63 - 1), min_size=1))
def test_samples_are_grouped_by_sorted_class(labels):
    index = xs.ClassIndex(labels)
    assert index.classes.tolist() == sorted(set(labels))
    assert index.counts.tolist() == [labels.count(label) for label in sorted(set(labels))]
    assert index.members.tolist() == sorted(range(len(labels)), key=labels.__getitem__)


def test_more_classes_than_16_bits():
    labels = np.arange(200_000) * 7 % 70_001
    assert np.array_equal(xs.ClassIndex(labels).members, np.argsort(labels, kind="stable"))


@pytest.mark.parametrize(
    "labels",
    [
        (2, 0, 2),
        ["b", "a", "b"],
        np.array(["b", "a", "b"]),
        np.array([b"b", b"a", b"b"]),
        [True, False, True],
        [2.0, 0.0, 2.0],
        np.array([2, 0, 2], dtype=np.float16),
        np.array([127, -128, 127], dtype=np.int8),
        np.array([2**64 - 1, 0, 2**64 - 1], dtype=np.uint64),
        [10**15, -7, 10**15],
        np.array([[2], [0], [2]]),
        [[2], [0], [2]],
        [np.array(2), np.int8(0), 2.0],
        Labelled(targets=[2, 0, 2]),
        Labelled(labels=np.array([2, 0, 2])),
        xs.ClassIndex([2, 0, 2]),
    ],
)
def test_every_form_of_labels_gives_the_same_plan(labels):
    assert xs.ClassIndex(labels).members.tolist() == [1, 0, 2]
    assert xs.Balanced(labels, 2).fingerprint == xs.Balanced([1, 0, 1], 2).fingerprint


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([], "labels is empty"),
        ([0, None], "row 1"),
        ([0.0, 1.0, np.nan], "row 2"),
        (["a", float("nan")], "row 1"),
        (["a", ""], "row 1"),
        (np.ma.array([1, 2], mask=[0, 1]), "row 1"),
        ([0, 0.5], "row 1 is 0.5"),
        ([0, np.inf], "row 1 is inf"),
        ([0, "0"], "mixes text and numbers"),
        (np.eye(3), "argmax"),
        ([[0, 1], [2]], "RepeatFactor"),
        ("labels.csv", "read_labels"),
        (Labelled(), "`targets` or `labels`"),
        (Labelled(targets=[0]), "3 samples but 1 targets"),
        (range(2**40), "past the limit"),
        (np.broadcast_to(0, 2**40), "past the limit"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        xs.ClassIndex(labels)


@pytest.mark.parametrize("labels", [["猫", "=1+1", "猫"], [True, False], Labelled(targets=[2, 0, 2])])
def test_a_saved_index_loads_whole(labels, tmp_path):
    index = xs.ClassIndex(labels)
    with ThreadPoolExecutor(8) as pool:
        loaded = list(pool.map(lambda _: index.save(tmp_path / "i") or xs.ClassIndex.load(tmp_path / "i"), range(8)))
    assert [path.name for path in tmp_path.iterdir()] == ["i"]
    for twin in loaded:
        assert all(np.array_equal(value, vars(twin)[name]) for name, value in vars(index).items())


def test_a_damaged_index_is_refused_or_unharmed(tmp_path):
    path = tmp_path / "index"
    xs.ClassIndex([1, 0, 1]).save(path)
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), 7):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(content)
            try:
                assert xs.ClassIndex.load(path).members.tolist() == [1, 0, 2]
            except ValueError as error:
                assert "damaged" in str(error)
                refused += 1
    assert refused > len(whole) // 7


def test_a_newer_format_and_a_pickle_are_refused(tmp_path):
    np.savez(tmp_path / "new.npz", kind="class index", format=3)
    np.savez(tmp_path / "pickled.npz", kind="class index", format=1, classes=np.array([{}]))
    with pytest.raises(ValueError, match=r"format 3.*upgrade"):
        xs.ClassIndex.load(tmp_path / "new.npz")
    with pytest.raises(ValueError, match="damaged"):
        xs.ClassIndex.load(tmp_path / "pickled.npz")


def test_a_path_in_the_home_folder_is_understood(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    xs.ClassIndex([1, 0]).save("~/index")
    xs.Trace("~/trace").record(xs.Stream(xs.Sequential(2, 1)).step(0))
    assert len(xs.ClassIndex.load("~/index")) == 2 and xs.Trace.load("~/trace").diff("~/trace").steps == 1
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


@pytest.mark.parametrize(
    "labels", [np.arange(9), np.arange(9) * 100, range(9), list("abcdefghi")], ids=["close", "apart", "range", "text"]
)
@pytest.mark.parametrize("plan", [xs.Balanced, xs.Grouped, xs.RepeatFactor])
def test_one_class_past_the_limit_is_refused(labels, plan, monkeypatch):
    monkeypatch.setattr(class_index, "MAX_CLASSES", 8)
    assert plan([*labels[:8], *labels[:8]], 2).dataset_size == 16
    with pytest.raises(ValueError, match="9 classes, past the limit of 8"):
        plan(labels, 2)


@pytest.mark.parametrize("step", [1, 3, 0.5])
def test_too_many_classes_are_refused_before_they_are_numbered(step, monkeypatch):
    monkeypatch.setattr(class_index, "MAX_CLASSES", 2**16)
    keys = np.arange(2**16 + 1) * step
    assert peak_of_refusal(lambda: xs.Grouped(keys, 2), "past the limit") < 1.5 * keys.nbytes
