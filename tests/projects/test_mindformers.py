"""The loader inside the real MindFormers.

We have no Ascend card. So the trainer's test stands in for the card's overflow flag, and the test of sink mode for its
queue. The tests of shards stand in for the other cards, by telling one process each rank in turn.
"""

import json
import re
from pathlib import Path

import datasets
import mindspore as ms
import numpy as np
import pytest
import yaml

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.sink import sinking
from tests.processes import python
from tests.snippets import blocks, page
from tests.tokens import TOKEN_TYPES, check_builder, write_tokens

PAGE, WIDTH, EOD = page("mindformers"), 16, 63
WEB = [[1 + (7 * n + k) % 30 for k in range(2 + n % 9)] + [EOD] for n in range(40)]
CODE = [[31 + (3 * n + k) % 20 for k in range(5 + n % 23)] + [EOD] for n in range(9)]
CHAT = [{"input_ids": [51 + n, 60, 61] * (1 + n), "labels": [-100, 60, 61] * (1 + n), "id": "x"} for n in range(7)]
NO_OVERFLOW = """
import mindspore
def no_overflow(self, status, gradients):
    return mindspore.Tensor(False)
mindspore.nn.TrainOneStepWithLossScaleCell.get_overflow_status = no_overflow
"""


@pytest.fixture(scope="module")
def mf(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("logs"))  # It writes its logs there.
        import mindformers

        import xsampler_mindspore.mindformers  # noqa: F401

        yield mindformers


@pytest.fixture
def block(tmp_path, monkeypatch):
    """The page's YAML with shorter rows, in a folder that has its files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    write_tokens("web_text_document", WEB), write_tokens("code_text_document", CODE)
    Path("chat.jsonl").write_text("".join(json.dumps(sample) + "\n" for sample in CHAT))
    return yaml.safe_load(blocks(PAGE, "yaml")[0].replace("4096", str(WIDTH)))


def built(mf, block, batch_size=4, **changes):
    block = {**block, "data_loader": {**block["data_loader"], **changes}}
    config = mf.MindFormerConfig(**block, batch_size=batch_size, drop_remainder=True, micro_batch_num=1)
    return mf.dataset.build_dataset({"type": "CausalLanguageModelDataset", "dataset_config": config})


def tokens(dataset, epochs=1):
    iterator = dataset.create_tuple_iterator(num_epochs=epochs, output_numpy=True)
    return [row[0].tolist() for _ in range(epochs) for row in iterator]


def wanted(block, epochs=1, batch_size=4):
    sources = {"web": WEB, "code": CODE, "chat": CHAT}
    lengths = {"web": map(len, WEB), "code": map(len, CODE), "chat": (len(one["labels"]) for one in CHAT)}
    plan, data = (
        xs.from_config(block["data_loader"]["plan"], **lengths),
        xs.Sliced(xs.Concatenated([*sources.values()])),
    )
    rows = [
        [xs.pack(data.__getitems__(b), WIDTH)["tokens"][0].tolist() for b in plan.batches(e)] for e in range(epochs)
    ]
    return [own[k : k + batch_size] for own in rows for k in range(0, len(own) - batch_size + 1, batch_size)]


def test_the_pages_blend_gives_the_plans_rows_in_each_epoch(mf, block):
    dataset, batches = built(mf, block), wanted(block, 3)
    assert dataset.get_dataset_size() == len(batches) // 3
    assert dataset.output_shapes() == [[4, WIDTH]] * 4 + [[4, 128]]
    assert tokens(dataset, 3) == batches


def test_each_new_iterator_goes_on_with_the_next_epoch_but_a_peek_does_not(mf, block):
    dataset = built(mf, block)
    next(dataset.create_tuple_iterator())
    assert tokens(dataset) + tokens(dataset) == wanted(block, 2)


@pytest.mark.parametrize("mask", ["actual_seq_len", "attention_mask", None])
def test_the_columns_are_those_of_its_own_loader(mf, block, mask):
    own = mf.dataset.blended_datasets.gpt_dataset
    block["input_columns"] = block["input_columns"][:4] + [mask] * bool(mask)
    flags = {"create_compressed_eod_mask": mask == "actual_seq_len", "create_attention_mask": mask == "attention_mask"}
    plan = {"type": "Chunked", "max_tokens": WIDTH}
    for batch in built(mf, block, 2, data="web_text_document", plan=plan, **flags).create_dict_iterator(1, True):
        assert list(batch) == block["input_columns"] and {column.dtype for column in batch.values()} == {np.dtype("i4")}
        for number, row in enumerate(batch["input_ids"]):
            hidden, counted, positions = own._get_ltor_masks_and_position_ids(row, EOD, bool(mask), True, True, True)
            counted[-1] = 0
            assert (batch["loss_mask"][number] == counted).all() and (batch["position_ids"][number] == positions).all()
            assert (batch["labels"][number] == np.where(counted, np.roll(row, -1), -100)).all()
            if mask:
                ends = own._get_eod_attention_mask(row, EOD, 128) + number * WIDTH
                assert np.array_equal(batch[mask][number], ends if mask == "actual_seq_len" else hidden)


@pytest.mark.parametrize("form", ["chat.jsonl", "chat.parquet", "folder"])
def test_packed_samples_keep_their_prompt_masks(mf, block, form):
    table = datasets.Dataset.from_list(CHAT)
    table.to_parquet("chat.parquet"), table.save_to_disk("folder")
    plan = {"type": "Packed", "max_tokens": 24}
    batches = list(built(mf, block, 1, data=form, plan=plan).create_dict_iterator(1, True))
    learnt = np.concatenate([batch["labels"][batch["loss_mask"] == 1] for batch in batches])
    assert learnt.tolist() == [60, 61] * 28 and all(batch["actual_seq_len"][0, -1] == 24 for batch in batches)


@pytest.mark.parametrize(("cards", "shards", "full"), [(2, 2, False), (4, 4, False), (4, 2, False), (4, 1, True)])
def test_the_global_batches_are_the_same_on_any_cards_and_after_a_resume(mf, block, monkeypatch, cards, shards, full):
    base, unbroken, by_card = mf.dataset.base_dataset, wanted(block, 3), []
    strategy = {"full_batch": True} if full else {"dataset_strategy": ((shards, 1),) * 5}
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", **strategy)
    try:
        for card in range(cards):
            monkeypatch.setattr(base, "get_real_rank", lambda card=card: card)
            monkeypatch.setattr(base, "get_real_group_size", lambda: cards)
            dataset = built(mf, block, 4 // shards)
            dataset.set_init_step(len(unbroken) // 3 + 2)
            by_card.append(tokens(dataset, 2))
    finally:
        ms.reset_auto_parallel_context()
    by_shard = by_card[:: cards // shards]
    assert by_card == [shard for shard in by_shard for _ in range(cards // shards)]
    assert [[row for part in step for row in part] for step in zip(*by_shard)] == unbroken[len(unbroken) // 3 + 2 :]


def test_a_seed_on_the_parent_alone_stops_a_fresh_run_and_not_a_resume(mf, block):
    plan = block["data_loader"]["plan"]
    children = plan["plans"]

    def with_children(**seed):
        plan.update(seed=7, plans=[{**child, **seed} for child in children])
        return block

    unbroken = wanted(with_children(seed=0))
    with pytest.raises(ValueError, match="Write a seed on each plan"):
        tokens(built(mf, with_children()))
    resumed = built(mf, with_children())
    resumed.set_init_step(2)
    assert tokens(resumed) == unbroken[2:]
    assert tokens(built(mf, with_children(seed=7))) == wanted(block) != unbroken


def test_a_fault_of_the_plan_stops_a_fresh_run_and_not_a_resume(mf, block):
    plan = {"type": "Chunked", "lengths": "web", "max_tokens": WIDTH}
    plan = {"type": "Interleaved", "plans": [{"type": "MultiScale", "plan": plan, "scales": [1, 2], "align": 2}] * 2}
    with pytest.raises(ValueError, match="the same align"):
        tokens(built(mf, block, plan=plan))
    resumed = built(mf, block, plan=plan)
    resumed.set_init_step(2)
    assert len(tokens(resumed)) == len(tokens(built(mf, block, plan={**plan, "align": 2}))) - 2


def test_packed_samples_need_a_mask_unless_it_is_switched_off(mf, block):
    block["input_columns"].pop()
    del block["data_loader"]["create_compressed_eod_mask"]
    with pytest.raises(ValueError, match=r"attend to each other.*set it to false"):
        built(mf, block)
    with pytest.warns(xs.SamplerWarning, match="attend to each other"):
        assert tokens(built(mf, block, create_compressed_eod_mask=False)) == wanted(block)


def test_a_huge_epoch_is_measured_and_resumed_without_reading_it(mf, block):
    plan = {**block["data_loader"]["plan"], "num_batches": 10**10}
    dataset = built(mf, block, plan=plan)
    assert dataset.get_dataset_size() == 10**10 // 4
    dataset.set_init_step(10**10 // 4 - 2)
    assert len(tokens(dataset)) == 2


def test_a_resume_in_sink_mode_goes_on_with_the_next_batch(mf, block):
    class Network(ms.nn.Cell):
        def construct(self, ids, *others):
            return ids.sum()

    dataset, unbroken = built(mf, block), wanted(block, 2)
    dataset.set_init_step(4)
    with sinking(ms.GRAPH_MODE) as trained:
        ms.train.Model(Network()).train(
            len(unbroken) // 2, dataset, dataset_sink_mode=True, sink_size=2, initial_epoch=2
        )
    assert trained == [np.ravel(batch).tolist() for batch in unbroken[4:]]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"create_compressed_eod_mask": False}, "last column is actual_seq_len"),
        ({"sizes": [9, 0, 0]}, "'sizes', which would be ignored"),
        ({"data": {"web": "nothing"}}, "no token files or samples at 'nothing'"),
        ({"plan": {"type": "Shuffled", "n": 40, "batch_size": 1}}, "Use Chunked or Packed"),
        ({"data": "chat.jsonl", "plan": {"type": "Packed", "max_tokens": 24, "rows": 2}}, "Remove rows"),
        ({"batch_size": 999}, "fewer than a global batch"),
    ],
)
def test_a_wrong_block_is_named(mf, block, changes, words):
    with pytest.raises(ValueError, match=words):
        built(mf, block, **changes)


def test_a_loader_of_whole_batches_is_refused(mf):
    whole = xm.batched_dataset([(np.arange(4),)] * 32, "input_ids", xm.BatchSampler(xs.Shuffled(32, 4)))
    config = mf.MindFormerConfig(input_columns=["input_ids"], batch_size=4, drop_remainder=True, data_loader={})
    config.data_loader.type = type("Whole", (), {"__new__": lambda cls, **_: whole})
    with pytest.raises(ValueError, match="whole batches already"):
        tokens(mf.dataset.CausalLanguageModelDataset(config))


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"input_ids": [1, 2',
        '{"input_ids": "1 2"}',
        '{"input_ids": [1, null, 3]}',
        '{"input_ids": [1, 2], "labels": [1, 2]}\n{"input_ids": [1, 2]}',
        '{"input_ids": [1, 2], "loss_mask": [0, 1]}',
    ],
)
def test_a_bad_table_is_named(mf, block, text):
    Path("bad.jsonl").write_text(text)
    with pytest.raises(ValueError, match=r"bad\.jsonl"):
        built(mf, block, 1, data="bad.jsonl", plan={"type": "Packed", "max_tokens": 24})


def test_odd_names_are_read(mf, block):
    """Megatron keeps its cache in a folder that has the prefix as its name."""
    Path("chat.jsonl").rename("chat[1].jsonl"), Path(block["data_loader"]["data"]["web"]).mkdir()
    data = {**block["data_loader"]["data"], "chat": "chat[1].jsonl"}
    assert built(mf, block, data=data).get_dataset_size() > 0


@pytest.mark.parametrize("kind", TOKEN_TYPES)
def test_token_file_reads_what_its_builder_writes(mf, tmp_path, kind):
    check_builder(mf.dataset.blended_datasets.indexed_dataset.IndexedDatasetBuilder, tmp_path / "tokens", kind)


def test_its_trainer_has_the_unbroken_losses_after_a_resume(block, tmp_path):
    job = yaml.safe_load(Path(__file__).with_name("tiny_llama.yaml").read_text())
    job["train_dataset"]["data_loader"] = {**block["data_loader"], "create_compressed_eod_mask": False}
    script, cache = blocks(PAGE, "python")[0], {"HF_HOME": str(tmp_path / "cache"), "OPENMIND_HOME": str(tmp_path)}

    def losses(code, **variables):
        Path("job.yaml").write_text(yaml.safe_dump(job)), Path("job.py").write_text(NO_OVERFLOW + code)
        output = python("job.py", cwd=tmp_path, **cache, **variables)
        return [float(loss) for loss in re.findall(r"loss: ?\[?([0-9.]+)", output)]

    unbroken = losses(script)
    assert len(unbroken) == 2 * len(wanted(block, batch_size=2)) and unbroken[-1] < unbroken[0] - 0.5
    # The resumes use the page's other way to register the loader.
    Path("loader.py").write_text(re.search("`(from xsampler.*?)`", PAGE.read_text(encoding="utf-8"))[1])
    job["train_dataset"]["data_loader"]["auto_register"] = "loader.XSamplerDataLoader"
    steps = len(unbroken) // 2
    for done in (3, steps // 3 * 3 + 6):
        saved = f"tiny_rank_0-{done // steps + 1}_{done % steps}.ckpt"
        job.update(load_checkpoint=f"{tmp_path}/output/checkpoint", resume_training=saved, output_dir=f"./from-{done}")
        resumed = losses(script.partition("\n")[2], REGISTER_PATH=str(tmp_path))
        assert resumed == pytest.approx(unbroken[done:], abs=1e-4)
