"""PackedCollator in real models. nox runs this on older releases too."""

import contextlib
import pickle
import warnings

import pytest
import torch
import transformers

import xsampler as xs
from tests.language_models import IMAGE, LENGTHS, SAMPLES, loss_one_by_one, tiny_llava, tiny_model, with_images
from tests.processes import torchrun
from xsampler_torch import BatchSampler
from xsampler_torch.huggingface import PackedCollator, PlanMixin

OLD = transformers.__version__.startswith("4.")
OLDEST = transformers.__version__.startswith("4.46.")
MASK = torch.float32 if OLD else None
PLAN = xs.Packed(LENGTHS, 24, rows=3)
PLANS = {"packed": PLAN, "split": xs.Packed(LENGTHS, 9, rows=4, too_long="split"), "chunked": xs.Chunked(LENGTHS, 40)}
PICTURED = [with_images(sample, number % 3, number) for number, sample in enumerate(SAMPLES[:12])]
PICTURED_PLAN = xs.Packed([len(sample["input_ids"]) for sample in PICTURED], 32, rows=2)
needs_5 = pytest.mark.skipif(OLD, reason="older models do not find the edges themselves")
needs_newest = pytest.mark.skipif(OLD or transformers.__version__.startswith("5.0."), reason="it loads other kernels")
needs_llava = pytest.mark.skipif(OLDEST, reason="its LLaVA fails on a text with no image")
MAMBA = pytest.param("mamba", marks=needs_newest)


class Trainer(PlanMixin, transformers.Trainer):
    pass


def trainer(out, model, plan=PLAN, samples=SAMPLES, workers=0, **options):
    quiet = {"use_cpu": True, "report_to": "none", "save_strategy": "no"}
    settings = transformers.TrainingArguments(str(out), max_steps=1, dataloader_num_workers=workers, **quiet)
    return Trainer(model, settings, train_dataset=samples, plan=plan, **options)


def assert_loss_is_right(model, collator, plan=PLAN, dataset=SAMPLES):
    for number in (0, len(plan) - 1):
        samples = xs.Sliced(dataset).__getitems__(plan.batch(0, number))
        assert model(**collator(samples)).loss.item() == pytest.approx(loss_one_by_one(model, samples), abs=1e-4)


@pytest.mark.parametrize("mask_dtype", [pytest.param(None, marks=needs_5), torch.float32])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("family", ["llama", pytest.param("gpt2", marks=needs_5)])
def test_a_batch_has_the_loss_of_its_samples_one_by_one(family, attention, mask_dtype):
    model = tiny_model(family, attention)
    for plan in PLANS.values():
        assert_loss_is_right(model, PackedCollator(plan, model=model, pad_token_id=7, mask_dtype=mask_dtype), plan)


@needs_newest
def test_flash_attention_gets_the_edges_of_every_row(monkeypatch):
    """We have no card for the kernel, so a slow one stands in. The model's route to it is the real one."""
    from transformers import modeling_flash_attention_utils as route

    def causal(q, k, v, **_):
        heads_first = (one.transpose(-3, -2) for one in (q, k, v))
        return torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(-3, -2)

    def by_sequence(q, k, v, cu_seqlens_q, **_):
        return torch.cat([causal(*three) for three in zip(*(x.split(cu_seqlens_q.diff().tolist()) for x in (q, k, v)))])

    model, samples = tiny_model(), [SAMPLES[index] for index in PLAN.batch(0, 0)]
    wanted, batch = loss_one_by_one(model, samples), PackedCollator(PLAN, model=model)(samples)
    for name in ("_loaded_implementation", "_flash_fn", "_flash_varlen_fn", "_process_flash_kwargs_fn"):
        monkeypatch.setattr(route, name, None)
    monkeypatch.setattr(route, "_lazy_imports", lambda *_, **__: (causal, by_sequence, None, None, None))
    model.config._attn_implementation_internal = "flash_attention_2"
    assert model(**batch).loss.item() == pytest.approx(wanted, abs=1e-4)
    without = {name: value for name, value in batch.items() if not name.startswith(("cu_", "max_"))}
    assert abs(model(**without).loss.item() - wanted) > 1e-3
    PackedCollator(PLAN, model=model)


@needs_5
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_a_routers_loss_counts_no_padding(attention):
    model = tiny_model("mixtral", attention, output_router_logits=True, router_aux_loss_coef=1.0)
    collator = PackedCollator(PLAN, model=model)
    for samples in (SAMPLES[:2], SAMPLES[:7]):
        wanted = model(**collator.one_in_each_row(samples)).loss.item()
        assert model(**collator(samples)).loss.item() == pytest.approx(wanted, abs=1e-4)
    assert PackedCollator(PLAN, model=tiny_model("mixtral"))(SAMPLES[:2])["input_ids"].shape == (3, 24)


@needs_5
def test_a_rows_padding_is_one_sequence():
    batch = PackedCollator(xs.Packed([2, 1], 5, rows=2), model=tiny_model())([[7, 8], [9]])
    assert batch["position_ids"].tolist() == [[0, 1, 0, 0, 1], [0, 1, 2, 3, 4]]
    assert batch["cu_seq_lens_q"].tolist() == [0, 2, 3, 5, 10] and batch["max_length_q"] == 5
    assert batch["seq_idx"].tolist() == [[0, 0, 1, 2, 2], [0] * 5] and batch["seq_idx"].dtype == torch.int32


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("spread", [0.02, 0.3])
@pytest.mark.parametrize("family", ["bloom", MAMBA, "bart", "roberta"])
def test_a_model_that_leaks_or_has_its_own_positions_is_refused(family, spread, dtype):
    model = tiny_model(family, initializer_range=spread).to(dtype)
    with pytest.raises(
        ValueError, match="mask_dtype" if OLD else r"attend to each other, or get other pos.*mask_dtype"
    ):
        PackedCollator(PLAN, model=model)
    with pytest.raises(ValueError, match="Bucketed"):
        PackedCollator(PLAN, model=model, mask_dtype=dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", ["mistral", "gemma2"])
def test_a_mask_that_would_replace_a_sliding_window_is_refused(family, dtype):
    model = tiny_model(family).to(dtype)
    if family == "gemma2" and OLDEST:  # It adds its window to our mask.
        PackedCollator(PLAN, model=model, mask_dtype=dtype)
        return
    with pytest.raises(ValueError, match=r"24 tokens.*sliding window.*without mask_dtype"):
        PackedCollator(PLAN, model=model, mask_dtype=dtype)


@pytest.mark.parametrize("family", ["mistral", "gemma2"])
def test_a_sliding_window_is_right_with_no_mask_or_with_rows_that_fit_in_it(family):
    model, short = tiny_model(family), xs.Packed(LENGTHS, 12, rows=3, too_long="split")
    assert_loss_is_right(model, PackedCollator(short, model=model, mask_dtype=model.dtype), short)
    if not OLD:
        assert_loss_is_right(model, PackedCollator(PLAN, model=model))


@needs_5
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize(("family", "spread"), [("llama", 0.02), ("llama", 0.3), ("gpt2", 0.3), ("mixtral", 0.02)])
def test_rounding_is_no_fault(family, spread, autocast):
    """On a card, a packed row takes another kernel than a sample alone. Here it takes eager attention, and not SDPA."""
    model = tiny_model(family, initializer_range=spread, num_hidden_layers=6)
    model.register_forward_pre_hook(
        lambda _, __, inputs: model.set_attn_implementation("eager" if "position_ids" in inputs else "sdpa"),
        with_kwargs=True,
    )
    with torch.autocast("cpu", enabled=autocast):
        PackedCollator(PLAN, model=model if autocast else model.bfloat16())


@needs_5
@pytest.mark.slow
def test_a_compiled_model_is_checked():
    model, leaking = tiny_model(), tiny_model("bloom", num_hidden_layers=1)
    PackedCollator(PLAN, model=torch.compile(model, backend=lambda *_: pytest.fail("The check compiled the model.")))
    for one in (model, leaking):
        one.compile(backend="eager")
    PackedCollator(PLAN, model=model)
    with pytest.raises(ValueError, match="wrong loss"):
        PackedCollator(PLAN, model=leaking)


@needs_5
def test_rows_may_be_longer_than_the_model_has_positions():
    model, plan = tiny_model("gpt2", "sdpa", n_positions=32), xs.Chunked(LENGTHS, 64)
    assert_loss_is_right(model, PackedCollator(plan, model=model), plan)


@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_the_check_leaves_the_model_and_the_generator_as_they_were(family):
    model = tiny_model(family, attention_dropout=0.5)
    model.lm_head.eval()
    model.register_forward_pre_hook(lambda *_: torch.rand(1).item() and None)

    def state():
        modules = [(module.training, len(module._forward_hooks)) for module in model.modules()]
        values = [(value.tolist(), value.grad) for value in (*model.parameters(), *model.buffers())]
        return modules, values, torch.get_rng_state().tolist()

    before = state()
    with pytest.raises(ValueError) if family == "bloom" else contextlib.nullcontext():
        PackedCollator(PLAN, model=model, mask_dtype=MASK)
    assert state() == before


@pytest.mark.parametrize("family", ["bloom", MAMBA])
def test_the_trainer_refuses_a_model_even_if_each_row_holds_one_sample(tmp_path, family):
    plan = xs.Packed([4] * 8, 4)
    collator = PackedCollator(plan)
    with pytest.raises(ValueError, match="Bucketed"):
        trainer(tmp_path, tiny_model(family), plan, [{"input_ids": [1, 2, 3, 4]}] * 8, data_collator=collator).train()
    with pytest.raises(ValueError, match="has not checked"):
        collator([[1, 2]])


@pytest.mark.parametrize("start", [None, "fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_a_loop_of_your_own_gets_no_batch_until_the_collator_has_met_the_model(start):
    model, collator = tiny_model(), PackedCollator(PLAN, mask_dtype=MASK)
    workers = {"num_workers": 1, "multiprocessing_context": start} if start else {}
    loader = torch.utils.data.DataLoader(SAMPLES, batch_sampler=[PLAN.batch(0, 0)], collate_fn=collator, **workers)
    with pytest.raises(ValueError, match=r"model=model.*collator\.check\(model\)"):
        list(loader)
    collator.check(model)
    wanted = loss_one_by_one(model, [SAMPLES[index] for index in PLAN.batch(0, 0)])
    assert [model(**batch).loss.item() for batch in loader] == pytest.approx([wanted], abs=1e-4)
    assert len(pickle.dumps(PackedCollator(PLAN, model=model, mask_dtype=MASK))) < 500


@needs_5
@pytest.mark.launch
@pytest.mark.slow
def test_the_check_changes_no_update_under_ddp_or_fsdp():
    torchrun(2, "-m", "tests.launch.collator_worker")


def test_a_model_of_your_own_is_checked_too():
    class OneTokenAtATime(torch.nn.Embedding):
        def forward(self, input_ids, **_):
            return {"logits": super().forward(input_ids)}

    class AllTokensSoFar(torch.nn.Embedding):
        def forward(self, input_ids, **_):
            return {"logits": super().forward(input_ids).cumsum(1)}

    with pytest.raises(ValueError, match="attend to each other"):
        PackedCollator(PLAN, model=AllTokensSoFar(8, 8))
    assert PackedCollator(PLAN, model=OneTokenAtATime(8, 8))([[1, 2]])["input_ids"].shape == (3, 24)
    with pytest.raises(TypeError, match="model must be a torch module"):
        PackedCollator(PLAN, model="gpt2")


@needs_newest
@pytest.mark.parametrize("mask_dtype", [None, torch.float32])
def test_a_convolution_finds_the_edges_from_seq_idx(monkeypatch, mask_dtype):
    """The kernel that reads `seq_idx` needs a card, so the model's own slow one stands in, a sample at a time."""
    from transformers.models.lfm2 import modeling_lfm2

    def by_sequence(states, *arguments, seq_idx=None, activation=None, **_):
        if seq_idx is None:
            return slow(states, *arguments, activation=activation)
        rows = [row.split(numbers.bincount().tolist(), -1) for row, numbers in zip(states.split(1), seq_idx)]
        return torch.cat([torch.cat([slow(one, *arguments, activation=activation) for one in row], -1) for row in rows])

    model, slow = tiny_model("lfm2"), modeling_lfm2.causal_conv1d_fn
    with pytest.raises(ValueError, match="causal_conv1d"):
        PackedCollator(PLAN, model=model, mask_dtype=mask_dtype)
    monkeypatch.setattr(modeling_lfm2, "causal_conv1d_fn", by_sequence)
    assert_loss_is_right(model, PackedCollator(PLAN, model=model, mask_dtype=mask_dtype))


@needs_llava
@pytest.mark.parametrize("workers", [0, 1])
def test_the_trainer_trains_and_evaluates_llavas_images(tmp_path, workers):
    model, collator = tiny_llava(), PackedCollator(PICTURED_PLAN, mask_dtype=MASK)
    wanted = loss_one_by_one(model, [PICTURED[index] for index in PICTURED_PLAN.batch(0, 0)])
    patches = next(value for name, value in model.named_parameters() if "patch_embedding" in name)
    before = patches.clone()
    run = trainer(tmp_path, model, PICTURED_PLAN, PICTURED, workers, data_collator=collator)
    assert run.train().training_loss == pytest.approx(wanted, abs=1e-4)
    assert not torch.equal(patches, before)
    assert run.evaluate(PICTURED[:8])["eval_loss"] == pytest.approx(loss_one_by_one(model, PICTURED[:8]), abs=1e-4)


@needs_llava
def test_images_may_come_in_any_usual_form():
    model = tiny_llava()
    collator = PackedCollator(PICTURED_PLAN, model=model, mask_dtype=MASK)
    assert_loss_is_right(model, collator, PICTURED_PLAN, PICTURED)
    sample, pixels = PICTURED[1], PICTURED[1]["pixel_values"]
    for form in (pixels[0], pixels.numpy(), pixels.tolist(), [pixels[0].numpy()], [pixels[0]]):
        texts = [{**PICTURED[0], "pixel_values": none} for none in (None, [])]
        assert torch.equal(collator([{**sample, "pixel_values": form}, *texts])["pixel_values"], pixels)
    with pytest.raises(ValueError, match=r"pixel_values have the shapes.*Bucketed"):
        collator([sample, {**sample, "pixel_values": pixels[..., :4]}])


@needs_llava
@pytest.mark.parametrize("too_long", ["split", "truncate"])
def test_a_text_beside_images_may_be_cut_but_a_sample_with_an_image_may_not(too_long):
    model, samples = tiny_llava(), [*PICTURED[:3], {"input_ids": list(range(1, 41)), "pixel_values": []}]

    def losses_are_right(max_tokens, too_long):
        plan = xs.Packed([len(sample["input_ids"]) for sample in samples], max_tokens, too_long=too_long)
        collator = PackedCollator(plan, model=model, mask_dtype=MASK)
        for batch in map(xs.Sliced(samples).__getitems__, plan.batches(0)):
            alone = [{name: value for name, value in sample.items() if len(value)} for sample in batch]
            assert model(**collator(batch)).loss.item() == pytest.approx(loss_one_by_one(model, alone), abs=1e-4)

    losses_are_right(16, too_long)
    with pytest.raises(ValueError, match=r'pixel_values.*too_long="drop"'):
        losses_are_right(10, too_long)
    losses_are_right(10, "drop")


@needs_5
def test_llava_next_gets_each_images_size():
    model = tiny_llava("llava_next", image_grid_pinpoints=[[8, 16], [16, 8]])
    sizes, tokens = torch.tensor([[8, 16], [16, 8]]), [14, 16]  # 4 for the whole image, 8 for its tiles, and line ends
    samples = [
        {"input_ids": IMAGE[:1] * count + [1, 2, 3], "pixel_values": pixels, "image_sizes": size}
        for count, pixels, size in zip(tokens, torch.randn(2, 1, 3, 3, 8, 8), sizes.split(1))
    ]
    plan = xs.Packed([17, 19], 40)
    assert_loss_is_right(model, PackedCollator(plan, model=model), plan, samples)


@needs_llava
@pytest.mark.parametrize("name", ["image_grid_thw", "token_type_ids", "position_ids", "input_features"])
def test_an_input_that_cannot_be_carried_is_an_error(name):
    collator = PackedCollator(PICTURED_PLAN, model=tiny_llava(), mask_dtype=MASK)
    for collate in (collator, collator.one_in_each_row):
        with pytest.raises(ValueError, match=f"{name}.*would lose"):
            collate([{**PICTURED[1], name: [1, 2, 2]}])


def test_a_model_with_no_image_token_gets_no_images():
    with pytest.raises(ValueError, match=r"pixel_values.*would lose"):
        PackedCollator(PICTURED_PLAN, model=tiny_model(), mask_dtype=MASK)([PICTURED[1]])


def test_a_prompt_mask_is_never_ignored():
    collator = PackedCollator(PLAN, model=tiny_model(), mask_dtype=MASK)
    with pytest.raises(ValueError, match="completion_mask, but only labels"):
        collator([{"input_ids": [1, 2], "completion_mask": [0, 1]}])


def test_spans_are_never_ignored_whatever_the_collator(tmp_path):
    plan, flattening = PLANS["chunked"], transformers.DataCollatorWithFlattening()
    with pytest.raises(ValueError, match="Wrap it in Sliced"):
        trainer(tmp_path, tiny_model(), plan, data_collator=flattening).train()
    with pytest.raises(ValueError, match="Wrap it in Sliced"):
        next(iter(torch.utils.data.DataLoader(SAMPLES, batch_sampler=BatchSampler(plan), collate_fn=list)))
    run = trainer(tmp_path, tiny_model(), plan, xs.Sliced(SAMPLES), data_collator=list)
    assert {sum(len(one["input_ids"]) for one in batch) for batch in run.get_train_dataloader()} == {40}


def test_only_a_collator_that_pads_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"default_data_collator.*PackedCollator"):
        trainer(tmp_path, tiny_model(), xs.Interleaved([PLAN])).get_train_dataloader()
    with warnings.catch_warnings():
        warnings.simplefilter("error", xs.SamplerWarning)
        trainer(tmp_path, tiny_model(), data_collator=PackedCollator(PLAN, mask_dtype=MASK)).train()
