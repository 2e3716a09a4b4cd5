"""A save removes what killed saves left, and nothing that a living one still needs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import xsampler as xs
from xsampler.system.storage import replacing

# The system kills a process whose file passes the limit, once Python no longer ignores that signal.
KILLED = """
import resource, signal, sys, xsampler as xs
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
xs.ClassIndex(range(5000)).save(sys.argv[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it takes a day")
def test_the_next_save_removes_the_file_of_a_killed_one(tmp_path):
    root = Path(xs.__file__).parents[1]
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "index"], cwd=root).returncode == -signal.SIGXFSZ
    assert [path.suffix for path in tmp_path.iterdir()] == [".tmp"]
    xs.ClassIndex([1, 0]).save(tmp_path / "index")
    assert os.listdir(tmp_path) == ["index"]


def test_a_save_that_is_under_way_is_left_alone(tmp_path):
    with replacing(tmp_path / "index") as temporary:
        Path(temporary).write_text("last")
        xs.ClassIndex([1, 0]).save(tmp_path / "index")
    assert (tmp_path / "index").read_text() == "last"


def test_another_machines_file_goes_only_when_it_is_old_and_the_users_own_never(tmp_path):
    fresh, old = (tmp_path / f".xsampler-ab-999999999-{digit * 32}.tmp" for digit in "01")
    own = tmp_path / ".notes.tmp"
    for path in (fresh, old, own):
        path.touch()
    for path in (old, own):
        os.utime(path, (0, 0))
    xs.ClassIndex([1, 0]).save(tmp_path / "index")
    assert set(tmp_path.iterdir()) == {fresh, own, tmp_path / "index"}
