"""Runs a recipe of the sentence-transformers page, and then again from a checkpoint. It notes each batch's texts."""

import json
import sys
from pathlib import Path

import datasets
import tokenizers
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from sentence_transformers.sentence_transformer.modules import StaticEmbedding

from tests.launch.sides import Torch
from tests.snippets import blocks, page

RECIPES = blocks(page("sentence-transformers"), "python")


def table(size, first):
    """Each anchor has three positives, so a plain shuffle has many clashes."""
    rows = [{"anchor": f"w{first + n // 3}", "positive": f"w{first + 20 + n % 29}"} for n in range(size)]
    return datasets.Dataset.from_list(rows)


def recipe(number, out, **settings):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(100)}, "w0"))
    torch.manual_seed(0)
    model = SentenceTransformer(modules=[StaticEmbedding(words, embedding_dim=4)], device="cpu")
    plain = {"use_cpu": True, "report_to": "none", "disable_tqdm": True, "learning_rate": 0.1, "num_train_epochs": 2}
    names = {"model": model, "loss": MultipleNegativesRankingLoss(model), "pairs": table(50, 0)}
    names.update(more_pairs=table(35, 50), settings={"output_dir": str(out), **plain, **settings})
    exec("".join(RECIPES[: number + 1]), names)
    return names


def trained(trainer, **options):
    seen, compute = [], trainer.compute_loss

    def noting(model, inputs, *arguments, **more):
        seen.append(inputs["anchor_input_ids"].tolist() + inputs["positive_input_ids"].tolist())
        return compute(model, inputs, *arguments, **more)

    trainer.compute_loss = noting
    trainer.train(**options)
    return {"seen": seen, "weights": next(trainer.model.parameters()).flatten().tolist()}


def both_runs(number, out):
    whole = trained(recipe(number, out / "whole", save_steps=3)["trainer"])
    checkpoint = str(out / "whole/checkpoint-3")
    resumed = recipe(number, out / "resumed", dataloader_num_workers=1)["trainer"]
    return whole, trained(resumed, resume_from_checkpoint=checkpoint)


if __name__ == "__main__":
    side, folder = Torch(), Path(sys.argv[1])
    runs = [both_runs(number, folder / str(number)) for number in range(2)]
    (folder / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(runs))
    side.end()
