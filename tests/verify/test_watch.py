"""Watching any iterable, logging numbers, and naming what differs. The frameworks' own tests are in tests/backends."""

import re
import sys

import matplotlib.image
import numpy as np
import pytest

import xsampler as xs
from tests.processes import python
from tests.test_full_disk import failures
from xsampler.cli.main import main
from xsampler.verify.trace import ranks_in

RNG = np.random.RandomState(0)
SMALL, LARGE = RNG.rand(24, 3, 8, 8).astype(np.float32), RNG.rand(24, 3, 100, 90).astype(np.float32)
LABELS = RNG.randint(10, size=24)
ORDER = np.arange(24).reshape(4, 6)
both_sizes = pytest.mark.parametrize("images", [SMALL, LARGE], ids=["small", "large"])


def watch(folder, batches, epochs=1, keep=0):
    trace = xs.Trace(folder)
    loader = trace.watch(batches, keep=keep)
    for _ in range(epochs):
        for given, batch in zip(loader, [*batches, None]):
            assert given is batch
    return trace


def run(folder, images=SMALL, order=ORDER, change=lambda x, y: (x, y), **options):
    return watch(folder, [change(images[rows], LABELS[rows]) for rows in order], **options)


def rounded(x, y):
    return (x + np.float32(3)) - np.float32(3), y.astype(np.int32)


@both_sizes
@pytest.mark.parametrize(
    ("other", "step", "words"),
    [
        ({"order": ORDER[[0, 2, 1, 3]], "change": rounded}, 1, "runs hold the same samples in another order"),
        ({"order": ORDER[:, ::-1]}, 0, "batches hold the same samples in another order"),
        ({"order": ORDER % 20}, 3, "hold other samples"),
        ({"order": ORDER[:3]}, 3, "the second run lacks the epoch's last batch"),
        ({"change": lambda x, y: (x * 255, y)}, 0, "samples are the same.* column 0 .* times 255$"),
        ({"change": lambda x, y: (x * 255, y + 1)}, 0, "times 255; column 1 .* plus 1$"),
        ({"change": lambda x, y: (x, np.roll(y, 1))}, 0, "samples are the same.* column 1 .* along axis 0$"),
        ({"change": lambda x, y: (x[..., ::-1], y)}, 0, "samples are the same.* column 0 .* along axis 3$"),
        ({"change": lambda x, y: (x.transpose(0, 2, 3, 1), y)}, 0, "samples are the same.* has the shape"),
    ],
)
def test_with_no_indices_each_kind_of_difference_is_named(tmp_path, images, other, step, words):
    one, two = run(tmp_path / "a", images, epochs=2), run(tmp_path / "b", images, epochs=2, **other)
    where = one.diff(two, tolerance=1e-5).difference
    assert where[:3] == (0, 0, step)
    assert re.search(words, where.cause), where.cause
    assert ": []" not in str(one.diff(two))


@both_sizes
def test_types_names_and_rounding_do_not_count_but_one_value_does(tmp_path, images):
    def one_value(x, y):
        x.flat[12345 % x.size] += 1e-3
        return x, y

    first = run(tmp_path / "a", images)
    assert first.diff(run(tmp_path / "b", images, change=lambda x, y: {"x": x.astype(float), "y": y})).steps == 4
    assert not first.diff(run(tmp_path / "c", images, change=rounded)).ok
    assert first.diff(tmp_path / "c", tolerance=1e-5).steps == 4
    assert not first.diff(run(tmp_path / "d", images, change=one_value)).ok


@both_sizes
def test_a_watched_run_is_compared_with_recorded_columns_even_if_some_names_differ(tmp_path, images):
    recorded = xs.Trace(tmp_path / "a")
    for step, rows in xs.Stream(xs.Sequential(24, 6)).steps():
        recorded.record(step, {"image": images[rows], "label": LABELS[rows]})
    assert recorded.diff(run(tmp_path / "b", images)).steps == 4
    wrong = run(tmp_path / "c", images, change=lambda x, y: {"label": y, "data": x * 255})
    assert "column 'image' differs" in str(recorded.diff(wrong)) and "times 255" in str(recorded.diff(wrong))


def test_a_run_with_only_indices_cannot_agree_with_one_with_only_values(tmp_path):
    xs.Trace(tmp_path / "a").record(xs.Stream(xs.Sequential(24, 6)).step(0))
    assert "nothing can be compared" in str(run(tmp_path / "b").diff(tmp_path / "a"))


class Sample:
    def __init__(self, boxes):
        self.boxes, self.owner, self._hidden = boxes, self, object()


def odd_batch(word="b", box=3.0):
    boxes = [np.ones((2, 4)), np.full((1, 4), box)]
    return {"text": ["a", word], "boxes": boxes, "raw": [b"\xff", b"x"], "none": None, "at": [{"n": 1}, {"n": 2}]}


def test_dicts_text_and_ragged_columns_are_recorded_and_kept(tmp_path):
    first = watch(tmp_path / "a", [odd_batch()], keep=1)
    assert first.diff(watch(tmp_path / "same", [odd_batch()])).ok
    assert "'text' holds other text" in str(first.diff(watch(tmp_path / "b", [odd_batch(word="c")])))
    assert "'boxes' differs" in str(first.diff(watch(tmp_path / "c", [odd_batch(box=4.0)])))
    kept = [array.tolist() for array in first.batches()[0]]
    assert kept == [["a", "b"], [8, 4], [1.0] * 8 + [3.0] * 4, ["\\xff", "x"], "NoneType", [1, 2]]
    with pytest.raises(ValueError, match="no indices to replay"):
        xs.Replayed(tmp_path / "a")


def test_any_object_can_be_watched(tmp_path):
    def batches(box):
        return [[], (), 3, "a", None, {}, np.zeros((0, 2)), np.ones(2, complex), ([Sample([1]), Sample([2, box])],)]

    first = watch(tmp_path / "a", batches(3), keep=9)
    assert len(list(first.batches())) == 9 and first.diff(first).steps == 9
    assert first.diff(watch(tmp_path / "b", batches(4))).difference.step == 8


def test_a_peek_is_not_recorded_unless_it_is_logged_or_the_whole_pass(tmp_path):
    trace = xs.Trace(tmp_path / "a")
    loader = trace.watch([(SMALL[rows], LABELS[rows]) for rows in ORDER], keep=9)
    next(iter(loader))
    for x, _ in loader:
        next(iter(loader))
        x *= 0  # The job may change a batch in place.
    next(iter(loader))
    assert trace.diff(run(tmp_path / "b")).steps == 4 and np.array_equal(trace.batches()[0][0], SMALL[:6])
    trace.log(step=4, loss=1)
    assert len(trace.batches()) == 5 and len(watch(tmp_path / "c", [1], keep=9).batches()) == 1


def losses_in(folder):
    return [(record.epoch, (record.numbers or {}).get("loss")) for record in ranks_in(folder)[0].records]


def test_numbers_skip_a_pass_that_was_no_training_and_a_peek(tmp_path):
    trace = xs.Trace(tmp_path / "a")
    loader = trace.watch([1, 2])
    for _ in range(2):
        list(loader)
        for batch in loader:
            next(iter(loader))
            trace.log(loss=batch)
    next(iter(loader))
    trace.log(step=7, accuracy=1)
    assert losses_in(tmp_path / "a") == [(0, None), (0, None), (1, 1), (1, 2), (2, None), (2, None), (3, 1), (3, 2)]
    afterwards = watch(tmp_path / "b", [1, 2], epochs=2)
    for loss in range(4):
        afterwards.log(loss=loss)
    assert losses_in(tmp_path / "b") == [(0, 0), (0, 1), (1, 2), (1, 3)]


def test_a_pass_that_was_no_training_is_never_taken_for_an_epoch(tmp_path):
    def job(name, mean_from, keep=0):
        trace, batches = xs.Trace(tmp_path / name), [1, 2]
        loader = trace.watch(batches, keep=keep)
        list(loader if mean_from == "watched" else batches)
        for _ in range(2 if mean_from == "watched" else 3):
            for batch in loader:
                trace.log(loss=batch)
        return trace

    first = job("a", "watched", keep=9)
    with pytest.raises(ValueError, match=r"no number in epoch 0.*not watched"):
        first.batches()
    assert first.diff(job("b", "watched")).ok
    where = first.diff(job("c", "original", keep=9)).difference
    assert where[:3] == (0, 0, 0) and "the first run logged no number in epoch 0" in where.cause
    assert len(xs.Trace(tmp_path / "c").batches()) == 6


def test_numbers_that_are_logged_now_and_then_leave_every_pass_an_epoch(tmp_path):
    trace = watch(tmp_path, [1, 2], epochs=3, keep=9)
    trace.log(step=3, loss=1)
    assert len(trace.batches()) == 6


def test_an_iterator_can_be_read_with_next(tmp_path):
    batches = xs.Trace(tmp_path).watch(iter([5, 6, 7]))
    assert [next(batches, None) for _ in range(4)] == [5, 6, 7, None]
    assert losses_in(tmp_path) == [(0, None)] * 3


def test_numbers_with_no_name_in_common_do_not_agree(tmp_path):
    first, second = run(tmp_path / "a"), run(tmp_path / "b")
    first.log(loss=1)
    second.log(train_loss=9)
    assert "logged ['loss'], and the other ['train_loss']" in first.diff(second).difference.cause
    second.log(loss=1)
    assert first.diff(second).ok


@pytest.mark.parametrize("odd", [np.nan, -np.inf, 1e35])
def test_one_odd_value_in_a_large_column_is_a_difference_with_any_tolerance(tmp_path, odd):
    spoilt = LARGE.copy()
    spoilt[3, 1, 0, 1] = odd
    assert "NaN" in run(tmp_path / "a", LARGE).diff(run(tmp_path / "b", spoilt), tolerance=0.1).difference.cause
    assert run(tmp_path / "c", spoilt, change=rounded).diff(tmp_path / "b", tolerance=1e-5).ok


@pytest.mark.parametrize("place", [0, 1, 4321, 77777, -1])
@pytest.mark.parametrize("kind", ["plain", "masked", "sparse"])
def test_no_place_in_a_large_column_escapes_a_tolerance(tmp_path, place, kind):
    one = LARGE[:12] * (kind != "sparse")
    one.flat[500::9973] = {"plain": 1, "masked": -1e9, "sparse": 1e-3}[kind]
    two = one.copy()
    two.flat[place] += 1
    runs = {"a": one, "b": two, "rounded": np.where(one > 0, np.nextafter(one, 2 * one), one)}
    first, second, near = (watch(tmp_path / name, [(x, LABELS[:12])]) for name, x in runs.items())
    cause = first.diff(second, tolerance=1e-5).difference.cause
    assert "differs by about" in cause and "order" not in cause
    assert first.diff(near, tolerance=1e-5).ok and not first.diff(near).ok


CHANGES = {
    "noise": lambda x: np.random.RandomState(1).normal(size=x.shape),
    "a channel": lambda x: np.ones_like(x) * np.array([0, 1, 0])[:, None, None],
    "the border": lambda x: np.ones_like(x) * (np.arange(90) == 0),
    "a sample": lambda x: x * (np.arange(24) == 5)[:, None, None, None],
}


@pytest.mark.parametrize("name", CHANGES)
def test_the_gap_of_a_large_column_is_known_within_a_factor_of_two(tmp_path, name):
    change = CHANGES[name](LARGE)
    other = (LARGE + change * np.sqrt(np.mean(LARGE**2) / np.mean(change**2)) * 1e-4).astype(np.float32)
    first, second = watch(tmp_path / "a", [LARGE]), watch(tmp_path / "b", [other])
    assert first.diff(second, tolerance=2e-4).ok and not first.diff(second, tolerance=0.5e-4).ok


def test_two_tokens_that_change_places_in_a_large_column_are_a_difference(tmp_path):
    one = np.arange(80_000).reshape(4, -1)
    two = np.where(one == 2, 4, np.where(one == 4, 2, one))
    assert not watch(tmp_path / "a", [one]).diff(watch(tmp_path / "b", [two])).ok


def test_bytes_and_the_floats_made_from_them_are_the_same_samples(tmp_path):
    pixels = (LARGE * 255).astype(np.uint8)
    report = watch(tmp_path / "a", [pixels]).diff(watch(tmp_path / "b", [pixels / np.float32(255)]))
    assert "the samples are the same but" in report.difference.cause


class Private:
    def __init__(self, x):
        self._store = {"x": x}


class Slotted:
    __slots__ = "unset", "x"

    def __init__(self, x):
        self.x = x


@pytest.mark.parametrize("kind", [Private, Slotted])
def test_an_object_with_private_attributes_or_slots_is_recorded_by_value(tmp_path, kind):
    first = watch(tmp_path / "a", [kind(np.ones(3))])
    assert first.diff(watch(tmp_path / "b", [kind(np.ones(3))])).ok
    assert not first.diff(watch(tmp_path / "c", [kind(np.zeros(3))])).ok


def test_a_port_on_the_kept_steps_agrees_in_one_long_pass(tmp_path):
    first = run(tmp_path / "a", epochs=3, keep=6)
    assert len(first.batches()) == 6 and len(first.batches()[1:3]) == 2
    report = first.diff(watch(tmp_path / "b", list(first.batches())))
    assert report.ok and report.steps == 6 and "Only the 6 kept steps" in str(report)
    assert first.diff(watch(tmp_path / "c", list(first.batches())[:5])).difference[:3] == (1, 0, 1)
    with pytest.raises(ValueError, match="keep=n"):
        xs.Trace(tmp_path / "b").batches()
    with pytest.raises(ValueError, match="no file of rank 1"):
        first.batches(1)


def test_numbers_belong_to_the_oldest_step_that_lacks_them(tmp_path, capsys):
    def logged(name, losses):
        trace = xs.Trace(tmp_path / name)
        for _, loss in zip(trace.watch(range(4)), losses):
            trace.log(loss=np.float32(loss))
        return trace

    ahead = watch(tmp_path / "ahead", list(range(4)))
    for loss in (4, 3, np.nan, 1):
        ahead.log(loss=loss)
    ahead.log(step=2, accuracy=0.5)
    with pytest.raises(ValueError, match="would belong to step 4"):
        ahead.log(loss=0)
    assert "Only one run logged 'accuracy' in 1 steps" in str(ahead.diff(logged("same", [4, 3, np.nan, 1])))
    other = logged("other", [4, 3.0001, np.nan, 2])
    assert ahead.diff(other).difference.step == 1
    assert "step 3: the data is the same, but the logged 'loss' is 1 in the first run and 2 in the second" in str(
        ahead.diff(other, tolerance=1e-4)
    )
    picture = tmp_path / "curves.png"
    assert main(["diff", str(tmp_path / "ahead"), str(tmp_path / "other"), "--plot", str(picture)]) == 1
    assert matplotlib.image.imread(picture).std() > 0.05
    run(tmp_path / "bare")
    assert main(["diff", *[str(tmp_path / "bare")] * 2, "--plot", str(picture)]) == 2
    assert "trace.log" in capsys.readouterr().err


def test_numbers_follow_a_resume_and_can_be_added_to_a_finished_recording(tmp_path):
    def train(folder, state=None, wrong=0, logs=True):
        stream, trace = xs.Stream(xs.Shuffled(8, 2)), xs.Trace(folder)
        if state:
            stream.restore(state)
        for step, _ in stream.run(epochs=2):
            trace.record(step)
            if logs:
                trace.log(loss=step.update + wrong * (step.update > 2))

    train(tmp_path / "resumed", wrong=1)
    train(tmp_path / "resumed", xs.Stream(xs.Shuffled(8, 2)).step(2).checkpoint())
    train(tmp_path / "later", logs=False)
    with pytest.raises(RuntimeError, match=r"Trace\.load"):
        xs.Trace(tmp_path / "later").log(loss=0)
    for loss in range(8):
        xs.Trace.load(tmp_path / "later").log(loss=loss)
    report = xs.Trace(tmp_path / "later").diff(tmp_path / "resumed")
    assert report.steps == 8 and not report.notes
    with pytest.raises(TypeError, match="one number"):
        xs.Trace.load(tmp_path / "later").log(step=0, loss=[1, 2])


def test_another_recording_is_refused_and_stays_readable(tmp_path):
    run(tmp_path / "watched")
    xs.Trace(tmp_path / "recorded").record(xs.Stream(xs.Shuffled(8, 2)).step(0))
    for name, steps in (("watched", 4), ("recorded", 1)):
        with pytest.raises(ValueError, match="holds another recording"):
            run(tmp_path / name)
        assert xs.Trace(tmp_path / name).diff(tmp_path / name).steps == steps
    with pytest.raises(ValueError, match="another folder"):
        xs.Trace(tmp_path / "watched").record(xs.Stream(xs.Shuffled(8, 2)).step(0))


FULL = """
import numpy as np
for name, keep in (("lines", 0), ("arrays", 99)):
    trace = xs.Trace(name)
    with full_at(3000):
        try:
            list(trace.watch([np.ones((2, 40 * n)) for n in range(1, 99)], keep=keep))
        except OSError as error:
            assert "stay readable" in str(error) and name in str(error)
            raise
"""


def test_a_full_disk_is_an_error_and_the_earlier_steps_stay_readable(tmp_path):
    assert failures(FULL, tmp_path) == 2
    assert xs.Trace(tmp_path / "lines").diff(tmp_path / "lines").steps > 3
    assert [batch[0].shape[1] for batch in xs.Trace(tmp_path / "arrays").batches()] == [40, 80, 120]


def test_the_rank_is_found_as_a_sampler_finds_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(RuntimeError, match="rank is not known"):
        run(tmp_path)
    monkeypatch.setenv("RANK", "2")
    run(tmp_path)
    list(xs.Trace(tmp_path).watch([1, 2], rank=3, world_size=4))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rank-00002.jsonl", "rank-00003.jsonl"]


GROWTH = """
import gc, sys, tracemalloc
import xsampler as xs
trace, sizes = xs.Trace("trace"), []
tracemalloc.start()
for step in trace.watch(range(601)):
    trace.log(loss=step)
    if step in (300, 600):
        gc.collect()  # It also empties Python's lists of spare tuples, which take hundreds of steps to fill.
        sys._clear_type_cache()  # It keeps names that NumPy has looked up, as many as their addresses allow.
        sizes.append(tracemalloc.get_traced_memory()[0])
print(sizes[1] - sizes[0])
"""


def test_memory_does_not_grow_with_the_steps():
    """In a process of its own, since tracemalloc counts every thread. One pointer a step would be 2,400 bytes."""
    assert int(python("-c", GROWTH)) < 1000


THREADS = """
import os
import numpy as np
import xsampler as xs
batch = [np.random.rand(8, 3, side, side).astype(kind) for side in (50, 224) for kind in ("f4", "f8")]
if os.fork() == 0:  # As in a loader's worker, BLAS has no threads now, and starts them when it needs them.
    before = os.listdir("/proc/self/task")
    list(xs.Trace("trace").watch([batch]))
    print(len(os.listdir("/proc/self/task")) - len(before), flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_watching_starts_no_threads():
    """Those of BLAS spin for a while after each call, which costs more than all the rest of watching."""
    assert python("-W", "ignore", "-c", THREADS, OMP_NUM_THREADS="2").split() == ["0"]


@pytest.mark.parametrize(("old", "new"), [(',[],"', ',[1],"'), (',[],"', ',[],"!'), ('"back":0', '"back":9')])
def test_a_damaged_step_or_number_is_refused(tmp_path, old, new):
    run(tmp_path).log(step=3, loss=1)
    path = tmp_path / "rank-00000.jsonl"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match="damaged"):
        xs.Trace.load(tmp_path)
