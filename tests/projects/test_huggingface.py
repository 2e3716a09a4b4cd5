"""The recipes of the Hugging Face page, in the real Trainer and TRL."""

import datasets
import pytest
import tokenizers
import torch
import transformers
import trl

import xsampler as xs
from tests.language_models import SAMPLES, loss_one_by_one, tiny_llava, tiny_model, with_images
from tests.snippets import blocks, page
from xsampler_torch.huggingface import PackedCollator, PlanMixin

RECIPES = dict(zip(["trainer", "sft", "grpo"], blocks(page("huggingface"), "python")))
PAIRS = [{"prompt": f"w{1 + n} " * (1 + n % 5), "completion": f"w{60 - n} w3 " * (1 + n % 7)} for n in range(23)]


def word_tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(64)}, "w63"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="w0", pad_token="w0")


def recipe(name, out, code=None, reward=None, **settings):
    plain = {"use_cpu": True, "bf16": False, "report_to": "none", "logging_steps": 1, "disable_tqdm": True}
    settings = {"output_dir": str(out), "num_train_epochs": 2, "learning_rate": 0.01, **plain, **settings}
    names = {"model": tiny_model(), "samples": SAMPLES, "pairs": PAIRS, "tokenizer": word_tokenizer()}
    names.update(settings=settings, reward=reward, xs=xs, PlanMixin=PlanMixin, PackedCollator=PackedCollator)
    exec("import datasets, trl\n" + (code or RECIPES[name]), names)
    return names


def losses(trainer):
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


@pytest.mark.parametrize("name", ["trainer", "sft"])
def test_the_loss_is_that_of_the_samples_alone_and_a_resume_changes_nothing(tmp_path, name):
    names = recipe(name, tmp_path, save_steps=1)
    trainer = names["trainer"]
    samples = SAMPLES if name == "trainer" else list(map(names["tokenised"], PAIRS))
    first = loss_one_by_one(tiny_model(), [samples[index] for index in names["plan"].batch(0, 0)])
    trainer.train()
    assert losses(trainer)[0] == pytest.approx(first, abs=1e-4) and len(losses(trainer)) == 2 * len(names["plan"])
    resumed = recipe(name, tmp_path / "resumed")["trainer"]
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-1"))
    assert losses(resumed) == pytest.approx(losses(trainer), abs=1e-4)


def test_trls_own_collator_is_refused(tmp_path):
    trainer = recipe("sft", tmp_path, RECIPES["sft"].replace("PackedCollator(plan)", "None"))["trainer"]
    with pytest.raises(ValueError, match=r"DataCollatorForLanguageModeling.*PackedCollator"):
        trainer.get_train_dataloader()


@pytest.mark.parametrize("iterations", [1, 2])
def test_grpo_gets_whole_groups_of_every_prompt_through_a_resume(tmp_path, iterations):
    def prompts_seen(resume=None):
        seen = []

        def reward(prompts, completions, **_):
            seen.append(prompts)
            return [float(len(text)) for text in completions]

        options = {"save_steps": 3, "max_completion_length": 3, "num_iterations": iterations}
        trainer = recipe("grpo", tmp_path, reward=reward, gradient_accumulation_steps=2, **options)["trainer"]
        trainer.train(resume_from_checkpoint=resume and str(tmp_path / resume))
        return seen

    batches = [batch for epoch in (0, 1) for batch in list(xs.Shuffled(23, 2, seed=42).batches(epoch))[:11]]
    wanted = [[PAIRS[index]["prompt"] for index in batch for _ in range(4)] for batch in batches]
    assert prompts_seen() == wanted
    assert prompts_seen("checkpoint-15") == wanted[15 // iterations :]


@pytest.mark.parametrize("wrong", [("adjacent=True", "adjacent=False"), ("batch_size=2", "batch_size=1")])
def test_a_plan_that_does_not_suit_grpo_is_refused_with_one_that_does(tmp_path, wrong):
    with pytest.raises(ValueError, match=r"Tiled\(Shuffled\(dataset, 2\), 4, adjacent=True\)"):
        recipe("grpo", tmp_path, RECIPES["grpo"].replace(*wrong), reward=lambda completions, **_: completions)


@pytest.mark.parametrize("name", ["RLOOTrainer", "KTOTrainer"])
def test_other_trainers_with_their_own_sampler_are_refused(name):
    with pytest.raises(ValueError, match=f"{name} builds its own sampler"):
        type("Trainer", (PlanMixin, getattr(trl, name)), {})(torch.nn.Linear(1, 1), plan=xs.Shuffled(8, 2))


@pytest.mark.parametrize("name", ["trainer", "sft"])
def test_an_evaluation_gives_each_sample_a_row(tmp_path, name):
    trainer = recipe(name, tmp_path, per_device_eval_batch_size=len(SAMPLES))["trainer"]
    table = datasets.Dataset.from_list(SAMPLES)
    result = trainer.predict(table)
    assert len(result.label_ids) == len(SAMPLES)
    assert result.metrics["test_loss"] == pytest.approx(loss_one_by_one(tiny_model(), SAMPLES), abs=1e-4)
    assert trainer.evaluate(table)["eval_loss"] == pytest.approx(result.metrics["test_loss"])


def test_a_mask_that_the_labels_ignore_is_refused(tmp_path):
    masked = 'samples = [{"input_ids": [1, 2, 3], "completion_mask": [0, 0, 1]}] * 9\n'
    with pytest.raises(ValueError, match="completion_mask"):
        recipe("trainer", tmp_path, masked + RECIPES["trainer"])["trainer"].train()


@pytest.mark.parametrize(
    ("argument", "words"),
    [("max_length=8", "max_length=None"), ("shuffle_dataset=True", "indices"), ("packing=True", "packing")],
)
def test_sft_arguments_that_change_the_samples_are_refused(tmp_path, argument, words):
    with pytest.raises(ValueError, match=words):
        recipe("sft", tmp_path, RECIPES["sft"].replace("max_length=None", argument))


def test_sfts_default_max_length_is_refused_only_if_the_rows_are_longer(tmp_path):
    code = RECIPES["sft"].replace("max_length=None, ", "")
    names = recipe("sft", tmp_path, code)
    assert list(names["trainer"].train_dataset["labels"]) == list(names["table"]["labels"])
    with pytest.raises(ValueError, match=r"cut samples to 1024 tokens.*max_length=None"):
        recipe("sft", tmp_path, code.replace("max_tokens=64", "max_tokens=2048"))


@pytest.mark.parametrize("name", RECIPES)
def test_the_trainers_seed_decides_the_order(tmp_path, name):
    made = [recipe(name, tmp_path, reward=lambda completions, **_: completions, seed=seed) for seed in (1, 1, 2)]
    one, same, other = (list(names["trainer"].train_sampler) for names in made)
    assert one == same != other


def sft_on(out, model, samples):
    table = datasets.Dataset.from_list([{"labels": one["input_ids"], "pixel_values": None, **one} for one in samples])
    plan = xs.Packed([len(sample["input_ids"]) for sample in samples], 48, rows=2)
    arguments = trl.SFTConfig(str(out), max_length=None, max_steps=1, use_cpu=True, bf16=False, report_to="none")
    kind = type("SFTTrainer", (PlanMixin, trl.SFTTrainer), {})
    trainer = kind(model, arguments, PackedCollator(plan), table, table, word_tokenizer(), plan=plan)
    return trainer, [samples[index] for index in plan.batch(0, 0)]


def test_sft_trains_and_evaluates_the_images_of_tokenised_samples(tmp_path):
    samples = [with_images(sample, 1, number) for number, sample in enumerate(SAMPLES[:8])]
    trainer, first = sft_on(tmp_path, tiny_llava(), samples)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(loss_one_by_one(tiny_llava(), samples), abs=1e-4)
    trainer, first = sft_on(tmp_path, tiny_llava(), samples)
    assert trainer.train().training_loss == pytest.approx(loss_one_by_one(tiny_llava(), first), abs=1e-4)


def test_the_router_loss_that_sft_adds_counts_no_padding(tmp_path):
    trainer, first = sft_on(tmp_path, tiny_model("mixtral", router_aux_loss_coef=1.0), SAMPLES[:5])
    model = tiny_model("mixtral", router_aux_loss_coef=1.0, output_router_logits=True)
    wanted = model(**trainer.data_collator.one_in_each_row(first)).loss.item()
    assert trainer.train().training_loss == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("too_long", ["truncate", "split"])
def test_sft_follows_the_spans_of_samples_that_are_too_long(tmp_path, too_long):
    code = RECIPES["sft"].replace("max_tokens=64", f"max_tokens=10, too_long={too_long!r}")
    with pytest.raises(ValueError, match=r"cut samples to 10 tokens.*max_length=None"):
        recipe("sft", tmp_path, code.replace("max_length=None", "max_length=10"))
    names = recipe("sft", tmp_path, code, learning_rate=0, num_train_epochs=1)
    names["trainer"].train()
    batches = map(xs.Sliced(names["table"]).__getitems__, names["plan"].batches(0))
    wanted = [loss_one_by_one(tiny_model(), batch) for batch in batches]
    assert losses(names["trainer"]) == pytest.approx(wanted, abs=1e-3)
