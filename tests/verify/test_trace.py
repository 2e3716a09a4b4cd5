import numpy as np
import pytest

import xsampler as xs
from tests.catalog import streams

PLAN = xs.Shuffled(36, 3)


def record(folder, plan=PLAN, values=None, state=None, stop=None, move=True):
    for stream in streams(plan, 2):
        if state:
            stream.restore(state)
        epochs = stream.epochs(2) if move else range(2)
        trace = xs.Trace(folder)
        for step, batch in [pair for _ in epochs for pair in stream.steps()][:stop]:
            trace.record(step, values and values(batch))
    return xs.Trace.load(folder)


def test_equal_runs_agree_whatever_type_the_values_have(tmp_path):
    report = record(tmp_path / "a", values=np.int32).diff(record(tmp_path / "b", values=np.float32))
    assert report.ok and report.steps == 24 and len(list((tmp_path / "a").iterdir())) == 2


@pytest.mark.filterwarnings("ignore:Epoch 0 was run")
@pytest.mark.parametrize(
    ("other", "place", "words"),
    [
        ({"plan": xs.Shuffled(36, 3, seed=1)}, (0, 0, 0), "seed is 0 in the first and 1 in the second"),
        ({"stop": 8}, (1, 0, 2), "only one run has this step"),
        ({"move": False}, (0, 0, 0), "one is at epoch 1, step 0"),
        ({"values": lambda batch: [-1] if batch == PLAN.batch(1, 7) else batch}, (1, 1, 3), "the datasets differ"),
    ],
)
def test_the_first_difference_is_found(tmp_path, other, place, words):
    report = record(tmp_path / "a", values=list).diff(record(tmp_path / "b", **other))
    assert not report.ok and report.difference[:3] == place and words in str(report)


def test_a_missing_rank_is_a_difference(tmp_path):
    one, other = record(tmp_path / "a"), record(tmp_path / "b")
    (tmp_path / "b/rank-00001.jsonl").unlink()
    assert one.diff(other).difference[:3] == (0, 1, 0) and "Only 1 of 2 ranks" in str(other.diff(other))


def test_a_trace_that_began_with_pad_goes_on_with_even(tmp_path):
    def run(folder, tail, epochs, state=None):
        for stream in streams(xs.Shuffled(39, 3), 2, tail=tail):
            if state:
                stream.restore(state)
            trace = xs.Trace(folder)
            for step, _ in stream.run(epochs=epochs):
                trace.record(step)
        return step.checkpoint()

    run(tmp_path / "changed", "even", 2, run(tmp_path / "changed", "pad", 1))
    run(tmp_path / "padded", "pad", 2)
    changed = xs.Trace.load(tmp_path / "changed")
    assert changed.diff(changed).steps == 28
    report = changed.diff(tmp_path / "padded")
    assert report.difference[:3] == (1, 0, 6) and "tail is even in the first and pad in the second" in str(report)


def test_a_killed_and_resumed_run_equals_an_unbroken_one(tmp_path):
    record(tmp_path / "b", stop=9)
    with open(tmp_path / "b/rank-00000.jsonl", "a") as file:
        file.write('[1,6,3,3,"ab')
    xs.Trace.load(tmp_path / "b")
    resumed = record(tmp_path / "b", state=streams(PLAN, 2)[0].step(3).checkpoint())
    assert record(tmp_path / "a").diff(resumed).ok


@pytest.mark.parametrize(
    ("old", "new", "message"), [('"format":1', '"format":4', "format 4"), ("\n[0,2,", "\n[0,2", "Line 3 .* damaged")]
)
def test_a_damaged_or_newer_trace_is_refused(tmp_path, old, new, message):
    record(tmp_path)
    path = tmp_path / "rank-00001.jsonl"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        xs.Trace.load(tmp_path)


def test_another_plan_cannot_replace_a_runs_steps(tmp_path):
    trace = xs.Trace(tmp_path)
    trace.record(xs.Stream(xs.Shuffled(8, 2)).step(0))
    for recorder in (trace, xs.Trace(tmp_path)):
        with pytest.raises(ValueError, match="traces another plan"):
            recorder.record(xs.Stream(xs.Sequential(8, 2)).step(0))


def test_a_rerun_on_fewer_ranks_replaces_the_steps_of_all(tmp_path):
    for folder, world_size in (("rerun", 4), ("rerun", 2), ("fresh", 2)):
        for rank in range(world_size):
            trace = xs.Trace(tmp_path / folder)
            for step, _ in xs.Stream(xs.Shuffled(16, 2), rank=rank, world_size=world_size).steps():
                trace.record(step)
    comparison = xs.Trace(tmp_path / "rerun").diff(tmp_path / "fresh")
    assert comparison.ok and comparison.steps == 8


def test_a_whole_batch_as_values_is_explained(tmp_path):
    with pytest.raises(TypeError, match="Pass one column"):
        xs.Trace(tmp_path).record(xs.Stream(xs.Shuffled(8, 2)).step(0), ([[0, 0], [0, 0]], [1, 2]))


def test_a_rollback_in_one_process_replaces_steps(tmp_path):
    for folder, passes in (("rolled back", 2), ("unbroken", 1)):
        stream, trace = xs.Stream(xs.Shuffled(8, 2)), xs.Trace(tmp_path / folder)
        for _ in range(passes):
            for step, _ in stream.steps():
                trace.record(step)
            stream.restore(stream.step(1).checkpoint())
    assert xs.Trace(tmp_path / "rolled back").diff(tmp_path / "unbroken").ok
