"""The Hugging Face Trainer, in one process. nox runs this on older releases too."""

import sys

import pytest
import torch
import transformers

import xsampler as xs
import xsampler_torch as xt
from tests.catalog import expected, flat
from tests.language_models import LENGTHS, SAMPLES, loss_one_by_one, tiny_model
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
    assert seen == UNBROKEN[:14]
    with pytest.raises(ValueError, match=r"has no xsampler\.json.*ignore_data_skip=True"):
        train(tmp_path)
    assert train(tmp_path, ignore_data_skip=True)[:14] == UNBROKEN[10:24]


def test_after_an_epoch_was_started_again_the_trainers_count_is_not_trusted(tmp_path):
    train(tmp_path, 3)
    assert train(tmp_path, 5, ignore_data_skip=True) == UNBROKEN[:2]
    with pytest.raises(ValueError, match=r"2 batches into epoch 0.*after step 5.*each later resume"):
        train(tmp_path)
    assert train(tmp_path, 6, ignore_data_skip=True) == UNBROKEN[:1]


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
def test_an_argument_that_is_ignored_is_refused(tmp_path, name, setting):
    if not setting.keys() <= transformers.TrainingArguments.__dataclass_fields__.keys():
        pytest.skip("this release lacks the argument")
    with pytest.raises(ValueError, match=f"{name}.* would be ignored"):
        built(tmp_path, **setting)


@pytest.mark.parametrize(
    "plan", [xs.Shuffled(40, 4, seed=3), xs.Tiled(xs.Shuffled(40, 2, seed=3), 2), xs.Sequential(40, 4)]
)
def test_a_data_seed_that_the_plan_follows_is_accepted(tmp_path, plan):
    assert train(tmp_path, 2, plan, data_seed=3) == expected(plan)[:2]


def test_fillers_that_cannot_be_cut_off_a_merged_batch_are_refused(tmp_path):
    def run(merge):
        options = {"tail": "even", "rank": 0, "world_size": 2, "merge": merge}
        trainer = built(tmp_path, None, xs.Sequential(17, 4), options, gradient_accumulation_steps=2 // merge)
        trainer.train_dataset = DATASET[:17]
        trainer.data_collator = lambda rows: {"x": torch.stack([row["x"] for row in rows]).sum(0, keepdim=True)}
        return trainer.train().global_step

    with pytest.raises(ValueError, match=r"cannot be cut off\. Pass merge=1"):
        run(2)
    assert run(1) == (6 if VERSION >= (4, 57) else 3)  # Older Trainers leave out a short update.


def test_a_sampler_method_that_would_never_be_called_is_refused(tmp_path):
    kind, settings = type("Own", (Trainer,), {"_get_train_sampler": None}), built(tmp_path).args
    with pytest.raises(ValueError, match=r"Own._get_train_sampler would never be called.*replaces_sampler=True"):
        kind(Model(), settings, train_dataset=DATASET, plan=PLAN)
    assert len(kind(Model(), settings, train_dataset=DATASET, plan=PLAN, replaces_sampler=True).train_sampler) == 10


def last_gradient(out, n, accumulation, **options):
    """The gradient that one rank has in the last update of an epoch of `n` samples, if the weights never change."""

    class Keep(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, model, **_):
            self.gradient = model.layer.weight.grad.item()

    settings = {"learning_rate": 0, "max_grad_norm": 0, "gradient_accumulation_steps": accumulation}
    trainer = built(out, None, xs.Sequential(n, 4), {"tail": "even", **options}, **settings)
    trainer.train_dataset, trainer.args.num_train_epochs, trainer.args.save_strategy = DATASET[:n], 1, "no"
    trainer.model.layer.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.zeros(1)})
    keep = Keep()
    trainer.add_callback(keep)
    trainer.train()
    return keep.gradient


@pytest.mark.skipif(VERSION < (4, 57), reason="this Trainer divides a short update as if it were full")
@pytest.mark.parametrize("n", [19, 26, 29, 32])
@pytest.mark.parametrize(
    ("tail", "world_size", "merge"),
    [*((tail, *layout) for tail in ("even", "pad_full") for layout in [(1, 1), (2, 1), (4, 1), (2, 2)]), ("pad", 2, 2)],
)
def test_the_last_update_is_the_mean_over_its_real_samples_on_any_processes(tmp_path, n, tail, world_size, merge):
    accumulation, options = 4 // world_size // merge, {"tail": tail, "world_size": world_size, "merge": merge}
    ranks = [last_gradient(tmp_path, n, accumulation, rank=rank, **options) for rank in range(world_size)]
    wanted = sum(2 * (index / 40) ** 2 for index in range(16, n)) / (n - 16)
    assert sum(ranks) / world_size == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("tail", ["even", "pad_full", "drop"])
@pytest.mark.parametrize("banned", [[17, 30], [20, 21, 22, 23, 25]], ids=["some of a batch", "a whole batch"])
def test_the_fillers_of_a_ban_add_nothing(tmp_path, tail, banned):
    world_size = 2 if VERSION >= (4, 57) else 4  # An older Trainer adds up this model's steps, in any update.
    options = {"world_size": world_size, "tail": tail, "banned": banned}
    ranks = [last_gradient(tmp_path, 32, 4 // world_size, rank=rank, **options) for rank in range(world_size)]
    real = set(range(16, 32)) - set(banned)
    assert sum(ranks) / world_size == pytest.approx(sum(2 * (index / 40) ** 2 for index in real) / len(real), rel=1e-5)


def padded(samples):
    """The first token is never a target, but older Trainers would count its label."""
    rows = [{"labels": [-100, *sample["input_ids"][1:]], **sample} for sample in samples]
    return {
        name: torch.tensor([row[name] + [padding] * (16 - len(row[name])) for row in rows])
        for name, padding in [("input_ids", 0), ("labels", -100)]
    }


@pytest.mark.parametrize(("n", "options"), [(7, {"tail": "pad_full"}), (8, {"tail": "drop", "banned": [5]})])
def test_a_language_models_batch_keeps_its_shape_and_its_fillers_have_no_loss(tmp_path, n, options):
    model, rows = tiny_model(), []
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    settings = built(tmp_path, learning_rate=0, logging_steps=1).args
    trainer = Trainer(model, settings, padded, SAMPLES[:n], plan=xs.Sequential(n, 4), sampler_options=options)
    trainer.train()
    assert rows == [4] * 6
    real = [SAMPLES[index] for index in range(4, n) if index not in options.get("banned", ())]
    assert trainer.state.log_history[1]["loss"] == pytest.approx(loss_one_by_one(model, real), abs=1e-3)


def test_a_collator_of_your_own_that_pads_packed_samples_is_refused(tmp_path):
    trainer = Trainer(tiny_model(), built(tmp_path).args, padded, SAMPLES, plan=xs.Packed(LENGTHS, 32, rows=2))
    with pytest.raises(ValueError, match=r"the collator gives each sample a padded row.*PackedCollator"):
        trainer.train()


@pytest.mark.parametrize("size", [1, 2, 8])
def test_a_plan_whose_batches_vary_demands_no_batch_size(tmp_path, size):
    plan = xs.Packed([1 + index % 5 for index in range(40)], 8, rows=2)
    trainer = built(tmp_path, 3, plan, per_device_train_batch_size=size)
    trainer.data_collator = lambda rows: {"x": torch.stack([row["x"] for row in rows])}
    trainer.train()
    assert trainer.model.seen == expected(plan)[:3]


def test_several_cards_in_one_process_are_refused(tmp_path):
    settings = built(tmp_path).args
    settings._n_gpu = 2  # We have no cards. The arguments keep their count here.
    with pytest.raises(ValueError, match=r"2 cards.*torchrun"):
        Trainer(Model(), settings, train_dataset=DATASET, plan=PLAN)


def preempted(out, *arguments, **settings):
    """The job is told to end before its first update, and is killed once it has saved."""
    trainer = built(out, *arguments, enable_jit_checkpoint=True, **settings)
    (saver,) = (one for one in trainer.callback_handler.callbacks if hasattr(one, "jit_manager"))
    saver.jit_manager.is_checkpoint_requested = True  # SIGTERM sets this, after a wait.
    trainer.model.register_forward_hook(lambda *_: sys.exit())
    try:
        with pytest.raises(SystemExit):
            trainer.train(resume_from_checkpoint=any(out.glob("checkpoint-*")) or None)
    finally:
        saver.on_train_end(None, None, None)  # It gives the signal's handler back.


@pytest.mark.skipif(VERSION < (5, 0), reason="this Trainer has no just-in-time checkpoints")
def test_a_just_in_time_checkpoint_before_the_first_update_resumes(tmp_path):
    preempted(tmp_path)
    assert (tmp_path / "checkpoint-0/xsampler.json").exists()
    assert train(tmp_path) == UNBROKEN


@pytest.mark.skipif(VERSION < (5, 0), reason="this Trainer has no just-in-time checkpoints")
def test_a_just_in_time_checkpoint_straight_after_a_resume_on_fewer_processes_resumes(tmp_path):
    plan = xs.Interleaved([xs.Sequential(40, 1)], num_batches=39)
    train(tmp_path, 18, plan, {"rank": 0, "world_size": 2})
    preempted(tmp_path, None, plan, gradient_accumulation_steps=2)
    assert train(tmp_path, 20, plan, gradient_accumulation_steps=2) == [[36], [37], [38]]


def test_a_trainer_with_its_own_sampler_is_refused_unless_that_is_declared(tmp_path):
    own = type("Own", (transformers.Trainer,), {"_get_train_sampler": None})
    kind, settings = type("Mixed", (PlanMixin, own), {}), built(tmp_path).args
    with pytest.raises(ValueError, match="Own builds its own sampler"):
        kind(Model(), settings, train_dataset=DATASET, plan=PLAN)
    trainer = kind(Model(), settings, train_dataset=DATASET, plan=PLAN, replaces_sampler=True)
    trainer.train()
    assert trainer.model.seen == UNBROKEN
