"""Lightning on two processes, which it starts itself."""

import lightning
import torch
import toy
from lightning.pytorch.callbacks import ModelCheckpoint

import xsampler as xs
import xsampler_torch as xt
from xsampler_torch.lightning import SamplerCallback


class Module(lightning.LightningModule):
    def __init__(self, out):
        super().__init__()
        self.model = toy.Model(out)

    def training_step(self, batch):
        return self.model(**batch)["loss"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def train(args):
    lightning.seed_everything(args.seed)
    plan = xs.Shuffled(toy.DATASET, batch_size=4, seed=args.seed)  # A plan does not read the global seed.
    loader = xt.DataLoader(toy.DATASET, batch_sampler=xt.BatchSampler(plan), num_workers=1)
    trainer = lightning.Trainer(
        use_distributed_sampler=False,  # The sampler shards itself.
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=toy.EPOCHS,
        max_steps=args.stop or -1,
        callbacks=[
            SamplerCallback(),
            ModelCheckpoint(args.out, "last", every_n_train_steps=1, enable_version_counter=False),
        ],
        logger=False,
    )
    path = args.out / "last.ckpt"
    trainer.fit(Module(args.out), loader, ckpt_path=path if path.exists() else None)


if __name__ == "__main__":
    train(toy.options(__doc__))
    toy.end()
