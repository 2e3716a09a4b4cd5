"""The two training examples, started as a user starts them."""

import re

import numpy as np
import pytest

import xsampler as xs
from tests.processes import EXAMPLES, LAUNCHERS, one_msrun_at_a_time, python, run

pytestmark = [pytest.mark.launch, pytest.mark.slow, pytest.mark.timeout(600)]


def train(framework, out, *options):
    output = LAUNCHERS[framework](2, EXAMPLES / f"train_{framework}.py", out, *options)
    return int(re.search(r"accuracy: (\d+) of 297", output).group(1))


def losses(out):
    return np.loadtxt(out / "losses.csv", delimiter=",")[:, 2]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def accuracies(runs):
    return {framework: train(framework, runs / framework) for framework in LAUNCHERS}


def test_the_losses_agree_at_each_of_200_steps(runs, accuracies):
    gaps = np.abs(losses(runs / "torch") - losses(runs / "mindspore"))
    assert len(gaps) == 200 and gaps.max() < 1e-4
    assert accuracies["torch"] == accuracies["mindspore"] > 200
    assert xs.Trace(runs / "torch/trace").diff(runs / "mindspore/trace").ok


def test_they_disagree_with_another_seed(runs, accuracies):
    train("torch", runs / "other", "--seed=1")
    assert np.abs(losses(runs / "other") - losses(runs / "mindspore")).max() > 0.05
    output = python(EXAMPLES / "plot_losses.py", runs / "torch", runs / "other", "--out", runs / "losses.png")
    assert "in 200 steps" in output and (runs / "losses.png").stat().st_size


def test_a_mindspore_run_goes_on_in_pytorch_with_the_unbroken_losses(runs, accuracies, tmp_path):
    train("mindspore", tmp_path, "--epochs=2")
    assert train("torch", tmp_path) == accuracies["torch"]
    assert losses(tmp_path) == pytest.approx(losses(runs / "torch"), abs=1e-5)


def test_a_killed_pytorch_run_goes_on_in_mindspore_on_half_the_cards(tmp_path):
    with one_msrun_at_a_time():
        output = run("bash", EXAMPLES / "move_a_run.sh", tmp_path)
    moved = np.loadtxt(tmp_path / "moved/losses.csv", delimiter=",")
    assert "SIGKILL" in output and moved[:, 3].tolist() == [4] * 48 + [2] * 55
    assert np.abs(np.delete(moved[:, 2], [45, 46, 47]) - losses(tmp_path / "unbroken")).max() < 1e-4
