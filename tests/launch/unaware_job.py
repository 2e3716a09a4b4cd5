"""PyTorch jobs that know nothing of the program that records them. Each writes down what it trained on."""

import json
import os
import random
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn  # It comes before the process group, or it would keep that alive.
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return {"x": torch.full((4,), index / 30) + torch.randn(4) * random.random(), "index": index}


class Model(torch.nn.Linear):
    def __init__(self):
        super().__init__(4, 1)
        self.seen = []

    def forward(self, x, index):
        loss = (super().forward(torch.nn.functional.dropout(x)) - index[:, None] / 30).square().mean()
        if self.training:
            self.seen.append({"indices": index.tolist(), "x": x.tolist(), "loss": loss.item().hex()})
        return {"loss": loss}


def plain(model):
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    loader = DataLoader(Photos(30), 4, shuffle=True, num_workers=2)
    next(iter(loader))
    for _ in range(2):
        for batch in loader:
            optimiser.zero_grad()
            parallel(**batch)["loss"].backward()
            optimiser.step()


def trainer(model):
    from transformers import Trainer, TrainingArguments

    options = {"per_device_train_batch_size": 4, "num_train_epochs": 2, "eval_strategy": "epoch", "save_strategy": "no"}
    arguments = TrainingArguments("out", use_cpu=True, report_to=[], **options)
    Trainer(model, arguments, train_dataset=Photos(30), eval_dataset=Photos(20)).train()


def lightning(model):
    import lightning

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return self.model(**batch)

        validation_step = training_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    module = Module()
    module.model = model
    loaders = DataLoader(Photos(30), 4, shuffle=True), DataLoader(Photos(20), 8)
    lightning.Trainer(max_epochs=2, accelerator="cpu", logger=False, enable_checkpointing=False).fit(module, *loaders)


if __name__ == "__main__":
    for job in [globals()[name] for name in sys.argv[1:] or ["plain"]]:
        torch.manual_seed(0)
        model = Model()
        job(model)
        Path(f"{job.__name__}-{os.environ.get('RANK', 0)}.json").write_text(json.dumps(model.seen))
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()
