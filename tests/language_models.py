"""Tiny random language models of real families, and samples for them."""

import torch
import transformers

SAMPLES = [{"input_ids": [1 + (5 * n + k * k) % 60 for k in range(2 + n * n % 13)]} for n in range(60)]
for sample in SAMPLES[::3]:
    sample["labels"] = [-100] * (len(sample["input_ids"]) // 2) + sample["input_ids"][len(sample["input_ids"]) // 2 :]
LENGTHS = [len(sample["input_ids"]) for sample in SAMPLES]
_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 64}
_WINDOW = {"intermediate_size": 32, "num_key_value_heads": 2, "sliding_window": 12}
FAMILIES = {
    "gpt2": {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
    "llama": {"intermediate_size": 32},
    "bloom": {},
    "mamba": {},
    "mistral": _WINDOW,
    "gemma2": {**_WINDOW, "head_dim": 8},
    "mixtral": {"intermediate_size": 32, "num_key_value_heads": 2},
    "bart": {"decoder_layers": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 32},
    "roberta": {"intermediate_size": 32, "is_decoder": True},
    "lfm2": {"intermediate_size": 32, "num_key_value_heads": 2, "layer_types": ["conv", "full_attention"]},
}


def tiny_model(family="llama", attention="eager", **options):
    torch.manual_seed(0)
    tokens = {"bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.3}
    config = transformers.AutoConfig.for_model(family, **{**_SIZES, **tokens, **FAMILIES[family], **options})
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


IMAGE = [63] * 4  # the tokens that stand for one image


def tiny_llava(family="llava", **options):
    torch.manual_seed(0)
    sizes = {**_SIZES, "intermediate_size": 32, "initializer_range": 0.3}
    vision = transformers.CLIPVisionConfig(**sizes, image_size=8, patch_size=4)
    config = transformers.AutoConfig.for_model(
        family,
        vision_config=vision,
        text_config=transformers.LlamaConfig(**sizes),
        image_token_index=IMAGE[0],
        image_seq_length=len(IMAGE),
        vision_feature_layer=-1,
        **options,
    )
    return transformers.AutoModelForImageTextToText.from_config(config)


def with_images(sample, count, seed):
    pixels = torch.randn(count, 3, 8, 8, generator=torch.Generator().manual_seed(seed))
    labels = [-100] * len(IMAGE) * count + sample.get("labels", sample["input_ids"])
    images = {"pixel_values": pixels} if count else {}
    return {"input_ids": IMAGE * count + sample["input_ids"], "labels": labels, **images}


def loss_one_by_one(model, samples):
    total = count = 0
    for sample in samples:
        targets = torch.tensor(sample.get("labels", sample["input_ids"])[1:], dtype=torch.int64)
        images = {name: sample[name] for name in sample.keys() & {"pixel_values", "image_sizes"}}
        logits = model(torch.tensor([sample["input_ids"]]), **images).logits[0, :-1]
        total += torch.nn.functional.cross_entropy(logits, targets, reduction="sum").item()
        count += int((targets != -100).sum())
    return total / count
