import json
from pathlib import Path

import pytest

from tests.pinned.sweeps import NAMES, observed

PINNED = json.loads(Path(__file__).with_name("sweeps.json").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_many_small_plans_are_as_they_were(name):
    assert observed(name) == PINNED[name]
