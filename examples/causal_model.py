"""A small causal transformer over bytes. A mask from `segments` keeps the samples of a packed row apart."""

import torch
from torch.nn import functional

WIDTH, HEADS = 64, 4


class CausalModel(torch.nn.Module):
    def __init__(self, max_tokens):
        super().__init__()
        self.bytes, self.positions = torch.nn.Embedding(256, WIDTH), torch.nn.Embedding(max_tokens, WIDTH)
        self.norm, self.qkv = torch.nn.LayerNorm(WIDTH), torch.nn.Linear(WIDTH, 3 * WIDTH)
        layers = torch.nn.Linear(WIDTH, 4 * WIDTH), torch.nn.GELU(), torch.nn.Linear(4 * WIDTH, WIDTH)
        self.mlp, self.out = torch.nn.Sequential(torch.nn.LayerNorm(WIDTH), *layers), torch.nn.Linear(WIDTH, 256)

    def forward(self, tokens, positions, segments):
        """The sum of the losses, and how many tokens were predicted."""
        x = self.bytes(tokens) + self.positions(positions)
        mask = (segments[:, :, None] == segments[:, None, :]).tril()
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + functional.scaled_dot_product_attention(q, k, v, mask[:, None]).transpose(1, 2).flatten(2)
        logits = self.out(x + self.mlp(x))
        # A sample's last token must not predict the next sample's first.
        predicted = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] > 0)
        targets = tokens[:, 1:].masked_fill(~predicted, -100)
        return functional.cross_entropy(
            logits[:, :-1].flatten(0, 1), targets.flatten(), reduction="sum"
        ), predicted.sum()
