"""PackedCollator in real models. nox runs this on older releases too."""

import warnings

import pytest
import torch
import transformers

import xsampler as xs
from tests.language_models import LENGTHS, SAMPLES, loss_one_by_one, tiny_model
from xsampler_torch.huggingface import PackedCollator, PlanMixin

OLD = transformers.__version__.startswith("4.")
MASK = torch.float32 if OLD else None
PLAN = xs.Packed(LENGTHS, 24, rows=3)
PLANS = {"packed": PLAN, "split": xs.Packed(LENGTHS, 9, rows=4, too_long="split"), "chunked": xs.Chunked(LENGTHS, 40)}
needs_5 = pytest.mark.skipif(OLD, reason="older models do not find the edges themselves")


class Trainer(PlanMixin, transformers.Trainer):
    pass


def trainer(out, model, plan=PLAN, **options):
    settings = transformers.TrainingArguments(str(out), max_steps=2, use_cpu=True, report_to="none", save_strategy="no")
    return Trainer(model, settings, train_dataset=SAMPLES, plan=plan, **options)


@pytest.mark.parametrize("mask_dtype", [pytest.param(None, marks=needs_5), torch.float32])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("family", ["llama", pytest.param("gpt2", marks=needs_5)])
def test_a_batch_has_the_loss_of_its_samples_one_by_one(family, attention, mask_dtype):
    model = tiny_model(family, attention)
    for plan in PLANS.values():
        collator = PackedCollator(plan, pad_token_id=7, mask_dtype=mask_dtype)
        collator.check(model)
        for number in (0, len(plan) - 1):
            samples = xs.Sliced(SAMPLES).__getitems__(plan.batch(0, number))
            assert model(**collator(samples)).loss.item() == pytest.approx(loss_one_by_one(model, samples), abs=1e-4)
    assert model.training


@pytest.mark.skipif(OLD or transformers.__version__.startswith("5.0."), reason="it loads its kernels in another way")
def test_flash_attention_gets_the_edges_of_every_row(monkeypatch):
    """We have no card for the kernel, so a slow one stands in. The model's route to it is the real one."""
    from transformers import modeling_flash_attention_utils as route

    def causal(q, k, v, **_):
        heads_first = (one.transpose(-3, -2) for one in (q, k, v))
        return torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(-3, -2)

    def by_sequence(q, k, v, cu_seqlens_q, **_):
        return torch.cat([causal(*three) for three in zip(*(x.split(cu_seqlens_q.diff().tolist()) for x in (q, k, v)))])

    model, samples = tiny_model(), [SAMPLES[index] for index in PLAN.batch(0, 0)]
    wanted, batch = loss_one_by_one(model, samples), PackedCollator(PLAN)(samples)
    for name in ("_loaded_implementation", "_flash_fn", "_flash_varlen_fn", "_process_flash_kwargs_fn"):
        monkeypatch.setattr(route, name, None)
    monkeypatch.setattr(route, "_lazy_imports", lambda *_, **__: (causal, by_sequence, None, None, None))
    model.config._attn_implementation_internal = "flash_attention_2"
    assert model(**batch).loss.item() == pytest.approx(wanted, abs=1e-4)
    without = {name: value for name, value in batch.items() if not name.startswith(("cu_", "max_"))}
    assert abs(model(**without).loss.item() - wanted) > 1e-3


@needs_5
def test_a_rows_padding_is_one_sequence():
    batch = PackedCollator(xs.Packed([2, 1], 5, rows=2))([[7, 8], [9]])
    assert batch["position_ids"].tolist() == [[0, 1, 0, 0, 1], [0, 1, 2, 3, 4]]
    assert batch["cu_seq_lens_q"].tolist() == [0, 2, 3, 5, 10] and batch["max_length_q"] == 5


@needs_5
def test_a_model_that_lets_samples_meet_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"attend to each other.*mask_dtype"):
        trainer(tmp_path, tiny_model("bloom"), data_collator=PackedCollator(PLAN)).train()


@pytest.mark.skipif(not OLD, reason="newer models find the edges themselves")
def test_an_old_release_must_check_the_model_first():
    class OneTokenAtATime(torch.nn.Embedding):
        def forward(self, input_ids, **_):
            return {"logits": super().forward(input_ids)}

    class AllTokensSoFar(torch.nn.Embedding):
        def forward(self, input_ids, **_):
            return {"logits": super().forward(input_ids).cumsum(1)}

    collator = PackedCollator(PLAN)
    with pytest.raises(ValueError, match=r"collator\.check\(model\).*mask_dtype"):
        collator([[1, 2]])
    with pytest.raises(ValueError, match="attend to each other"):
        collator.check(AllTokensSoFar(8, 8))
    collator.check(OneTokenAtATime(8, 8))
    assert collator([[1, 2]])["input_ids"].shape == (3, 24)


def test_a_prompt_mask_is_never_ignored():
    with pytest.raises(ValueError, match="completion_mask, but only labels"):
        PackedCollator(PLAN, mask_dtype=MASK)([{"input_ids": [1, 2], "completion_mask": [0, 1]}])


def test_only_a_collator_that_pads_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"default_data_collator.*PackedCollator"):
        trainer(tmp_path, tiny_model(), xs.Interleaved([PLAN])).get_train_dataloader()
    with warnings.catch_warnings():
        warnings.simplefilter("error", xs.SamplerWarning)
        trainer(tmp_path, tiny_model(), data_collator=PackedCollator(PLAN, mask_dtype=MASK)).train()
