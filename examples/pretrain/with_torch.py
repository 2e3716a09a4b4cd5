"""Pretrain a tiny language model on a blend of token files, with a ramp. Start it with torchrun."""

import pretraining as job
import torch
import torch.distributed as dist
import torch.distributed.nn  # Before the process group is made, so that the job can end cleanly.
from torch.utils.data import DataLoader

import xsampler_torch as xt

if __name__ == "__main__":
    args = job.options(__doc__)
    dist.init_process_group("gloo")
    plan, dataset = job.blend(args.files)
    sampler = xt.BatchSampler(plan, batches_per_update=job.RAMP)
    words, places, head = weights = [torch.tensor(array, requires_grad=True) for array in job.start(args.out, sampler)]

    optimiser, total = torch.optim.SGD(weights, job.LEARNING_RATE), torch.zeros(())
    loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=job.collate, num_workers=1)
    for step, batch in sampler.run(loader, updates=args.updates):
        job.before_step(args, step)
        tokens, positions, targets = map(torch.from_numpy, batch)
        logits = (words[tokens] + places[positions]).tanh() @ head
        loss = torch.nn.functional.cross_entropy(logits.transpose(1, 2), targets, reduction="sum") * job.weight_of(step)
        loss.backward()
        total += loss.detach()
        if step.ends_update:
            for tensor in (total, *(weight.grad for weight in weights)):
                dist.all_reduce(tensor)
            optimiser.step()
            optimiser.zero_grad()
            job.after_update(args, step, total.item(), [weight.detach().numpy() for weight in weights])
            total.zero_()
    dist.barrier()
    dist.destroy_process_group()
