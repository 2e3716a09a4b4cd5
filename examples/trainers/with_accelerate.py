"""Accelerate. Start it with torchrun or `accelerate launch`."""

import json

import torch
import toy
from accelerate import Accelerator
from accelerate.data_loader import prepare_data_loader
from accelerate.utils import set_seed
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_torch as xt


def train(args):
    accelerator = Accelerator(cpu=True)
    set_seed(args.seed)
    model = toy.Model(args.out)
    model, optimiser = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1))

    # Not accelerator.prepare(loader), which would shard the batches a second time.
    sampler = xt.BatchSampler(toy.plan(args.seed))
    loader = DataLoader(toy.DATASET, batch_sampler=sampler, num_workers=1)
    loader = prepare_data_loader(loader, accelerator.device, num_processes=1, process_index=0, put_on_device=True)

    path = args.out / "sampler.json"
    if path.exists():
        accelerator.load_state(args.out / "state")
        sampler.restore(json.loads(path.read_text()))
    for step, batch in sampler.run(loader, epochs=toy.EPOCHS):
        optimiser.zero_grad()
        accelerator.backward(model(**batch)["loss"])
        optimiser.step()
        accelerator.save_state(args.out / "state")
        if accelerator.is_main_process:
            path.write_text(json.dumps(step.checkpoint()))
        if step.global_index + 1 == args.stop:
            return
    evaluate(accelerator, args.out)


def evaluate(accelerator, out):
    """One result for each of 14 samples, on any number of processes."""
    dataset = toy.DATASET[:14]
    sampler, results = xt.BatchSampler(xs.Sequential(dataset, batch_size=4)), []
    for step, batch in sampler.steps(DataLoader(dataset, batch_sampler=sampler)):
        predictions = batch["x"].to(accelerator.device)[:, 0]  # Your model goes here.
        results += accelerator.gather_for_metrics(predictions[: step.num_real].tolist(), use_gather_object=True)
    if accelerator.is_main_process:
        (out / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    train(toy.options(__doc__))
    toy.end()
