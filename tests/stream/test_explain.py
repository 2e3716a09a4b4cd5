"""`explain` says what was really trained, or raises. `test_lives.py` has the random chains."""

import io
import itertools
import json

import pytest

import xsampler as xs
from tests.catalog import flat
from xsampler.stream import explain, past

CHILDREN = [xs.Shuffled(size, 2, seed=size) for size in (30, 50, 20)]
pytestmark = pytest.mark.filterwarnings("ignore::xsampler.SamplerWarning")


def went_on(stream, plan, updates, **how):
    later = xs.Stream(plan)
    later.restore(stream.checkpoint(), **how)
    list(later.run(updates=updates))
    return later


def begun(plan, updates):
    return went_on(xs.Stream(plan), plan, updates)


@pytest.mark.parametrize(
    "options",
    [{"echo": 2}, {"split": 2}, {"merge": 2, "split": 3}, {"tail": "drop"}, {"tail": "uneven"}, {"tail": "pad_full"}],
)
@pytest.mark.parametrize("size", [None, 6])
def test_it_knows_every_layout(options, size):
    plan, trained = xs.Shuffled(101, 6), []
    epochs = 1 if options.get("tail") == "uneven" and not size else 2  # There the ranks count their own steps.
    for rank in (2, 1, 0):
        stream = xs.Stream(plan, rank=rank, world_size=3, batches_per_update=size, **options)
        for step, batch in stream.run(epochs=epochs):
            trained += [(step.update, step.epoch, step.index, rank, index) for index in batch[: step.num_real]]
    wanted = [(update, epoch, rank, index) for update, epoch, _, rank, index in sorted(trained, key=lambda e: e[:4])]
    assert [entry[:4] for update in range(step.update + 1) for entry in stream.explain(update=update)] == wanted
    for sample in (0, plan.batch(0, 16)[-1]):
        assert [entry[:4] for entry in stream.explain(sample=sample)] == [one for one in wanted if one[3] == sample]


def test_a_source_that_is_gone_raises_until_it_is_back():
    old = begun(xs.Interleaved(CHILDREN[:2], proportions=[1, 1]), 10)
    stream = went_on(old, xs.Interleaved(CHILDREN[1:]), 20, reblend=True)
    entry = next(entry for update in range(10) for entry in old.explain(update=update) if entry.source == 0)
    with pytest.raises(ValueError, match="proportion 0"):
        stream.explain(update=entry.update)
    assert stream.explain(sample=CHILDREN[1].batch(0, 0)[0])[0].update < 2
    stream = went_on(stream, xs.Interleaved(CHILDREN[::-1], proportions=[1, 1, 0]), 21, reblend=True)
    assert stream.explain(update=entry.update)[0] == entry._replace(index=entry.index + 70, source=2)


@pytest.mark.parametrize(
    ("old", "how"),
    [(CHILDREN[0], {"strict": False}), (xs.Interleaved(CHILDREN, proportions=lambda _: [1, 2, 3]), {"reblend": True})],
)
def test_a_plan_that_cannot_be_built_again_raises(old, how):
    stream = went_on(begun(old, 4), xs.Interleaved(CHILDREN), 8, **how)
    for question in ({"update": 3}, {"sample": 0}):
        with pytest.raises(ValueError, match="is not known"):
            stream.explain(**question)
    assert len(stream.explain(update=4)) == 2
    with pytest.raises(ValueError, match="has not been trained"):
        stream.explain(update=8)


def test_a_state_forgets_its_oldest_changes(monkeypatch):
    monkeypatch.setattr(past, "MAX_PAST_BYTES", 1000)
    stream = xs.Stream(CHILDREN[0])
    for _ in stream.run(updates=100):
        stream.skip(1)
    assert len(json.dumps(stream.checkpoint())) < 1600 and stream.explain(update=97) == []
    assert [entry.index for entry in stream.explain(update=98)] == CHILDREN[0].batch(*divmod(98, 15))
    with pytest.raises(ValueError, match="is not known"):
        stream.explain(update=0)


def test_a_run_that_goes_back_forgets_what_followed():
    stream = xs.Stream(CHILDREN[0])
    stream.skip(20)
    list(stream.run(epochs=2))
    stream.set_epoch(0)
    seen = flat(batch for _, batch in stream.run(epochs=2))
    assert [entry.index for update in range(30) for entry in stream.explain(update=update)] == seen


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_scan_shows_progress_only_on_a_terminal(monkeypatch, is_terminal):
    output = type("Output", (io.StringIO,), {"isatty": lambda _: is_terminal})()
    monkeypatch.setattr("sys.stderr", output)
    monkeypatch.setattr(explain, "_SECONDS_BETWEEN_REPORTS", 0)
    assert len(begun(CHILDREN[0], 30).explain(sample=3)) == 2
    assert ("30 of 30 batches" in output.getvalue()) == is_terminal == bool(output.getvalue())


def told(stream):
    """Each trained update's samples, as a later sampler reads them from the checkpoint."""
    later = xs.Stream(stream.plan)
    later.restore(json.loads(json.dumps(stream.step(0).checkpoint())))
    return [[entry.index for entry in later.explain(update=n)] for n in range(stream.step(0).update)]


@pytest.mark.parametrize("loop", ["set_epoch", "epochs", "nothing"])
def test_batches_that_a_break_has_passed_over_were_not_trained(loop):
    stream, trained = xs.Stream(xs.Shuffled(20, 4)), []
    for epoch in stream.epochs(4) if loop == "epochs" else range(4):
        if loop == "set_epoch":
            stream.set_epoch(epoch)
        count = [3, 5, 2, 5][epoch]
        trained += [batch for _, batch in itertools.islice(stream.steps(), count)] + [[]] * (5 - count)
    assert [[entry.index for entry in stream.explain(update=n)] for n in range(20)] == trained
    assert told(stream) == trained[:15]
    assert [entry.update for entry in stream.explain(sample=7)] == [n for n in range(20) if 7 in trained[n]]


def test_epochs_that_set_epoch_has_jumped_over_were_not_trained():
    stream = xs.Stream(xs.Shuffled(20, 4))
    trained = [batch for _, batch in stream.run(steps=7)]
    stream.set_epoch(3)
    assert told(stream) == trained + [[]] * 8


def test_what_came_before_a_first_set_epoch_is_not_known():
    stream = xs.Stream(xs.Shuffled(20, 4))
    stream.set_epoch(1)
    trained = [batch for _, batch in stream.run(epochs=2)]
    later = went_on(stream, stream.plan, 11)
    assert [entry.index for entry in later.explain(update=5)] == trained[0]
    for question in ({"update": 4}, {"sample": 0}):
        with pytest.raises(ValueError, match="before batch 0 of epoch 1 is not known"):
            later.explain(**question)


@pytest.mark.parametrize("how", ["run", "set_epoch"])
def test_short_passes_before_the_training_leave_no_mark(how):
    stream = xs.Stream(xs.Shuffled(20, 4))
    for _ in range(3):
        list(itertools.islice(stream.steps(), 2))
    if how == "set_epoch":
        stream.set_epoch(0)
    list(stream.run(updates=12))
    assert stream.checkpoint() == list(xs.Stream(stream.plan).run(updates=12))[-1][0].checkpoint()


def test_what_came_before_a_state_of_an_older_release_is_not_known():
    plan = xs.Shuffled(20, 4)
    state = begun(plan, 3).checkpoint()
    del state["sampler_defaults"]
    stream = xs.Stream(plan)
    stream.restore(state)
    trained = [batch for _, batch in stream.run(updates=6)]
    assert [entry.index for entry in went_on(stream, plan, 7).explain(update=3)] == trained[0]
    with pytest.raises(ValueError, match="before batch 3 of epoch 0 is not known"):
        stream.explain(update=2)


def test_it_finds_the_pieces_of_a_remapped_document():
    stream = xs.Stream(xs.Remapped(xs.Chunked([9, 30, 4, 17], 8), [5, 2, 5, 0], dataset_size=6))
    trained = [(step.update, int(draw), draw.span) for step, batch in stream.run(epochs=2) for draw in batch]
    for sample in range(6):
        found = [(entry.update, entry.index, entry.span) for entry in stream.explain(sample=sample)]
        assert found == [one for one in trained if one[1] == sample]
