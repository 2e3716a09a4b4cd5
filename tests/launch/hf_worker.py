"""The Hugging Face Trainer on several processes. Rank 0 writes down the weights after each of three trainings."""

import sys
from pathlib import Path

import torch
import transformers

import xsampler as xs
from tests.language_models import LENGTHS, SAMPLES, tiny_model
from tests.launch.sides import Torch
from xsampler_torch.huggingface import PackedCollator, PlanMixin

PACKED = xs.Interleaved([xs.Packed(LENGTHS, 16)], num_batches=39)


class Trainer(PlanMixin, transformers.Trainer):
    pass


class OwnLoss(Trainer):
    def compute_loss(self, model, inputs, **_):
        return model(**inputs)


class Regression(torch.nn.Linear):
    def forward(self, x):
        return (super().forward(x) - 1).square().mean()


def settings(out, **options):
    plain = {"use_cpu": True, "report_to": "none", "optim": "sgd", "learning_rate": 0.05, "max_grad_norm": 0}
    return transformers.TrainingArguments(out, lr_scheduler_type="constant", **plain, **options)


def weights(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def main(out, accumulation):
    def options(name):
        return settings(str(out / name), gradient_accumulation_steps=accumulation, num_train_epochs=2, save_steps=7)

    found = {}
    for name, resume in [("tokens", None), ("resumed", str(out / "tokens/checkpoint-7"))]:
        trainer = Trainer(tiny_model(), options(name), PackedCollator(PACKED), SAMPLES, plan=PACKED)
        trainer.train(resume_from_checkpoint=resume)
        found[name] = weights(trainer.model)
    torch.manual_seed(0)
    data = [{"x": row} for row in torch.randn(22, 3)]
    trainer = OwnLoss(Regression(3, 1), options("mean"), train_dataset=data, plan=xs.Shuffled(data, 2))
    trainer.train()
    if trainer.is_world_process_zero():
        torch.save({**found, "mean": weights(trainer.model)}, out / "weights.pt")


if __name__ == "__main__":
    side = Torch()
    main(Path(sys.argv[1]), int(sys.argv[2]))
    if torch.distributed.is_initialized():
        side.end()
