"""The Hugging Face Trainer. Start it with torchrun or `accelerate launch`."""

import toy
import transformers
from transformers.trainer_utils import get_last_checkpoint

from xsampler_torch.huggingface import PlanMixin


class Trainer(PlanMixin, transformers.Trainer):
    pass


class Interruption(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, **_):
        control.should_training_stop |= state.global_step == self.step


def train(args):
    settings = transformers.TrainingArguments(
        str(args.out),
        num_train_epochs=toy.EPOCHS,
        gradient_accumulation_steps=args.accumulate,
        seed=args.seed,
        save_steps=1,
        save_total_limit=1,
        use_cpu=True,
        report_to="none",
    )
    model, callbacks = toy.Model(args.out), [Interruption(args.stop)]
    trainer = Trainer(model, settings, train_dataset=toy.DATASET, plan=toy.plan(settings.seed), callbacks=callbacks)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(args.out))


if __name__ == "__main__":
    train(toy.options(__doc__, accumulates=True))
    toy.end()
