"""The Hugging Face Trainer, in one process. nox runs this on older releases too."""

import pytest
import torch
import transformers

import xsampler as xs
import xsampler_torch as xt
from tests.catalog import expected, flat
from xsampler_torch.huggingface import PlanMixin

PLAN = xs.Shuffled(40, 4)
UNBROKEN = flat(expected(PLAN, epoch) for epoch in range(3))
DATASET = [{"x": torch.tensor([float(index)]), "unused": "text"} for index in range(40)]
VERSION = tuple(map(int, transformers.__version__.split(".")[:2]))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def forward(self, x):
        self.seen.append(x[:, 0].int().tolist())
        return {"loss": self.layer(x / 40).square().mean()}


class Trainer(PlanMixin, transformers.Trainer):
    pass


class ReleasedRecipe(transformers.Trainer):
    """As the examples of 0.1.0 had it."""

    def get_train_dataloader(self):
        return xt.DataLoader(self.train_dataset, batch_sampler=xt.BatchSampler(PLAN), collate_fn=self.data_collator)

    def get_resumed_dataloader(self, dataloader, num_batches):
        sampler = dataloader.batch_sampler
        sampler.set_epoch(int(self.state.epoch))
        sampler.restore(sampler.step(num_batches - 1).checkpoint())
        return dataloader


class Stop(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, **_):
        control.should_training_stop |= state.global_step == self.step


def built(out, stop=None, plan=PLAN, sampler_options=None, **settings):
    usual = {"num_train_epochs": 3, "save_steps": 1, "save_total_limit": 1, "use_cpu": True, "report_to": "none"}
    arguments = transformers.TrainingArguments(str(out), disable_tqdm=True, **usual, **settings)
    kind, options = (Trainer, {"plan": plan, "sampler_options": sampler_options}) if plan else (ReleasedRecipe, {})
    return kind(Model(), arguments, train_dataset=DATASET, callbacks=[Stop(stop)], **options)


def train(out, *arguments, **settings):
    trainer = built(out, *arguments, **settings)
    trainer.train(resume_from_checkpoint=any(out.glob("checkpoint-*")) or None)
    return trainer.model.seen


@pytest.fixture(autouse=True)
def old_releases_may_load_their_own_files(monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")


@pytest.mark.parametrize(("accumulation", "stops"), [(1, [3, 10, 14]), (2, [2, 5, 7]), (3, [2, 4, 6])])
def test_each_resume_goes_on_with_the_next_batch(tmp_path, accumulation, stops):
    def legs():
        return flat(train(tmp_path, stop, gradient_accumulation_steps=accumulation) for stop in (*stops, None))

    if accumulation == 3 and VERSION < (4, 57):  # This Trainer miscounts an epoch that accumulation does not divide.
        with pytest.raises(ValueError, match="samples would be repeated or lost"):
            legs()
    else:
        assert legs() == UNBROKEN


def test_a_resume_with_another_plan_or_accumulation_is_refused(tmp_path):
    train(tmp_path, 3)
    with pytest.raises(ValueError, match="another plan: seed is 0 there and 1 here"):
        train(tmp_path, plan=xs.Shuffled(40, 4, seed=1))
    with pytest.raises(ValueError, match="samples would be repeated or lost"):
        train(tmp_path, gradient_accumulation_steps=2)


def test_the_training_arguments_reach_the_loader(tmp_path):
    settings = {"dataloader_num_workers": 2, "dataloader_prefetch_factor": 3, "dataloader_drop_last": True}
    trainer = built(tmp_path, plan=xs.Shuffled(40, 6), per_device_train_batch_size=6, **settings)
    trainer.data_collator = lambda rows: sorted(rows[0])
    loader = trainer.get_train_dataloader()
    assert (loader.num_workers, loader.prefetch_factor, list(loader)) == (2, 3, [["x"]] * 6)
    with pytest.raises(ValueError, match="per_device_train_batch_size=16"):
        built(tmp_path, per_device_train_batch_size=16)


def test_unused_columns_of_a_datasets_table_are_removed(tmp_path):
    datasets = pytest.importorskip("datasets")  # It conflicts with the newest transformers on NumPy 1. nox has it.
    trainer = built(tmp_path)
    trainer.train_dataset = datasets.Dataset.from_dict({"x": [[float(n)] for n in range(40)], "unused": ["text"] * 40})
    assert trainer.get_train_dataloader().dataset.column_names == ["x"]


def test_a_datasets_column_is_read_in_one_slice(monkeypatch):
    datasets = pytest.importorskip("datasets")
    table = datasets.Dataset.from_dict({"length": [1, 2, 3] * 9, "name": list("abc") * 9}).shuffle(seed=0)
    lengths, names = list(table["length"]), list(table["name"])
    monkeypatch.setattr(type(table["name"]), "__iter__", None)
    assert xs.Packed(table["length"], 6).fingerprint == xs.Packed(lengths, 6).fingerprint
    assert xs.Balanced(table["name"], 6).fingerprint == xs.Balanced(names, 6).fingerprint


def test_the_released_recipe_keeps_running_and_its_checkpoints_resume(tmp_path):
    seen = train(tmp_path, 10, plan=None) + train(tmp_path, 14, plan=None)
    with pytest.warns(UserWarning, match="has no xsampler.json"):
        assert seen + train(tmp_path) == UNBROKEN


def test_the_accumulation_must_agree_with_batches_per_update(tmp_path):
    with pytest.raises(ValueError, match="Pass gradient_accumulation_steps=4"):
        train(tmp_path, sampler_options={"batches_per_update": 4})
    with pytest.raises(ValueError, match="cannot follow a ramp"):
        train(tmp_path, sampler_options={"batches_per_update": {0: 1, 5: 2}})


def test_a_new_blend_goes_on_with_each_childs_next_batch(tmp_path):
    children = [xs.Shuffled(24, 2), xs.Shuffled(16, 2, seed=1)]
    legs = [([4, 1], 3, False), ([1, 4], 7, True), ([1, 4], None, False)]
    seen = flat(
        train(
            tmp_path,
            stop,
            xs.Interleaved(children, proportions=proportions, num_batches=10),
            sampler_options={"reblend": reblend, "batches_per_update": 2},
            gradient_accumulation_steps=2,
        )
        for proportions, stop, reblend in legs
    )
    second = [[index - 24 for index in batch] for batch in seen if batch[0] >= 24]
    assert len(seen) == 30 and second == flat(map(children[1].batches, range(3)))[: len(second)] and len(second) > 18


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("data_seed", {"data_seed": 3}),
        ("split_batches", {"accelerator_config": {"split_batches": True}}),
        ("train_sampling_strategy", {"train_sampling_strategy": "sequential"}),
        ("group_by_length", {"group_by_length": True}),
    ],
)
def test_an_argument_that_is_ignored_gets_a_warning(tmp_path, name, setting):
    if not setting.keys() <= transformers.TrainingArguments.__dataclass_fields__.keys():
        pytest.skip("this release lacks the argument")
    with pytest.warns(xs.SamplerWarning, match=f"{name}.* ignored"):
        built(tmp_path, **setting)


def test_a_trainer_with_its_own_sampler_is_refused_unless_that_is_declared(tmp_path):
    own = type("Own", (transformers.Trainer,), {"_get_train_sampler": None})
    kind, settings = type("Mixed", (PlanMixin, own), {}), built(tmp_path).args
    with pytest.raises(ValueError, match="Own builds its own sampler"):
        kind(Model(), settings, train_dataset=DATASET, plan=PLAN)
    trainer = kind(Model(), settings, train_dataset=DATASET, plan=PLAN, replaces_sampler=True)
    trainer.train()
    assert trainer.model.seen == UNBROKEN
