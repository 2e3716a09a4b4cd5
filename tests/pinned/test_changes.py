import json

import pytest

from tests.pinned.changes import CHANGES, PINS, after, changed

PINNED = json.loads(PINS.read_text())


@pytest.mark.parametrize("name", CHANGES)
def test_the_saved_checkpoint_resumes_and_the_change_is_as_it_was(name):
    state = PINNED[name]["checkpoint"]  # A new one may have other bytes, since zlib stores its bans.
    assert state["format"] == 4 and after(name, state) == after(name, changed(name)) == PINNED[name]["after it"]
