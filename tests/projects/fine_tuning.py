"""What the tests of LLaMA-Factory and ms-swift share: a tiny model, two datasets, and a log of the training."""

import json

import pytest
import tokenizers
import torch
import transformers

from tests.language_models import loss_one_by_one
from tests.snippets import blocks, page

RECIPES = [code.replace("=2048", "=40") for code in blocks(page("llama-factory-and-ms-swift"), "python")]
SIZES = {"large": 30, "small": 4}
WORDS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "?", *SIZES, *(f"w{n}" for n in range(30))]


def as_mixture(recipe):
    """The recipe with the page's other plan."""
    mixed = recipe.replace(
        "xs.Packed(lengths, max_tokens=40, rows=", "xs.Mixture([30, 4], proportions=[1, 1], batch_size="
    )
    return mixed.replace("train_collator=PackedCollator(plan), ", "")


def write_inputs(folder):
    """A sample's prompt begins with the name of its dataset and its number there."""
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    special = {"pad_token": WORDS[0], "eos_token": WORDS[2], "additional_special_tokens": [WORDS[1]]}
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(folder / "model")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(WORDS), initializer_range=0.3, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder / "model")
    for name, size in SIZES.items():
        rows = [
            {"instruction": f"{name} w{n}", "input": "", "output": f"w{29 - n} " * (1 + n % 9)} for n in range(size)
        ]
        (folder / f"{name}.json").write_text(json.dumps(rows))


def noting(monkeypatch):
    """A list that gets the trainer and the samples' names at each step of a training."""
    steps, original = [], transformers.Trainer.training_step

    def training_step(trainer, model, inputs, *arguments, **options):
        words = [WORDS[token] for token in inputs["input_ids"].flatten()]
        steps.append((trainer, [(word, after) for word, after in zip(words, words[1:]) if word in SIZES]))
        return original(trainer, model, inputs, *arguments, **options)

    monkeypatch.setattr(transformers.Trainer, "training_step", training_step)
    return steps


def outcome(steps):
    trainer, seen = steps[0][0], [names for _, names in steps]
    steps.clear()
    return trainer, seen


def losses(trainer, name="loss"):
    return [entry[name] for entry in trainer.state.log_history if name in entry]


def check_packed_training(train, folder, seed):
    """`train` runs the recipe for two epochs, with two steps in an update. `seed` names the argument that seeds it."""
    trainer, seen = train("whole", save_steps=2, **{seed: 5})
    plan = trainer.train_sampler.plan
    names = [(name, f"w{n}") for name, size in SIZES.items() for n in range(size)]
    batches = [batch for epoch in range(2) for batch in plan.batches(epoch)]
    assert seen == [[names[index] for index in batch] for batch in batches]
    assert min(map(len, seen[: len(plan) - 1])) > 2 and plan.traits.fingerprint_parts["seed"] == "5"

    untrained = transformers.AutoModelForCausalLM.from_pretrained(folder / "model")
    first = [trainer.train_dataset[index] for index in batches[0] + batches[1]]
    assert losses(trainer)[0] == pytest.approx(loss_one_by_one(untrained, first), abs=1e-3)

    resumed, rest = train("resumed", resume_from_checkpoint=str(folder / "whole/checkpoint-2"), **{seed: 5})
    assert len(plan) > 4 and rest == seen[4:]
    assert losses(resumed) == pytest.approx(losses(trainer), abs=1e-3)


def check_equal_shares(seen):
    assert len(seen) > 10 and all(sorted(name for name, _ in batch) == ["large", "small"] for batch in seen)
