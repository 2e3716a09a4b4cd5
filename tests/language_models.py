"""Tiny random language models of real families, and samples for them."""

import torch
import transformers

SAMPLES = [{"input_ids": [1 + (5 * n + k * k) % 60 for k in range(2 + n * n % 13)]} for n in range(60)]
for sample in SAMPLES[::3]:
    sample["labels"] = [-100] * (len(sample["input_ids"]) // 2) + sample["input_ids"][len(sample["input_ids"]) // 2 :]
LENGTHS = [len(sample["input_ids"]) for sample in SAMPLES]
_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 64}
FAMILIES = {
    "gpt2": {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
    "llama": {"intermediate_size": 32},
    "bloom": {},
}


def tiny_model(family="llama", attention="eager"):
    torch.manual_seed(0)
    tokens = {"bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.3}
    config = transformers.AutoConfig.for_model(family, **_SIZES, **tokens, **FAMILIES[family])
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


def loss_one_by_one(model, samples):
    total = count = 0
    for sample in samples:
        targets = torch.tensor(sample.get("labels", sample["input_ids"])[1:], dtype=torch.int64)
        logits = model(torch.tensor([sample["input_ids"]])).logits[0, :-1]
        total += torch.nn.functional.cross_entropy(logits, targets, reduction="sum").item()
        count += int((targets != -100).sum())
    return total / count
