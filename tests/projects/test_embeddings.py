"""The recipes of the sentence-transformers page, in the real trainer."""

import json

import pytest

import xsampler as xs
from tests.catalog import flat
from tests.processes import torchrun
from tests.projects.embeddings_worker import both_runs, recipe


def check_resume(whole, resumed):
    assert resumed["seen"] == whole["seen"][3:] and resumed["weights"] == pytest.approx(whole["weights"], abs=1e-4)


@pytest.mark.parametrize("number", [0, 1], ids=["one dataset", "two"])
def test_the_trainer_gets_the_plans_batches_and_resumes(tmp_path, number):
    whole, resumed = both_runs(number, tmp_path)
    check_resume(whole, resumed)
    names = recipe(number, tmp_path)
    rows, plan = [*names["pairs"], *names["more_pairs"]], names["trainer"].train_sampler.plan
    batches = flat(map(plan.batches, range(2)))
    assert whole["seen"] == [[int(rows[i][part][1:]) for part in ("anchor", "positive") for i in b] for b in batches]


@pytest.mark.launch
def test_no_text_comes_twice_in_a_global_batch_of_two_processes(tmp_path):
    torchrun(2, "-m", "tests.projects.embeddings_worker", tmp_path)
    for first, second in zip(*(json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))):
        check_resume(*first)
        check_resume(*second)
        assert len(first[0]["seen"]) == len(second[0]["seen"]) >= 12
        assert all(len({*one, *other}) == len(one + other) for one, other in zip(first[0]["seen"], second[0]["seen"]))


@pytest.mark.parametrize("number", [0, 1], ids=["one dataset", "two"])
def test_the_trainers_seed_decides_the_order(tmp_path, number):
    one, same, other = (list(recipe(number, tmp_path, seed=seed)["trainer"].train_sampler) for seed in (1, 1, 2))
    assert one == same != other


def test_a_batch_of_two_datasets_is_refused(tmp_path):
    names = recipe(1, tmp_path)
    options = {"train_dataset": names["tables"], "loss": dict.fromkeys(names["tables"], names["loss"])}
    trainer = names["Trainer"](names["model"], names["arguments"], plan=xs.Shuffled(85, 16), **options)
    with pytest.raises(ValueError, match="Interleaved"):
        trainer.train()


def test_its_own_sampler_arguments_are_refused(tmp_path, recwarn):
    recipe(0, tmp_path)
    assert not [one for one in recwarn if one.category is xs.SamplerWarning]
    with pytest.raises(ValueError, match=r"batch_sampler=.* would be ignored"):
        recipe(0, tmp_path, batch_sampler="no_duplicates")
