"""The Hugging Face Trainer. Start it with torchrun or `accelerate launch`."""

import toy
import transformers
from transformers.trainer_utils import get_last_checkpoint

import xsampler_torch as xt


class Trainer(transformers.Trainer):
    def get_train_dataloader(self):
        sampler = xt.BatchSampler(toy.PLAN)
        return xt.DataLoader(self.train_dataset, batch_sampler=sampler, collate_fn=self.data_collator, num_workers=1)

    def get_resumed_dataloader(self, dataloader, num_batches):
        """The Trainer's own way of skipping batches would lose the epoch."""
        sampler = dataloader.batch_sampler
        sampler.set_epoch(int(self.state.epoch))
        sampler.restore(sampler.step(num_batches - 1).checkpoint())
        return dataloader


class Interruption(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, **_):
        control.should_training_stop |= state.global_step == self.step


if __name__ == "__main__":
    args = toy.options(__doc__)
    settings = transformers.TrainingArguments(
        str(args.out), num_train_epochs=toy.EPOCHS, save_steps=1, save_total_limit=1, use_cpu=True, report_to="none"
    )
    trainer = Trainer(toy.Model(args.out), settings, train_dataset=toy.DATASET, callbacks=[Interruption(args.stop)])
    trainer.train(resume_from_checkpoint=get_last_checkpoint(args.out))
