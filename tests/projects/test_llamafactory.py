"""The recipe for LLaMA-Factory, in the real project."""

import json
import sys
import types

import pytest

from tests.projects import fine_tuning

RECIPE = fine_tuning.RECIPES[0]


@pytest.fixture
def train(tmp_path, monkeypatch):
    # LLaMA-Factory imports torchaudio, which does not load beside the small CPU build of torch. Text does not need it.
    sys.modules.setdefault("torchaudio", types.ModuleType("torchaudio"))
    from llamafactory.train.sft import workflow

    fine_tuning.write_inputs(tmp_path)
    files = {name: {"file_name": f"{name}.json"} for name in fine_tuning.SIZES}
    (tmp_path / "dataset_info.json").write_text(json.dumps(files))
    steps, own = fine_tuning.noting(monkeypatch), workflow.CustomSeq2SeqTrainer

    def train(out, code=RECIPE, **settings):
        config = {"model_name_or_path": str(tmp_path / "model"), "template": "chatml", "finetuning_type": "lora"}
        config.update(
            dataset="large,small", dataset_dir=str(tmp_path), cutoff_len=40, cache_dir=str(tmp_path / "cache")
        )
        config.update(stage="sft", do_train=True, output_dir=str(tmp_path / out), use_cpu=True, report_to="none")
        config.update(num_train_epochs=2, per_device_train_batch_size=2, gradient_accumulation_steps=2)
        config.update(learning_rate=0.01, logging_steps=1, disable_tqdm=True, **settings)
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        monkeypatch.setattr(sys, "argv", ["train.py", str(tmp_path / "config.yaml")])
        monkeypatch.setattr(workflow, "CustomSeq2SeqTrainer", own)
        exec(code, {"__name__": "__main__"})
        return fine_tuning.outcome(steps)

    return train


def test_packed_samples_keep_their_loss_and_a_resume_changes_nothing(train, tmp_path):
    fine_tuning.check_packed_training(train, tmp_path, "seed")


def test_a_mixture_gives_equal_shares(train):
    fine_tuning.check_equal_shares(train("out", fine_tuning.as_mixture(RECIPE))[1])


def test_an_evaluation_uses_the_projects_own_collator(train):
    trainer, _ = train("out", eval_dataset="small", eval_strategy="epoch")
    assert len(fine_tuning.losses(trainer, "eval_loss")) >= 2
    assert type(trainer.get_eval_dataloader().collate_fn).__module__.startswith("llamafactory.")


@pytest.mark.parametrize("name", ["packing", "neat_packing"])
def test_its_own_packing_is_refused(train, name):
    with pytest.raises(ValueError, match=r"position_ids|is padded"):
        train("out", **{name: True})
