"""Pack the paragraphs of Python's built-in reference manual, and train a causal language model on them."""

from pydoc_data.topics import topics

import numpy as np
import torch
from causal_model import CausalModel
from torch.utils.data import DataLoader

import xsampler as xs
import xsampler_torch as xt

MAX_TOKENS, ROWS = 256, 4
PARAGRAPHS = sorted(
    {" ".join(paragraph.split()) for text in topics.values() for paragraph in text.split("\n\n")} - {""}
)
TEXTS = [np.frombuffer(paragraph.encode()[:MAX_TOKENS], dtype=np.uint8) for paragraph in PARAGRAPHS]
PLAN = xs.Packed([len(text) for text in TEXTS], MAX_TOKENS, rows=ROWS)


def collate(texts):
    return xs.pack(texts, MAX_TOKENS, rows=ROWS)


def loss_of(model, batch):
    return model(**{name: torch.from_numpy(array) for name, array in batch.items()})


if __name__ == "__main__":
    print(f"{len(TEXTS)} paragraphs fill {sum(map(len, TEXTS)) / (len(PLAN) * ROWS * MAX_TOKENS):.1%} of the rows")
    torch.manual_seed(0)
    model, sampler = CausalModel(MAX_TOKENS), xt.BatchSampler(PLAN)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for step, batch in sampler.run(DataLoader(TEXTS, batch_sampler=sampler, collate_fn=collate), steps=41):
        total, count = loss_of(model, batch)
        optimiser.zero_grad()
        (total / count).backward()
        optimiser.step()
        if step.global_index % 20 == 0:
            print(f"loss: {(total / count).item():.3f}")
