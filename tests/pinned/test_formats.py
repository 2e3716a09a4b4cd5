import shutil

import numpy as np

import xsampler as xs
from tests.pinned.streams import HERE
from xsampler.datasets import folder_cache


def test_a_class_index_of_format_1_loads():
    index = xs.ClassIndex.load(HERE / "class_index_1.npz")
    assert (index.classes.tolist(), index.names.tolist()) == ([0, 2], ["cat", "玫瑰"])
    assert (index.counts.tolist(), index.members.tolist()) == ([2, 3], [1, 3, 0, 2, 4])


def test_a_folder_cache_of_format_1_spares_the_scan(tmp_path, monkeypatch):
    cache = shutil.copy(HERE / "folder_cache_1.npz", tmp_path)
    with np.load(cache) as stored:
        stamps = dict(zip(stored["folders"].tolist(), stored["stamps"].tolist()))
    # No checkout has the folders' inodes and times, so they are given. A scan of this root would find no image.
    monkeypatch.setattr(folder_cache, "stamp", lambda folder: stamps[folder[len(str(tmp_path)) + 1 :]])
    listing = folder_cache.cached_listing(str(tmp_path), cache)
    assert (listing.classes.tolist(), listing.counts.tolist()) == (["cat", "玫瑰"], [2, 1])
    assert [listing.path(index) for index in range(3)] == ["cat/a b.png", "cat/deep/c.JPG", "玫瑰/花.png"]


def test_a_trace_of_format_1_agrees_with_one_recorded_now(tmp_path):
    for rank in range(2):
        trace = xs.Trace(tmp_path)
        for step, batch in xs.Stream(xs.Shuffled(10, 2), rank=rank, world_size=2, tail="pad").steps():
            trace.record(step, np.array(batch) % 3)
    comparison = xs.Trace.load(HERE / "trace_1").diff(tmp_path)
    assert comparison.ok and comparison.steps == 6 and not comparison.notes


def record_columns(folder, scale):
    trace = xs.Trace(folder)
    for step, batch in xs.Stream(xs.Shuffled(4, 2), tail="pad").steps():
        image = np.add.outer(batch, np.arange(3000) % 17).reshape(2, 3, 1000) * scale
        trace.record(step, {"image": image, "label": batch, "名称": list(map(str, batch))})
    return trace


def test_a_trace_of_format_2_is_compared_within_a_tolerance(tmp_path):
    stored = xs.Trace.load(HERE / "trace_2")
    assert stored.diff(record_columns(tmp_path / "same", 1.0)).steps == 2
    assert stored.diff(record_columns(tmp_path / "near", 1 + 1e-12), tolerance=1e-11).steps == 2
    assert "times 1.01" in str(stored.diff(record_columns(tmp_path / "far", 1.01), tolerance=1e-5))


def test_a_class_index_of_format_2():
    labels = ["猫", "x" * 12_000, *(f"c{number}" for number in range(400))]
    index = xs.ClassIndex.load(HERE / "class_index_2.npz")
    assert index.classes[index.class_numbers()].tolist() == labels


def test_a_trace_of_format_3_gives_its_indices_arrays_and_numbers(tmp_path):
    stored, plan = xs.Trace.load(HERE / "trace_3"), xs.TorchShuffled(22, 4, world_size=2)
    assert list(xs.Replayed(HERE / "trace_3").batches(1)) == list(plan.batches(1))
    assert stored.batches(1)[0][0].reshape(-1).tolist() == plan.batch(0, 1)
    for rank in range(2):
        trace = xs.Trace(tmp_path)
        rows = [np.float32(batch)[:, None] for _, batch in xs.Stream(plan, rank=rank, world_size=2).run(epochs=2)]
        for x, _ in trace.watch([(x, x % 3) for x in rows], rank=rank, world_size=2):
            trace.log(loss=x.mean())
    report = stored.diff(tmp_path, tolerance=1e-6)
    assert report.steps == 12 and not [note for note in report.notes if "Only" in note]


def test_a_large_column_of_format_3_is_compared_with_one_watched_now(tmp_path):
    image = np.add.outer([0, 1], np.arange(60000) % 17).reshape(2, 3, 100, 200) / 4
    runs = {"same": image, "near": image * (1 + 1e-9), "turned": image[::-1]}
    for name, x in runs.items():
        list(xs.Trace(tmp_path / name).watch([(x, (x * 400).astype(np.int32))]))
    stored = xs.Trace.load(HERE / "trace_3_large")
    assert stored.diff(tmp_path / "same").ok and stored.diff(tmp_path / "near", tolerance=1e-6).ok
    assert "same samples in another order" in str(stored.diff(tmp_path / "turned"))
