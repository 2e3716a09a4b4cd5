"""Real tokens a second under torchrun, with and without `Aligned`, in a model whose attention skips other documents."""

import time

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.nn  # Before the process group is made, so that the job can end cleanly.
from timing import header, row
from torch.nn import functional
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_torch as xt

MAX_TOKENS, WIDTH, HEADS, ROUNDS = 4096, 64, 4, 3


class Model(torch.nn.Module):
    """One layer. Each piece of a row attends only to itself, as in a kernel for sequences of varying length."""

    def __init__(self):
        super().__init__()
        self.bytes, self.out = torch.nn.Embedding(256, WIDTH), torch.nn.Linear(WIDTH, 256)
        self.qkv = torch.nn.Sequential(torch.nn.LayerNorm(WIDTH), torch.nn.Linear(WIDTH, 3 * WIDTH))
        layers = torch.nn.Linear(WIDTH, 4 * WIDTH), torch.nn.GELU(), torch.nn.Linear(4 * WIDTH, WIDTH)
        self.mlp = torch.nn.Sequential(torch.nn.LayerNorm(WIDTH), *layers)

    def forward(self, tokens, segments, labels):
        x = self.bytes(tokens)
        qkv = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        pieces = qkv.split(segments[0].bincount()[1:].tolist(), dim=3)
        attended = [functional.scaled_dot_product_attention(*piece, is_causal=True) for piece in pieces]
        x = x + torch.cat(attended, dim=2).transpose(1, 2).flatten(2)
        return functional.cross_entropy(self.out(x + self.mlp(x))[0, :-1], labels[0, 1:])


def collated(texts):
    packed = xs.pack(texts, MAX_TOKENS, labels=True)
    return [torch.from_numpy(packed[name]) for name in ("tokens", "segments", "labels")]


def seconds_an_epoch(plan, texts, model):
    optimiser = torch.optim.Adam(model.parameters())
    dist.barrier()
    start = time.perf_counter()
    for batch in DataLoader(texts, batch_sampler=xt.BatchSampler(plan), collate_fn=collated):
        optimiser.zero_grad()
        model(*batch).backward()
        optimiser.step()
    return time.perf_counter() - start


def main():
    lengths = np.ceil(np.random.RandomState(0).lognormal(np.log(400), 1.4, 160)).astype(np.int64)
    texts = xs.Sliced([np.arange(length) % 256 for length in lengths])
    plain = xs.Chunked(lengths, MAX_TOKENS)
    plans = {"`Chunked`": plain, "`Aligned(Chunked)`": xs.Aligned(plain, 2)}
    model = torch.nn.parallel.DistributedDataParallel(Model())
    times = np.median([[seconds_an_epoch(plan, texts, model) for plan in plans.values()] for _ in range(ROUNDS)], 0)
    if dist.get_rank() == 0:
        header("Plan", "Real tokens a second")
        for name, duration in zip(plans, times):
            row(name, f"{len(plain) * MAX_TOKENS / duration:,.0f}")


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main()
    dist.barrier()
    dist.destroy_process_group()
