"""The pretraining example, started as a user starts it."""

from pydoc_data.topics import topics

import numpy as np
import pytest

from tests.processes import EXAMPLES, msrun, torchrun
from tests.tokens import write_tokens

pytestmark = [pytest.mark.launch, pytest.mark.slow]


def test_a_run_that_is_killed_in_pytorch_goes_on_in_mindspore_on_other_processes(tmp_path):
    names = "assert", "while", "lambda", "pass", "with"
    files = [write_tokens(tmp_path / name, [text.encode() for text in topics[name].split("\n\n")]) for name in names]
    torchrun(1, EXAMPLES / "pretrain/with_torch.py", tmp_path / "unbroken", *files)
    torchrun(4, EXAMPLES / "pretrain/with_torch.py", tmp_path / "moved", *files, "--kill-at=4", status=1)
    msrun(2, EXAMPLES / "pretrain/with_mindspore.py", tmp_path / "moved", *files)
    unbroken, moved = (np.loadtxt(tmp_path / f"{name}/losses.csv", delimiter=",") for name in ("unbroken", "moved"))
    assert moved[:, 0].tolist() == list(range(20)) and moved[:, 3].tolist() == [4] * 4 + [2] * 16
    assert np.abs(moved[:, 2] - unbroken[:, 2]).max() < 1e-4
    assert unbroken[-1, 2] < unbroken[0, 2] - 1 and unbroken[-1, 1] > 0
