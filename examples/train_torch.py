"""Augmented training with PyTorch DDP, checkpoints, resume and exact evaluation. Start it with torchrun."""

import os

import digits
import job
import torch
import torch.distributed as dist
import torch.distributed.nn  # Before the process group is made, so that the job can end cleanly.
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_torch as xt


def train(model, sampler, dataset, device, args):
    optimiser = torch.optim.SGD(model.parameters(), job.LEARNING_RATE, job.MOMENTUM)
    weights, trace = list(model.parameters()), xs.Trace(args.out / "trace")
    saved = job.load(args.out)
    if saved:
        for parameter, values, momentum in zip(weights, *saved[:2]):
            parameter.data.copy_(torch.from_numpy(values))
            optimiser.state[parameter]["momentum_buffer"] = torch.from_numpy(momentum).to(device)
        sampler.restore(saved[2])

    def arrays():
        momenta = [optimiser.state[parameter]["momentum_buffer"] for parameter in weights]
        return [tensor.detach().cpu().numpy() for tensor in weights + momenta]

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    loader = DataLoader(dataset, batch_sampler=sampler, num_workers=args.workers)
    for step, (images, labels) in sampler.run(loader, epochs=args.epochs):
        trace.record(step, images)
        images, targets = (torch.from_numpy(a).to(device) for a in job.mixup(step, images.numpy(), labels.numpy()))
        loss = torch.nn.functional.cross_entropy(parallel(images), targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        total = loss.detach()
        dist.all_reduce(total)
        job.after_step(args, sampler, step, total.item() / step.world_size, arrays)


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

    dataset = xs.Augmented(digits.samples(*train_set), job.crop_and_flip)
    train(model, xt.BatchSampler(train_plan, merge=args.merge), dataset, device, args)
    predictions = predict(model, xt.BatchSampler(test_plan, tail="pad_full"), digits.samples(*test_set), device)
    if dist.get_rank() == 0:
        job.report(test_plan, predictions, test_set[1])
    dist.barrier()
    dist.destroy_process_group()
