"""Each plan says what its batches hold, and whatever would break that names the promise."""

import warnings

import numpy as np
import pytest

import xsampler as xs
from tests.catalog import flat
from tests.faults import fault
from tests.fielded import Tagged
from xsampler.testing import check_plan

Y, LENGTHS = np.arange(48) % 4, 1 + np.arange(48) % 4
QUIET, WARNS, RAISES = "quiet", "warns", "raises"
CHANGES = {
    "merge=2": lambda plan: xs.Stream(plan, merge=2),
    "split=2": lambda plan: xs.Stream(plan, world_size=2, split=2),
    "Tiled": lambda plan: xs.Tiled(plan, 2),
    "LengthSorted": lambda plan: xs.LengthSorted(plan, np.arange(plan.dataset_size)),
}
TWO = [xs.Shuffled(24, 4), xs.Shuffled(24, 4, seed=1)]


class Own(xs.OrderedPlan):
    def __init__(self, **traits):
        super().__init__("own", {}, dataset_size=48, num_samples=48, batch_size=4, shuffles=False, **traits)

    def order(self, epoch):
        return lambda positions: positions


# The columns are those of CHANGES.
TABLE = [
    (xs.Shuffled(48, 4), None, QUIET, QUIET, QUIET, QUIET),
    (xs.Mixture([48], 4), None, QUIET, QUIET, QUIET, QUIET),
    (xs.Grouped([0] * 48, 4), None, QUIET, QUIET, QUIET, QUIET),
    (xs.Interleaved(TWO[:1]), None, QUIET, QUIET, QUIET, QUIET),
    (xs.Zipped(TWO[:1]), None, QUIET, QUIET, QUIET, QUIET),
    (xs.Tiled(TWO[0], 1), None, QUIET, QUIET, QUIET, QUIET),
    (xs.RepeatedAugment(48, 4, spread=2), None, QUIET, QUIET, QUIET, QUIET),
    (xs.RepeatedAugment(48, 4, repeats=1), None, QUIET, QUIET, QUIET, QUIET),
    (xs.Balanced(Y, 8), "proportions", QUIET, QUIET, QUIET, WARNS),
    (xs.Mixture([24, 24], 2, version=2), "proportions", QUIET, QUIET, QUIET, WARNS),
    (xs.Mixture([24, 24], 4, pure=True), "one key", WARNS, QUIET, QUIET, RAISES),
    (xs.SingleClass(Y, 4), "one key", RAISES, QUIET, QUIET, RAISES),
    (xs.Grouped(Y % 2, 4), "one key", RAISES, QUIET, QUIET, RAISES),
    (xs.Grouped(Y, 3, align=2), "one key", QUIET, QUIET, QUIET, RAISES),
    (xs.Interleaved(TWO), "one key", WARNS, QUIET, QUIET, RAISES),
    (xs.Interleaved(TWO, align=2), "one key", QUIET, QUIET, QUIET, RAISES),
    (xs.PerClass(Y, 2, 2), "distinct keys", WARNS, WARNS, WARNS, RAISES),
    (xs.Packed(LENGTHS, 8), "rows that fit", RAISES, RAISES, RAISES, RAISES),
    (xs.Chunked(LENGTHS, 8), "rows that fit", RAISES, RAISES, RAISES, RAISES),
    (xs.Bucketed(LENGTHS, max_tokens=8, align=2), "token budget", WARNS, QUIET, WARNS, RAISES),
    (xs.Bucketed(LENGTHS, batch_size=4), "like lengths", WARNS, QUIET, QUIET, RAISES),
    (xs.Bucketed(LENGTHS, batch_size=4, align=2), "like lengths", QUIET, QUIET, QUIET, RAISES),
    (xs.LengthSorted(xs.Shuffled(48, 4), LENGTHS), "like lengths", WARNS, QUIET, QUIET, WARNS),
    (xs.LengthSorted(xs.Shuffled(48, 4), LENGTHS, align=2), "like lengths", QUIET, QUIET, QUIET, WARNS),
    (xs.Zipped(TWO), "parts", WARNS, RAISES, QUIET, RAISES),
    (xs.Tiled(TWO[0], 2), "copies", QUIET, WARNS, QUIET, WARNS),
    (xs.RepeatedAugment(48, 4, repeats=2), "copies", QUIET, WARNS, QUIET, WARNS),
    (Own(promises=[xs.Promise("few files")]), "few files", QUIET, QUIET, QUIET, RAISES),
    (Own(promises=[xs.Promise("distinct keys")]), "distinct keys", RAISES, RAISES, RAISES, RAISES),
]


def outcome(change, plan):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            changed = change(plan)
        except ValueError as error:
            return RAISES, str(error)
    if isinstance(changed, xs.Plan) and fault(changed):
        assert not caught
        return RAISES, fault(changed)
    assert len(caught) < 2 and all(one.category is xs.SamplerWarning for one in caught)
    return (WARNS, str(caught[0].message)) if caught else (QUIET, "")


@pytest.mark.parametrize("row", TABLE, ids=lambda row: f"{type(row[0]).__name__}-{row[1]}")
@pytest.mark.parametrize("wrap", [lambda plan: plan, Tagged], ids=["bare", "wrapped"])
def test_each_change_names_the_promise_that_it_breaks(row, wrap):
    plan, promise, *wanted = row
    assert [one.name for one in wrap(plan).traits.promises] == [promise] * bool(promise)
    for (written, change), verdict in zip(CHANGES.items(), wanted):
        found, message = outcome(change, wrap(plan))
        assert found == verdict, written
        if message:
            assert message.startswith(written) and f'the promise "{promise}"' in message
            assert f" {type(plan).__name__}" in message


def test_the_warning_is_true_and_a_broken_promise_is_no_longer_made():
    with pytest.warns(xs.SamplerWarning, match="proportions"):
        plan = xs.LengthSorted(xs.Balanced(Y % 2, 8), Y % 2)
    assert {int((Y[batch] % 2).sum()) for batch in plan.batches(0)} == {0, 8}
    assert [one.name for one in plan.traits.promises] == ["like lengths"]
    assert outcome(CHANGES["split=2"], plan)[0] == QUIET and issubclass(xs.SamplerWarning, UserWarning)


def test_a_merge_that_is_too_large_is_told_what_fits():
    with pytest.raises(ValueError, match="Pass a merge that divides 2"):
        xs.Stream(xs.Grouped(Y, 3, align=2), merge=4)


@pytest.mark.parametrize("traits", [{"objections": [xs.Objection("merge", "mixes.")]}, {"deals": True}], ids=str)
def test_an_objection_to_merge_and_dealing_still_refuse_regrouping(traits):
    for plan in (Own(**traits), Tagged(Own(**traits))):
        assert outcome(CHANGES["LengthSorted"], plan)[0] == RAISES


def test_other_objections_pass_through_a_regrouping_as_warnings():
    plan = CHANGES["LengthSorted"](Own(objections=[xs.Objection("split", "parts the pairs.", fatal=True)]))
    assert outcome(CHANGES["split=2"], plan) == (WARNS, "split=2 parts the pairs.")


def test_a_promise_only_warns_under_a_wrapper_that_may_have_changed_the_batches():
    class Unknown(xs.Plan):
        def __init__(self, plan):
            super().__init__("unknown", {"plan": plan}, dataset_size=48, num_batches=len(plan), batch_size=4)

        def for_epoch(self, epoch):
            return self.traits.children[0].open_epoch(epoch).take

    for plan in (Unknown(xs.Grouped(Y, 4)), Tagged(Unknown(xs.Grouped(Y, 4)))):
        assert [outcome(CHANGES[name], plan)[0] for name in ("merge=2", "LengthSorted")] == [WARNS, RAISES]


def test_a_misspelt_objection_or_promise_is_loud():
    with pytest.raises(ValueError, match=r"Own objects to 'marge', which is no option.*merge"):
        Own(objections=[xs.Objection("marge", "would mix.")])
    for promise in (xs.Promise("one class"), "one key", xs.Promise("one key", only_warns=("marge",))):
        with pytest.raises(ValueError, match=r"one key|merge"):
            Own(promises=[promise])


class Reversed(xs.RegroupingPlan):
    def __init__(self, plan, size=None, **options):
        self.size, self.calls = size, 0
        super().__init__("reversed", plan, **options)

    def regroup(self, batches, epoch, window):
        self.calls += 1
        count = len(batches.indices)
        return batches.at(
            np.arange(count)[::-1], np.full(count // self.size, self.size) if self.size else batches.sizes
        )


def test_a_regrouping_plan_passes_on_every_trait():
    chosen = xs.FromSampler(lambda epoch: np.roll(np.arange(10), epoch), 4)
    for inner in (Tagged(chosen), xs.Sequential(10, 4), xs.Weighted([1, 2], 4), Own(dataset_parts=[8, 40])):
        plan = Reversed(inner, window=2)
        check_plan(plan, world_sizes=[2])
        own = {"children": (), "fingerprint_parts": {}, "depth": 0}
        assert plan.traits._replace(**own) == inner.traits._replace(**own)
        assert plan.open_epoch(1).digest == inner.open_epoch(1).digest
        assert flat(list(plan.batches(1))[:2]) == flat(list(inner.batches(1))[:2])[::-1]
    assert Reversed(inner, window=3).fingerprint != plan.fingerprint


@pytest.mark.parametrize("size", [2, 6])
def test_a_whole_epoch_is_regrouped_once_into_any_batches(size):
    plan = Reversed(xs.Sequential(18, 4), size, batch_size=size, num_batches=18 // size)
    assert flat(step.indices for step, _ in xs.Stream(plan).steps()) == list(range(18))[::-1] and plan.calls == 1
    check_plan(plan)


def test_a_wrong_number_of_regrouped_batches_is_refused():
    with pytest.raises(ValueError, match=r"gave 6 batches\. Give 3"):
        Reversed(xs.Sequential(12, 4), 2).batch(0, 0)
    with pytest.raises(ValueError, match="Leave num_batches out"):
        Reversed(xs.Sequential(12, 4), 2, window=2, num_batches=6)


@pytest.mark.filterwarnings("error::xsampler.SamplerWarning")
def test_an_error_comes_before_any_warning():
    with pytest.raises(ValueError, match="rows that fit"):
        xs.Stream(xs.Zipped([xs.Shuffled(8, 2), xs.Packed(LENGTHS, 8)]), merge=2)


def test_a_users_promise_of_runs_holds_across_the_epochs_of_a_child():
    class Turning(Own):
        def order(self, epoch):
            return lambda positions: (positions - 4 * epoch) % 48  # Each epoch begins with the last one's last batch.

    def repeats(**options):
        child = Turning(align=5, promises=[xs.Promise("distinct keys", run=5, **options)])
        runs = np.reshape(list(xs.Interleaved([child], align=5, num_batches=30).batches(0)), (6, 20))
        return sum(20 - len(set(run)) for run in runs)

    assert repeats() == 0 < repeats(whole_runs=False)
