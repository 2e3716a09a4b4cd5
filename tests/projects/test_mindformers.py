"""The loader inside the real MindFormers.

We have no Ascend card. So the test of sink mode stands in for the card's queue. The tests of shards stand in for the
other cards, by telling one process each rank in turn.
"""

import copy
import importlib
import json
import re
import shutil
from pathlib import Path

import datasets
import mindspore as ms
import numpy as np
import pytest
import yaml

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.sink import MODEL, Named, sinking
from tests.backends.mindspore.test_recovery import reset, with_a_fault
from tests.processes import python
from tests.snippets import blocks, page
from tests.tokens import TOKEN_TYPES, check_builder, write_tokens

PAGE, WIDTH, EOD = page("mindformers"), 16, 63
WEB = [[1 + (7 * n + k) % 30 for k in range(2 + n % 9)] + [EOD] for n in range(40)]
CODE = [[31 + (3 * n + k) % 20 for k in range(5 + n % 23)] + [EOD] for n in range(9)]
CHAT = [{"input_ids": [51 + n, 60, 61] * (1 + n), "labels": [-100, 60, 61] * (1 + n), "id": "x"} for n in range(7)]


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


def built(mf, block, batch_size=4, seed=0, **changes):
    block = {**block, "data_loader": {**block["data_loader"], **changes}}
    config = mf.MindFormerConfig(**block, batch_size=batch_size, seed=seed, drop_remainder=True, micro_batch_num=1)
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


def test_a_plan_with_no_seed_takes_the_jobs(mf, block):
    plan = block["data_loader"]["plan"]
    with_seed = {"data_loader": {"plan": {**plan, "seed": 7}}}
    assert tokens(built(mf, block, seed=7)) == wanted(with_seed) != wanted(block)
    assert tokens(built(mf, block, seed=3, plan={**plan, "seed": 7})) == wanted(with_seed)


def test_a_start_at_a_step_with_no_checkpoint_needs_its_seeds_written(mf, block):
    def from_step_2(**changes):
        dataset = built(mf, block, seed=7, **changes)
        dataset.set_init_step(2)
        return tokens(dataset)

    with pytest.raises(ValueError, match="Write its seed on each plan"):
        from_step_2()
    plan = block["data_loader"]["plan"]
    plan.update(seed=7, plans=[{**child, "seed": 7} for child in plan["plans"]])
    assert from_step_2() == wanted(block)[2:]


def test_the_log_tells_how_often_an_epoch_reads_each_source(mf, block, monkeypatch):
    lines = []
    monkeypatch.setattr(xm.mindformers.loader.logger, "info", lambda text, *_: lines.append(text))
    tokens(built(mf, block), 2)
    assert [f"{line}\n" for line in lines if "It reads" in line] == blocks(PAGE, "text")


@pytest.mark.parametrize("data", ["part-*", "part-?.bin", ["part-0", "part-[12]"], "*.parquet"])
def test_a_list_or_a_glob_of_files_is_one_source(mf, block, data):
    for number in (2, 0, 1):
        own = WEB[15 * number : 15 * number + 15]
        write_tokens(f"part-{number}", own)
        datasets.Dataset.from_dict({"input_ids": own}).to_parquet(f"{number}.parquet")
    assert tokens(built(mf, block, data={**block["data_loader"]["data"], "web": data})) == wanted(block)


@pytest.mark.parametrize("split", [[2, 1, 1], "50, 25, 25"])
def test_the_phases_share_out_each_files_documents_and_an_evaluation_repeats(mf, block, split):
    write_tokens("a", [[n] * 16 for n in range(8)]), write_tokens("b", [[n] * 16 for n in range(8, 12)])
    changes = {"data": ["a", "b"], "plan": {"type": "Chunked", "max_tokens": WIDTH}, "split": split}
    for phase, documents in {"train": [0, 1, 2, 3, 8, 9], "dev": [4, 5, 10], "test": [6, 7, 11]}.items():
        dataset = built(mf, block, 1, phase=phase, **changes)
        first, second, third = tokens(dataset), tokens(dataset), tokens(dataset)
        assert sorted(batch[0][0] for batch in first) == documents
        assert (first == second == third) == (phase != "train")


def test_the_mask_is_long_enough_or_is_refused_before_the_first_step(mf, block):
    write_tokens("short", [[1] * n for n in np.random.RandomState(0).geometric(1 / 40, 20_000)])
    changes = {"data": "short", "plan": {"type": "Chunked", "max_tokens": 4096}}
    with pytest.raises(ValueError, match=r"is 128\. Raise it to") as error:
        built(mf, block, 1, compressed_eod_mask_length=128, **changes)
    advised = int(re.search(r"Raise it to (\d+)", str(error.value))[1])
    for given in ({}, {"compressed_eod_mask_length": advised}):
        ends = np.concatenate(
            [row[-1] for row in built(mf, block, 1, **changes, **given).create_tuple_iterator(output_numpy=True)]
        )
        assert 128 <= (ends < 4096).sum(axis=1).max() < ends.shape[1] == advised


def test_a_row_with_more_pieces_than_forecast_is_an_error(mf, block, monkeypatch):
    """No corpus is known that beats the forecast, so this test gives a wrong one."""
    monkeypatch.setattr(xm.mindformers.loader, "most_pieces", lambda plan: 1)
    write_tokens("short", [[1, 2, 3, 4]] * 8)
    changes = {"data": "short", "plan": {"type": "Chunked", "max_tokens": WIDTH}}
    with pytest.raises(Exception, match="A row has 4 sequences, but compressed_eod_mask_length is 3"):
        next(iter(built(mf, block, 1, compressed_eod_mask_length=3, **changes)))
    row = next(iter(built(mf, block, 1, compressed_eod_mask_length=4, **changes)))
    assert row[-1][0].tolist() == [4, 8, 12, 16]


def test_a_mask_or_labels_that_the_columns_leave_out_are_refused(mf, block):
    block["input_columns"] = ["input_ids"]
    with pytest.raises(ValueError, match=r"data\['chat'\] has labels, which input_columns leaves out"):
        built(mf, block, create_compressed_eod_mask=False)
    block["input_columns"] = ["input_ids", "labels"]
    dense = {"create_compressed_eod_mask": False, "create_attention_mask": True}
    with pytest.raises(ValueError, match="input_columns lacks attention_mask"):
        built(mf, block, **dense)
    block["input_columns"].append("attention_mask")
    assert tokens(built(mf, block, **dense)) == wanted(block)


@pytest.mark.parametrize("banned", [{"b": [0, 2]}, [4, 6]])
def test_banned_documents_leave_padding_and_the_others_keep_their_rows(mf, block, banned):
    write_tokens("a", [[n] * 16 for n in range(1, 5)]), write_tokens("b", [[5] * 16, [6] * 8, [7] * 8, [8] * 16])
    plan = {"type": "Interleaved", "plans": [{"type": "Packed", "lengths": name, "max_tokens": WIDTH} for name in "ab"]}

    def rows(**changes):
        dataset = built(mf, block, 1, data={"a": "a", "b": "b"}, plan=plan, **changes)
        return [(ids[0].tolist(), int(mask.sum())) for ids, _, mask, *_ in dataset]

    after = {5: ([0] * 16, 0), 7: ([6] * 8 + [0] * 8, 7)}
    assert rows(banned=banned) == [after.get(max(ids), (ids, count)) for ids, count in rows()]
    assert rows(banned=banned, phase="dev") == rows(phase="dev")


def test_an_old_mindformers_is_refused(mf, monkeypatch):
    monkeypatch.setattr(mf, "__version__", "1.7.0")
    with pytest.raises(ImportError, match=r"Install MindFormers 1\.8"):
        importlib.reload(xm.mindformers)


def test_a_reset_goes_to_its_step_however_often(mf, block):
    unbroken = wanted(block, 4)
    length = len(unbroken) // 4
    running = built(mf, block).create_tuple_iterator(num_epochs=99, output_numpy=True)
    next(running)
    for step in (2, 2, length + 3, 0, length):
        reset(running, step, length)
        assert [row[0].tolist() for _ in range(2) for row in running] == unbroken[step : (step // length + 2) * length]


def test_a_fault_of_the_plan_stops_a_fresh_run(mf, block):
    plan = {"type": "Tiled", "times": 2, "plan": {"type": "Packed", "lengths": "web", "max_tokens": WIDTH}}
    with pytest.raises(ValueError, match="Tiled"):
        built(mf, block, plan=plan).create_tuple_iterator()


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
        ({"phase": "valid"}, "Write train, dev or test"),
        ({"phase": "test", "split": [9, 1]}, "The phase test needs more than 0"),
        ({"split": 0.9}, "Give up to three numbers"),
        ({"phase": "dev", "split": [999, 1]}, "no samples in this phase"),
        ({"data": ["web_text_document", "chat.jsonl"]}, "files of several forms"),
        ({"banned": {"wbe": [1]}}, "a list of indices for some of"),
        ({"banned": {"code": [9]}}, r"banned\['code'\]"),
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
    Path("chat.jsonl").rename("chat[1].jsonl"), Path("web_text_document").mkdir(), Path("code_text_document").mkdir()
    data = {**block["data_loader"]["data"], "chat": "chat[1].jsonl"}
    assert built(mf, block, data=data).get_dataset_size() > 0


@pytest.mark.parametrize("kind", TOKEN_TYPES)
def test_token_file_reads_what_its_builder_writes(mf, tmp_path, kind):
    check_builder(mf.dataset.blended_datasets.indexed_dataset.IndexedDatasetBuilder, tmp_path / "tokens", kind)


class Job:
    """The page's whole job, in a folder of its own. It trains a model of one weight in this process, to be quick."""

    def __init__(self, mf, folder):
        self.mf, self.folder, self.runs = mf, folder, 0
        self.config = yaml.safe_load(blocks(PAGE, "yaml")[1])

    def trainer(self, loader=(), own_callbacks=(), **changes):
        self.runs += 1
        self.output = self.folder / f"output-{self.runs}"
        config = copy.deepcopy({**self.config, "do_eval": False, "output_dir": str(self.output)})
        config["model"]["arch"]["type"] = "OneWeight"
        config["train_dataset"]["data_loader"].update(loader)
        for name, value in changes.items():
            config[name] = {**config.get(name, {}), **value} if isinstance(value, dict) else value
        Path("changed.yaml").write_text(yaml.safe_dump(config))
        config = self.mf.MindFormerConfig("changed.yaml")
        self.mf.build_context(config)
        return self.mf.Trainer(config, callbacks=list(own_callbacks) or None)

    def train(self, loader=(), own_callbacks=(), **changes):
        """The rows that are trained."""
        rows = []
        record = ms.train.LambdaCallback(
            on_train_step_end=lambda run: rows.extend(run.original_args().train_dataset_element[0].tolist())
        )
        self.trainer(loader, [record, *own_callbacks], **changes).train()
        return rows

    def saved(self, step):
        """What resumes from a checkpoint of the last run."""
        return {"load_checkpoint": f"{self.output}/checkpoint", "resume_training": f"tiny_rank_0-{step}.ckpt"}

    def plan(self, **changes):
        return {**self.config["train_dataset"]["data_loader"]["plan"], **changes}

    def rows(self, plan, epochs=2):
        """The rows of a plan, by the public names alone."""
        files = {name: xs.TokenFile(f"tiny_{name}") for name in ("web", "code")}
        kept = {name: list(file)[: len(file) * 4 // 5] for name, file in files.items()}
        built = xs.from_config(plan, **{name: map(len, own) for name, own in kept.items()})
        data = xs.Sliced(xs.Concatenated([*kept.values()]))
        batches = [batch for epoch in range(epochs) for batch in built.batches(epoch)]
        return [np.concatenate(data.__getitems__(batch)).tolist() for batch in batches]


@pytest.fixture(scope="module")
def job(mf, tmp_path_factory):
    @mf.MindFormerRegister.register(mf.MindFormerModuleType.MODELS)
    class OneWeight(mf.PreTrainedModel):
        def __init__(self, config):
            super().__init__(config)
            self.weight = ms.Parameter(ms.Tensor([1.0]), "weight")

        def construct(self, input_ids, labels=None, loss_mask=None, position_ids=None, attention_mask=None):
            return (self.weight * self.weight).sum()

        convert_name = staticmethod(str)

    folder, mode = tmp_path_factory.mktemp("job"), ms.get_context("mode")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("OPENMIND_HOME", str(folder))
        patch.setattr(ms.nn.TrainOneStepWithLossScaleCell, "get_overflow_status", None)  # So it is put back.
        Path("before.py").write_text(blocks(PAGE, "python")[1])
        patch.syspath_prepend(folder)
        importlib.import_module("before")
        job = Job(mf, folder)
        job.unbroken = job.train()
        job.after_6, job.after_15 = job.saved("1_6"), job.saved("2_4")
        yield job
    ms.set_context(mode=mode)


def from_web(rows):
    return [row for row in rows if min(row) < 31]


def test_its_trainer_reads_the_plan_with_the_jobs_seed_and_resumes(job):
    assert job.unbroken == job.rows(job.plan(seed=7))
    assert job.train(**job.after_15) == job.unbroken[30:]


def test_another_blend_is_refused_and_a_reblend_goes_on_exactly_through_later_checkpoints(job):
    other = {"plan": job.plan(proportions={"web": 3, "code": 7}, num_batches=30)}
    with pytest.raises(ValueError, match=r"another plan.*give data_loader `reblend: true`.*ignore_data_skip") as error:
        job.train(other, **job.after_15)
    assert not re.search("restore|=True|=False", str(error.value))
    rows = job.train({**other, "reblend": True}, runner_config={"epochs": 3}, **job.after_15)
    later = job.saved("3_3")
    web, trained = from_web(job.rows(job.plan(seed=7), 9)), from_web(job.unbroken[:30] + rows)
    code = [row for row in job.rows(job.plan(seed=7), 9) if row not in web]
    assert trained == web[: len(trained)] and 0.2 < len(from_web(rows)) / len(rows) < 0.4
    assert [row for row in job.unbroken[:30] + rows if row not in web] == code[: 30 + len(rows) - len(trained)]
    again = job.train(other, runner_config={"epochs": 3}, **later)
    assert again == rows[6:]


@pytest.mark.parametrize("blended", [False, True])
def test_a_grown_source_needs_adapt_and_then_no_document_is_repeated_or_lost(job, blended):
    (
        write_tokens("first", [[n] * WIDTH for n in range(1, 21)]),
        write_tokens("more", [[n] * WIDTH for n in range(21, 27)]),
    )
    plan = {"type": "Chunked", "max_tokens": WIDTH}
    loader = {"data": "first", "split": None, "plan": {"type": "Interleaved", "plans": [plan]} if blended else plan}
    before = job.train(loader, runner_config={"epochs": 1})[:12]
    grown, saved = {**loader, "data": ["first", "more"]}, job.saved("1_6")
    with pytest.raises(ValueError, match="give data_loader `adapt: true`"):
        job.train(grown, **saved)
    rows = job.train({**grown, "adapt": True}, **saved)
    assert sorted(row[0] for row in before + rows[:14]) == sorted(row[0] for row in rows[14:]) == list(range(1, 27))
    assert job.train(grown, **job.saved("1_3")) == rows[6:]


def test_a_ban_at_a_resume_stays_in_later_checkpoints(job):
    rows = job.train({"banned": {"code": list(range(16))}}, **job.after_6)
    assert rows == [row if from_web([row]) else [0] * WIDTH for row in job.unbroken[12:]] != job.unbroken[12:]
    assert job.train(**job.saved("1_3")) == rows[6:]


def test_another_plan_may_be_read_from_its_start(job):
    plan = job.plan(proportions=[3, 7])
    assert job.train({"plan": plan}, ignore_data_skip=True, **job.after_6) == job.rows({**plan, "seed": 7})


def test_another_global_batch_goes_on_with_the_next_row(job):
    rows = job.train(runner_config={"batch_size": 5}, **job.after_6)
    assert rows == job.unbroken[12:42]


def test_in_sink_mode_another_global_batch_goes_on_with_the_next_row(job):
    def trained(**changes):
        with sinking(ms.GRAPH_MODE) as steps:
            job.trainer(**changes).train()
        return np.reshape(steps, (-1, WIDTH)).tolist()

    sink = {"sink_mode": True, "sink_size": 2}
    assert trained(runner_config=sink) == job.unbroken
    # Step 8 becomes step 5, which is inside a chunk. An epoch now leaves its last row out.
    rows = trained(runner_config={**sink, "batch_size": 3}, **job.saved("4_2"))
    assert rows == job.unbroken[16:43] + job.rows(job.plan(seed=7), 3)[44:47]


def test_later_checkpoints_remember_a_skip(job):
    assert job.train(data_skip_steps=8, **job.after_6) == job.unbroken[16:]
    later = job.saved("1_3")
    with pytest.raises(ValueError, match=r"rows would be trained again\. Remove data_skip_steps"):
        job.train(data_skip_steps=8, **later)
    assert job.train(**later)[:10] == job.unbroken[22:32]
    assert job.train(data_skip_steps=10, **later)[:10] == job.unbroken[24:34]  # It is one more than the step, 9.


def test_a_checkpoint_without_our_state_keeps_the_old_seeds_through_later_checkpoints(job):
    values = ms.load_checkpoint("{load_checkpoint}/rank_0/{resume_training}".format(**job.after_6))
    del values["xsampler_state"]
    Path("old/rank_0").mkdir(parents=True)
    ms.save_checkpoint(values, f"old/rank_0/{job.after_6['resume_training']}")
    old = {**job.after_6, "load_checkpoint": str(job.folder / "old")}
    with pytest.raises(ValueError, match="First resume with the plan as it was"):
        job.train({"reblend": True}, **old)
    assert job.train(**old) == job.rows(job.plan())[12:] != job.unbroken[12:]
    assert job.train(**job.saved("1_3")) == job.rows(job.plan())[18:]


@pytest.mark.parametrize("form", ["safetensors", "folder"])
def test_the_other_forms_of_checkpoint_hold_our_state(job, form):
    monitor = {**job.config["callbacks"][1], "checkpoint_format": "safetensors"}
    changes = {"callbacks": [monitor], "load_ckpt_format": "safetensors", "use_legacy_format": form != "folder"}
    job.train(**changes)
    folder = job.output / "checkpoint/iteration_00000006"
    if form == "safetensors":  # One card resumes only from the layout of merged files.
        folder.mkdir()
        for name in ("part0", "hyper_param"):
            shutil.copy(job.output / "checkpoint/rank_0/tiny_rank_0-1_6.safetensors", folder / f"{name}.safetensors")
    resume = {"load_checkpoint": str(folder), "resume_training": True}
    assert job.train(**resume, **changes) == job.unbroken[12:]


@pytest.fixture
def recovering(monkeypatch):
    """Only `Model.train` sees the variable, because MindFormers would start MindIO, which needs a card."""
    real = MODEL.os
    monkeypatch.setattr(
        MODEL, "os", Named(real, getenv=lambda name, *d: "{UCE:1}" if "TFT" in name else real.getenv(name, *d))
    )
    monkeypatch.setattr(MODEL, "_check_tft", lambda: None)
    monkeypatch.setattr(ms.dataset.engine.datasets, "_train_dataset", None)


@pytest.mark.parametrize("skip", [0, 2])
def test_a_resumed_job_recovers_in_place_and_then_saves_the_right_state(job, recovering, skip):
    rows = job.train(own_callbacks=[with_a_fault(at=9, back_to=13)], data_skip_steps=skip and 6 + skip, **job.after_6)
    unbroken = job.rows(job.plan(seed=7), 4)[2 * skip :]
    assert rows == unbroken[12:30] + unbroken[26:44]
    last = {"load_checkpoint": f"{job.output}/checkpoint", "resume_training": True}
    assert job.train(runner_config={"epochs": 3}, **last)[:10] == unbroken[44:54]


@pytest.mark.parametrize("is_built", [False, True])
def test_a_recovery_in_sink_mode_goes_back_to_the_repaired_step(mf, block, recovering, is_built):
    class Network(ms.nn.Cell):
        def construct(self, ids, *others):
            return ids.sum()

    dataset, unbroken, model = built(mf, block), wanted(block, 2), ms.train.Model(Network())
    with sinking(ms.GRAPH_MODE) as trained:
        if is_built:
            model.build(dataset, sink_size=2, epoch=len(unbroken) // 2)
        model.train(len(unbroken) // 2, dataset, [with_a_fault(at=4, back_to=4)], dataset_sink_mode=True, sink_size=2)
    assert trained == [np.ravel(batch).tolist() for batch in unbroken[:8] + unbroken[4:]]


def test_a_node_that_replaces_a_broken_one_follows_the_state_of_the_others(mf, job, monkeypatch):
    other = {"plan": job.plan(proportions=[3, 7]), "reblend": True}
    others = job.train(other, **job.after_6)
    for module in (mf.version_control, mf.trainer.base_trainer):
        monkeypatch.setattr(module, "check_is_reboot_node", lambda: True)
    assert job.train(other, **job.after_6)[12:] == others  # It starts at step 0, until MindSpore names the step.


def test_its_metric_counts_each_label_inside_a_piece(mf, block):
    metric, random, losses = mf.core.PerplexityMetric(), np.random.RandomState(0), []
    metric.clear()
    plan = {"type": "Chunked", "max_tokens": WIDTH}
    for ids, _, mask, *_ in built(mf, block, data="web_text_document", plan=plan, phase="dev"):
        logits, rows = random.normal(size=(*ids.shape, 64)).astype(np.float32), ids.asnumpy()
        metric.update(ms.Tensor(logits), ids, mask.astype(ms.float32))  # Its Llama gives these three.
        own = np.log(np.exp(logits).sum(-1))[:, :-1] - np.take_along_axis(logits[:, :-1], rows[:, 1:, None], -1)[..., 0]
        losses.append(own[rows[:, :-1] != EOD].mean())
    assert metric.eval()["loss"] == pytest.approx(np.mean(losses), abs=1e-4)


def test_a_job_that_does_not_fit_its_loader_is_refused_before_its_first_step(job):
    longer = {"plan": {"type": "Chunked", "lengths": "web", "max_tokens": WIDTH + 1}}
    model = {"model_config": {**job.config["model"]["model_config"], "input_sliced_sig": False}}
    with pytest.raises(ValueError, match="would shift them again"):
        job.train(longer, model=model)
    with pytest.raises(ValueError, match="max_tokens is 17, but the model's seq_length is 16"):
        job.train(longer)
    with pytest.raises(ValueError, match="raise epochs instead"):
        job.train(train_dataset={"repeat": 2})
    with pytest.raises(ValueError, match="Remove phase"):
        job.train({"phase": "dev"})
    with pytest.raises(ValueError, match="Write `phase: dev`"):
        job.train(do_eval=True, eval_dataset={"data_loader": job.config["train_dataset"]["data_loader"]})
    alone = {"input_columns": ["input_ids"], "construct_args_key": ["input_ids"]}
    assert {len(row) for row in job.train(longer, model=model, train_dataset=alone)} == {WIDTH + 1}


def test_a_mask_that_would_not_reach_the_model_is_refused(job):
    mask, names = {"create_attention_mask": True}, [*job.config["train_dataset"]["input_columns"], "attention_mask"]
    for keys in (names[:4], [*names[:4], "actual_seq_len"]):
        with pytest.raises(ValueError, match="Make it equal to input_columns"):
            job.train(mask, train_dataset={"input_columns": names, "construct_args_key": keys})
    columns = {"input_columns": names, "construct_args_key": names}
    model = {"model_config": {**job.config["model"]["model_config"], "use_attn_mask_compression": True}}
    with pytest.raises(ValueError, match="ignores the column attention_mask"):
        job.train(mask, train_dataset=columns, model=model)
    with pytest.raises(ValueError, match="output_columns leaves out attention_mask"):
        job.train(mask, train_dataset={**columns, "output_columns": names[:4]})
    assert job.train(mask, train_dataset=columns) == job.unbroken


def test_the_pages_job_runs_and_has_the_unbroken_losses_after_a_resume(tmp_path):
    job = yaml.safe_load(blocks(PAGE, "yaml")[1])
    script, before = blocks(PAGE, "python")

    def losses(code, **variables):
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(job)), (tmp_path / "job.py").write_text(before + code)
        output = python("job.py", cwd=tmp_path, OPENMIND_HOME=str(tmp_path), **variables)
        assert "'PPL'" in output
        return [float(loss) for loss in re.findall(r"loss: ?\[?([0-9.]+)", output)]

    unbroken = losses(script)
    assert len(unbroken) == 22 and unbroken[-1] < unbroken[0] - 0.5
    # The resume uses the page's other way to register the loader.
    text = PAGE.read_text(encoding="utf-8")
    (tmp_path / "loader.py").write_text(re.search("`(from xsampler.*?)`", text)[1])
    job["train_dataset"]["data_loader"]["auto_register"] = "loader.XSamplerDataLoader"
    job.update(re.findall(r"`(load_checkpoint|resume_training): (.*?)`", text))
    resumed = losses(script.partition("\n")[2], REGISTER_PATH=str(tmp_path))
    assert resumed == pytest.approx(unbroken[3:], abs=1e-4)
