"""The recipe for ms-swift, in the real project."""

import json
import uuid

import pytest
import swift.trainers
from swift.pipelines import sft_main

from tests.projects import fine_tuning

RECIPE = fine_tuning.RECIPES[1]
MIXTURE = fine_tuning.as_mixture(RECIPE)


@pytest.fixture
def train(tmp_path, monkeypatch):
    fine_tuning.write_inputs(tmp_path)
    monkeypatch.setenv("MODELSCOPE_CACHE", str(tmp_path / "cache"))
    steps, own = fine_tuning.noting(monkeypatch), swift.trainers.Seq2SeqTrainer

    def train(out, code=RECIPE, **settings):
        plugin = tmp_path / f"plugin_{uuid.uuid4().hex}.py"  # A module is imported only once.
        plugin.write_text(code)
        flags = {"model": tmp_path / "model", "model_type": "llama", "template": "chatml", "torch_dtype": "float32"}
        flags.update(external_plugins=plugin, dataset_shuffle=False, max_length=40, output_dir=tmp_path / out)
        flags.update(check_model=False, report_to="none")  # The check would ask ModelScope's hub.
        flags.update(add_version=False, use_cpu=True, fp16=False, bf16=False, dataloader_num_workers=0)
        flags.update(num_train_epochs=2, per_device_train_batch_size=2, gradient_accumulation_steps=2)
        flags.update(learning_rate=0.01, logging_steps=1, lora_dropout=0)
        flags.update(settings)
        words = [word for name, value in flags.items() if value is not None for word in (f"--{name}", str(value))]
        monkeypatch.setattr(swift.trainers, "Seq2SeqTrainer", own)
        sft_main([*words, "--dataset", *(str(tmp_path / f"{name}.json") for name in fine_tuning.SIZES)])
        return fine_tuning.outcome(steps)

    return train


def test_packed_samples_keep_their_loss_and_a_resume_changes_nothing(train, tmp_path):
    fine_tuning.check_packed_training(train, tmp_path, "data_seed")


def test_a_mixture_is_refused_under_the_default_shuffle_and_gives_equal_shares_without(train, tmp_path):
    with pytest.raises(ValueError, match="Pass --dataset_shuffle false"):
        train("refused", MIXTURE, dataset_shuffle=None)
    fine_tuning.check_equal_shares(train("out", MIXTURE, save_steps=2)[1])
    with pytest.raises(ValueError, match="Pass --dataset_shuffle false"):
        train("resumed", MIXTURE, dataset_shuffle=None, resume_from_checkpoint=tmp_path / "out/checkpoint-2")


def test_a_run_that_began_with_the_shuffle_goes_on_with_it(train, tmp_path):
    train("out", MIXTURE, save_steps=2)
    saved = tmp_path / "out/checkpoint-2/args.json"
    saved.write_text(json.dumps({**json.loads(saved.read_text()), "dataset_shuffle": True}))
    with pytest.raises(ValueError, match="Pass --dataset_shuffle true"):
        train("refused", MIXTURE, resume_from_checkpoint=saved.parent)
    assert train("resumed", MIXTURE, dataset_shuffle=True, resume_from_checkpoint=saved.parent)[1]


def test_an_evaluation_and_workers_run(train, tmp_path):
    trainer, _ = train("out", val_dataset=tmp_path / "small.json", eval_strategy="epoch", dataloader_num_workers=1)
    assert len(fine_tuning.losses(trainer, "eval_loss")) >= 2


@pytest.mark.parametrize(
    ("code", "settings", "words"),
    [
        (RECIPE, {"train_dataloader_shuffle": False}, "Use the plan Sequential"),
        (RECIPE, {"loss_scale": "react"}, "loss_scale"),
        (RECIPE.replace("train_collator=PackedCollator(plan), ", ""), {}, "a padded row of its own"),
        # The real flag needs several cards. It sets this attribute.
        (
            RECIPE.replace(
                "        super()", '        options["template"].sequence_parallel_size = 2\n        super()'
            ),
            {},
            "--sequence_parallel_size",
        ),
    ],
    ids=["no shuffle", "weights of tokens", "its own collator", "sequence parallelism"],
)
def test_what_would_be_trained_wrongly_is_refused(train, code, settings, words):
    with pytest.raises(ValueError, match=words):
        train("out", code, **settings)
