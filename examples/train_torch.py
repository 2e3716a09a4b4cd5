"""Balanced training with PyTorch DDP, checkpoints, resume and exact evaluation. Start it with torchrun."""

import os

import digits
import job
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_torch as xt


def train(model, sampler, dataset, device, args):
    optimiser = torch.optim.SGD(model.parameters(), job.LEARNING_RATE, job.MOMENTUM)
    path, trace = args.out / "last.pt", xs.Trace(args.out / "trace")
    if path.exists():
        saved = torch.load(path, map_location="cpu")
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
        sampler.restore(saved["sampler"])
    sampler.check_ranks()

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    loader = DataLoader(dataset, batch_sampler=sampler, num_workers=1, pin_memory=device.type == "cuda")
    for _ in sampler.epochs(args.epochs):
        for step, (images, labels) in sampler.steps(loader):
            trace.record(step, labels)
            loss = torch.nn.functional.cross_entropy(parallel(images.to(device)), labels.to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if step.rank == 0:
                job.log_loss(args.out, step, loss.item())
            if step.rank == 0 and ((step.index + 1) % args.save_every == 0 or step.index + 1 == len(sampler)):
                state = {"model": model.state_dict(), "optimiser": optimiser.state_dict(), "sampler": step.checkpoint()}
                torch.save(state, path.with_suffix(".tmp"))
                path.with_suffix(".tmp").replace(path)


@torch.no_grad()
def predict(model, sampler, dataset, device):
    """Every rank's predictions. With tail="pad_full" they have one shape, as `all_gather` needs."""
    model.eval()
    own = torch.cat([model(images.to(device)).argmax(1) for images, _ in DataLoader(dataset, batch_sampler=sampler)])
    by_rank = [torch.empty_like(own) for _ in range(sampler.world_size)]
    dist.all_gather(by_rank, own)
    return by_rank


if __name__ == "__main__":
    args = job.options(__doc__, devices=["cpu", "cuda"])
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if args.device == "cuda" else torch.device("cpu")
    if args.device == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if args.device == "cuda" else "gloo")

    model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.Tanh(), torch.nn.Linear(32, 10))
    model.load_state_dict(dict(zip(model.state_dict(), map(torch.from_numpy, digits.initial_weights()))))
    model.to(device)
    train_set, test_set = digits.splits()
    train_plan, test_plan = job.plans(train_set[1], test_set[1], args.seed)

    train(model, xt.BatchSampler(train_plan, merge=args.merge), digits.samples(*train_set), device, args)
    predictions = predict(model, xt.BatchSampler(test_plan, tail="pad_full"), digits.samples(*test_set), device)
    if dist.get_rank() == 0:
        job.report(test_plan, predictions, test_set[1])
    dist.destroy_process_group()
