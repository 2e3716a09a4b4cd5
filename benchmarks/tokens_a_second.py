"""Real tokens a second of a small transformer under torchrun, with each way of batching."""

import sys
import time
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.nn  # Before the process group is made, so that the job can end cleanly.
from lengths import log_normal
from timing import header, row
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_torch as xt

sys.path.append(str(Path(__file__).parent.parent / "examples"))
from causal_model import CausalModel

MAX_TOKENS, ROWS = 256, 4


def padded(texts):
    rows = [xs.pack([text], max(map(len, texts))) for text in texts]
    return {name: np.concatenate([one[name] for one in rows]) for name in rows[0]}


def packed(texts):
    return xs.pack(texts, MAX_TOKENS, rows=ROWS)


def seconds_an_epoch(plan, texts, model):
    optimiser, collate = torch.optim.Adam(model.parameters()), packed if isinstance(plan, xs.Packed) else padded
    dist.barrier()
    start = time.perf_counter()
    for batch in DataLoader(texts, batch_sampler=xt.BatchSampler(plan), collate_fn=collate):
        total, count = model(**{name: torch.from_numpy(array) for name, array in batch.items()})
        optimiser.zero_grad()
        (total / count.clamp(min=1)).backward()
        optimiser.step()
    return time.perf_counter() - start


def main():
    lengths = log_normal(3200, 45, MAX_TOKENS)
    texts = [np.arange(length) % 256 for length in lengths]
    plans = {
        "`Shuffled`": xs.Shuffled(lengths, 16),
        "`Bucketed`": xs.Bucketed(lengths, batch_size=16),
        "`Bucketed`, aligned": xs.Bucketed(lengths, batch_size=16, align=2),
        "`Packed`, aligned": xs.Packed(lengths, MAX_TOKENS, rows=ROWS, align=2),
    }
    model = torch.nn.parallel.DistributedDataParallel(CausalModel(MAX_TOKENS))
    times = np.median([[seconds_an_epoch(plan, texts, model) for plan in plans.values()] for _ in range(3)], axis=0)
    if dist.get_rank() == 0:
        header("Plan", "Real tokens a second")
        for name, duration in zip(plans, times):
            row(name, f"{lengths.sum() / duration:,.0f}")


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main()
    dist.barrier()
    dist.destroy_process_group()
