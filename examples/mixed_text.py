"""Train on three packed text sources in set ratios of tokens, and change the ratios part-way."""

import argparse
import inspect
from collections import Counter

import numpy as np
import torch
from causal_model import CausalModel
from packed_text import MAX_TOKENS, PARAGRAPHS, ROWS, collate, loss_of
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_torch as xt

SOURCES = {
    "manual": PARAGRAPHS,
    "code": sorted({line.strip() for line in inspect.getsource(argparse).splitlines()} - {""}),
    "help": sorted({inspect.getdoc(value) or "-" for value in vars(np.linalg).values() if callable(value)}),
}
TEXTS = [[np.frombuffer(text.encode()[:MAX_TOKENS], np.uint8) for text in texts] for texts in SOURCES.values()]
dataset = xs.Concatenated(TEXTS)

# Packed batches all hold about the same number of tokens, so ratios of batches are ratios of tokens.
# The ratios can change only between epochs, so an epoch here is only 10 steps.
plan = xs.Interleaved(
    [xs.Packed([len(text) for text in texts], MAX_TOKENS, rows=ROWS) for texts in TEXTS],
    proportions=lambda epoch: [50, 30, 20] if epoch < 4 else [20, 30, 50],
    num_batches=10,
)

torch.manual_seed(0)
model, sampler = CausalModel(MAX_TOKENS), xt.BatchSampler(plan)
optimiser = torch.optim.Adam(model.parameters(), 0.01)
tokens, draws = np.zeros(len(TEXTS)), Counter()
for step, batch in sampler.run(DataLoader(dataset, batch_sampler=sampler, collate_fn=collate), steps=80):
    total, count = loss_of(model, batch)
    optimiser.zero_grad()
    (total / count).backward()
    optimiser.step()

    tokens[dataset.locate(step.indices[0])[0]] += np.count_nonzero(batch["segments"])
    draws.update(step.indices)
    if step.global_index % 40 == 39:
        print(f"loss: {(total / count).item():.3f}\nshares of the tokens: {(tokens / tokens.sum()).round(2).tolist()}")
        tokens[:] = 0

for name, texts, end in zip(SOURCES, TEXTS, dataset.cumulative_sizes):
    counts = [draws[index] for index in range(end - len(texts), end)]
    print(f"{name}: each of {len(texts)} documents came {min(counts)} to {max(counts)} times")
