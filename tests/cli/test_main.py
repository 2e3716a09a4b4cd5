import json
import re
import shlex
import subprocess
import sys

import matplotlib.image
import pytest

import xsampler as xs
from tests.snippets import ROOT
from tests.verify.test_trace import record
from xsampler.cli.main import main
from xsampler.config import plan_classes

Y = [1] * 12 + [2] * 8 + [3] * 4
RECORDED = ROOT / "tests/pinned/trace_3"
COMMANDS = {
    "y.txt --plan Packed --max-tokens 9 --rows 2": xs.Packed(Y, 9, rows=2),
    "y.txt --plan Chunked --max-tokens 4 --rows 2": xs.Chunked(Y, 4, rows=2),
    "24 --batch-size 4 --plan Regrouped --keys y.txt --plan MultiScale --scales 32,64 --align 2": xs.MultiScale(
        xs.Regrouped(xs.Shuffled(24, 4), Y, align=2), [32, 64], align=2
    ),
    "24 --batch-size 4 --plan Regrouped --keys y.txt": xs.Regrouped(xs.Shuffled(24, 4), Y),
    "24 --batch-size 2 --plan Distinct --keys y.txt": xs.Distinct(xs.Shuffled(24, 2), Y),
    "y.txt --plan BlockShuffled --batch-size 2 --window 3": xs.BlockShuffled(Y, 2, window=3),
    "y.txt --plan Bucketed --max-tokens 9 --weights y.txt --num-samples 40": xs.Bucketed(
        Y, max_tokens=9, weights=Y, num_samples=40
    ),
    "y.txt --plan Packed --max-tokens 2 --too-long drop --plan Aligned --align 2": xs.Aligned(
        xs.Packed(Y, 2, too_long="drop"), 2
    ),
    "24 --batch-size 4 --plan Aligned --align 2 --costs y.txt": xs.Aligned(xs.Shuffled(24, 4), 2, costs=Y),
    "y.txt --plan Grouped --batch-size 2 --align 2": xs.Grouped(Y, 2, align=2),
    "24 --batch-size 4 --plan LengthSorted --lengths y.txt": xs.LengthSorted(xs.Shuffled(24, 4), Y),
    "74 --plan TorchShuffled --batch-size 4 --seed 2 --world-size 3": xs.TorchShuffled(74, 4, world_size=3, seed=2),
    "recorded --plan Replayed --world-size 2": xs.Replayed(RECORDED),
    "--config mix.yaml --data a=y.txt --data b=1e2": xs.Interleaved(
        [xs.Packed(Y, 9), xs.Shuffled(100, 4)], proportions=[0.001, 0.002]
    ),
    "y.txt --config zip.json": xs.Zipped([xs.Balanced(Y, 2, version=2), xs.Shuffled(24, 3)], shared=True),
    "y.txt --plan Balanced --batch-size 4 --version 2": xs.Balanced(Y, 4, version=2),
    "images --plan Balanced --batch-size 4 --proportions 0=natural,5=uniform --seed 1e3": xs.from_config(
        {"type": "Balanced", "batch_size": 4, "proportions": {0: "natural", 5: "uniform"}, "seed": 1000}, labels=Y
    ),
    "y.txt --plan Bucketed --max-tokens 9 --plan Remapped --indices 23,0,1": xs.Remapped(
        xs.Bucketed([3, 1, 1], max_tokens=9), [23, 0, 1]
    ),
    "24 --plan sequential --batch-size 4": xs.Sequential(24, 4),
    "y.txt --batch-size 4 --seed 7": xs.Shuffled(24, 4, seed=7),
    "24 --plan Interval --interval 3 --shuffle": xs.Interval(24, interval=3, shuffle=True),
    "y.txt --plan Balanced --batch-size 4 --proportions 3=1,1=2,2=1": xs.Balanced(Y, 4, proportions=[2, 1, 1]),
    "images --plan Balanced --batch-size 4 --proportions 3=1,1=2,2=1": xs.Balanced(Y, 4, proportions=[2, 1, 1]),
    "images --plan single-class --batch-size 4 --balance": xs.SingleClass(Y, 4, balance=True),
    "24 --plan Tiled --times 2 --batch-size 4": xs.Tiled(xs.Shuffled(24, 4), 2),
    "y.txt --plan Balanced --batch-size 2 --plan Remapped --indices 23,0,1": xs.Remapped(
        xs.Balanced([3, 1, 1], 2), [23, 0, 1]
    ),
    "y.txt --plan FromSampler --batch-size 4": xs.FromSampler(Y, 4),
    "y.txt --plan Weighted --batch-size 4 --no-replacement": xs.Weighted(Y, 4, replacement=False),
    "y.txt --plan PerClass --classes-per-batch 2 --samples-per-class 2": xs.PerClass(Y, 2, 2),
    "sets.json --plan RepeatFactor --batch-size 2 --threshold 1": xs.RepeatFactor([[1, 2], [], [1]], 2, threshold=1),
    "2e1 --plan RepeatedAugment --batch-size 4 --repeats 2": xs.RepeatedAugment(20, 4, repeats=2),
    "y.txt --plan Bucketed --max-tokens 9": xs.Bucketed(Y, max_tokens=9),
    "30,10 --plan Mixture --batch-size 4 --proportions 0.5,0.5 --pure": xs.Mixture(
        [30, 10], 4, proportions=[1, 1], pure=True
    ),
}

FILES = {
    "mix.yaml": """type: Interleaved
proportions: {"0": 1e-3, 1: 2e-3}
plans:
- {type: Packed, lengths: a, max_tokens: 9}
- {type: Shuffled, n: b, batch_size: 4}
""",
    "zip.json": """\ufeff{"type": "Zipped", "shared": true, "plans": [
    {"type": "Balanced", "batch_size": 2, "version": 2}, {"type": "Shuffled", "batch_size": 3}]}""",
    "twins.yaml": "{type: Zipped, plans: [&a {type: Shuffled, batch_size: 1}, *a]}",
    "twice.yaml": "type: Shuffled\nbatch_size: 2\nbatch_size: 4",
    "code.yaml": "type: !!python/object/apply:os.getcwd []",
    "endless.yaml": "&a {type: Zipped, plans: [*a, *a]}",
    "comma.json": '{"type": "Shuffled",}',
    "empty.yaml": "\n",
    "deep.json": "[" * 100_000,
    "sets.json": "[[1, 2], [], [1]]",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "y.txt").write_text("\n".join(map(str, Y)))
    (tmp_path / "recorded").symlink_to(RECORDED)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    for row, label in enumerate(Y):
        (tmp_path / f"images/{label}").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"images/{label}/{row}.png").touch()

    def run(command):
        try:
            status = main(shlex.split(command))
        except SystemExit as stop:
            status = stop.code
        return (status, *capsys.readouterr())

    return run


@pytest.mark.parametrize("command", COMMANDS)
def test_the_command_line_builds_the_plan_that_python_does(run, command):
    status, out, _ = run(f"preview {command} --json --plot p.png")
    assert status == 0 and json.loads(out)["fingerprint"] == COMMANDS[command].fingerprint
    assert matplotlib.image.imread("p.png").std() > 0.05


def test_preview_shows_padding_and_waiting_and_suggests_align(run):
    command = "preview y.txt --plan Bucketed --batch-size 2 --world-size 2"
    assert "try --align 2" in run(command)[1]
    figures = json.loads(run(f"{command} --align 2 --json")[1])
    assert (figures["padding"], figures["busy"], figures["suggested_align"]) == (0, 1, None)


def test_preview_suggests_aligned_for_chunked(run):
    command = "preview y.txt --plan Chunked --max-tokens 3 --world-size 2"
    assert "try --plan Aligned --align 2" in run(command)[1]
    assert "try" not in run(f"{command} --plan Aligned --align 2")[1]


def test_every_plan_is_among_those_commands():
    assert {type(plan) for plan in COMMANDS.values()} == set(plan_classes().values())


def test_the_figures(run):
    figures = json.loads(run("preview y.txt --plan Balanced --batch-size 6 --world-size 3 --echo 2 --json")[1])
    assert (figures["steps_per_rank"], figures["fillers"], figures["repeats"]) == ([4, 4, 4], 12, 4)
    assert figures["coverage"] == 20 / 24 and figures["most_copies"] == 2
    assert figures["classes"][0] == {"name": "1", "samples": 12, "draws": 8, "before": 1 / 2, "after": 1 / 3}


@pytest.mark.parametrize(("options", "fillers"), [("2100", 0), ("2050", 6), ("2100 --tail pad", 7 * 256)])
def test_the_last_step_is_shared_out_by_default(run, options, fillers):
    figures = json.loads(run(f"preview {options} --batch-size 256 --world-size 8 --json")[1])
    assert (figures["fillers"], figures["coverage"], figures["repeats"]) == (fillers, 1, 0)


def test_a_config_shows_the_shares_of_its_children_or_classes(run):
    def shares(command):
        return [(one["name"], one["samples"]) for one in json.loads(run(f"preview {command} --json")[1])["classes"]]

    assert shares("--config mix.yaml --data a=y.txt --data b=100") == [("plans[0]", 24), ("plans[1]", 100)]
    assert shares("y.txt --config zip.json") == [("1", 12), ("2", 8), ("3", 4)]


def test_many_classes_fit_on_a_screen(run, tmp_path):
    (tmp_path / "many.txt").write_text("\n".join(str(row % 1203) for row in range(5000)))
    status, out, _ = run("preview many.txt --plan Balanced --batch-size 8 --plot p.png")
    assert status == 0 and "1,193 classes between" in out and len(out.splitlines()) < 24


def test_a_huge_epoch_says_how_much_was_counted(run):
    out = run("preview 1e12 --batch-size 1000 --world-size 8")[1]
    assert "125,000,000 on 8 ranks" in out and "the first 2,500 steps only" in out


@pytest.mark.filterwarnings("error:Glyph")
def test_class_names_stay_plain_text(run, tmp_path):
    (tmp_path / "odd.txt").write_text("label\n$\\frac$\n\x1b[2Jx\n_猫\n", encoding="utf-8")
    status, out, err = run("preview odd.txt --batch-size 2 --plot p.svg")
    assert (
        (status, err) == (0, "") and "\x1b" not in out and all(name in out for name in ("$\\frac$", "\\x1b[2Jx", "_猫"))
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("preview nowhere --batch-size 2", "'nowhere' does not exist"),
        ("preview 24", "needs --batch-size"),
        ("preview 24 --batch-size two", "error: batch_size must be an integer"),
        ("preview 24 --batch-size 2 --proportions sqrt", "--proportions is not an option of Shuffled"),
        ("preview 24 --plan Balanced --batch-size 2", "needs labels"),
        ("preview 24 --plan Nice", "'Nice' is not a plan"),
        ("preview 1,000 --batch-size 2", "without commas"),
        ("preview 24 --batch-size 2 --world-size 0", "world_size must be at least 1"),
        ("preview y.txt --batch-size 2 --column name", "no column named 'name'"),
        ("preview y.txt --batch-size 2 --plot y.txt", "would be overwritten"),
        ("preview 24 --batch-size 2 --plot no/p.png", "no/p.png"),
        ("preview --batch-size 2", "Pass SOURCE"),
        ("preview 24 --plan Zipped", "pass it as --config"),
        ("preview 24 --config zip.json --batch-size 2", "holds the whole plan"),
        ("preview --config mix.yaml --data a=y.txt", "data entry 'b', which is missing"),
        ("preview --config mix.yaml --data a=y.txt --data a=9", "'a' twice"),
        ("preview y.txt --config zip.json --data a=9", "does not use it"),
        ("preview 24 --config twice.yaml", "'batch_size' appears twice"),
        ("preview 24 --config code.yaml", "could not determine a constructor"),
        ("preview 24 --config endless.yaml", "nested 32 deep"),
        ("preview 24 --config comma.json", "no comma after the last entry"),
        ("preview 24 --config empty.yaml", "it is empty"),
        ("preview 24 --config deep.json", "nested too deeply"),
        pytest.param(
            f"preview y.txt --plan Balanced --batch-size 2 --proportions {'[' * 100_000}",
            "nested too deeply",
            id="deep",
        ),
        pytest.param(
            f"preview y.txt --plan Balanced --batch-size 2 --proportions {'[' * 500}{']' * 500}", "flat list", id="500"
        ),
        ("diff images y.txt", "holds no rank-*.jsonl"),
    ],
)
def test_a_mistake_is_a_message_and_status_2(run, command, message):
    status, out, err = run(command)
    assert (status, out) == (2, "") and message in err


INNER = "plan: {type: Shuffled, n: 8, batch_size: 2}"
HUGE = "1" + "0" * 400


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (f'{{type: MultiScale, {INNER}, scales: ["1e400"]}}', "too large|scales"),
        (f"{{type: MultiScale, {INNER}, scales: [[{HUGE}, 1]]}}", "too large|scales"),
        ('{type: RepeatFactor, label_sets: [[1]], batch_size: 1, threshold: "1e400"}', "too large|threshold"),
        ("{type: Balanced, batch_size: 2, labels: &a [*a]}", "contains itself"),
        ("type: Shuffled\nn: !!bool zz", "not a valid bool.*line 2, column 4"),
        ('n: !!int ""', "not a valid int"),
        ("n: !!float zz", "not a valid float"),
        ("n: [!!timestamp zz]", "not a valid timestamp"),
        ("n: 2020-13-45", "not a valid timestamp"),
        ('n: "\\UFFFFFFFF"', "Cannot read 'bad.yaml'"),
        ("n: 1\0", "Save it as UTF-8"),
    ],
    ids=lambda text: text[:30].replace("\0", ""),
)
def test_a_bad_value_in_a_config_is_a_message_and_status_2(run, tmp_path, config, message):
    (tmp_path / "bad.yaml").write_text(config)
    status, out, err = run("preview --config bad.yaml")
    assert (status, out) == (2, "") and re.search(message, err)


def test_preview_refuses_what_a_new_run_would_but_shows_an_old_runs_update(run):
    status, _, err = run("preview 24 --config twins.yaml")
    assert status == 2 and "Give each its own seed" in err
    assert run("preview 24 --config twins.yaml --update 3")[0] == 0


def test_diff_and_parity(run, tmp_path):
    for name, stop in (("a", None), ("b", None), ("c", 3)):
        record(tmp_path / name, stop=stop)
    assert run("diff a b")[:2] == (0, "a and b agree in all 24 steps.\n")
    status, out, _ = run("diff a c --json")
    assert status == 1 and json.loads(out)["difference"]["step"] == 3
    status, out, _ = run("parity y.txt --plan Balanced --batch-size 4 --world-size 2 --json")
    assert status == 0 and json.loads(out)["steps"] == 12


def test_it_runs_as_a_module_and_loads_no_framework():
    command = [sys.executable, "-X", "importtime", "-m", "xsampler", "preview", "10", "--batch-size", "4"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "3 batches of 4" in done.stdout and "numpy" in imported
    assert not imported & {"torch", "mindspore", "cv2", "matplotlib"}
