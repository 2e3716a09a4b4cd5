"""A write that is cut short loses nothing, and can be tried again."""

import os
import subprocess
import sys

import pytest

import xsampler as xs

PRELUDE = """
import contextlib, os, resource, sys, warnings
import xsampler as xs

@contextlib.contextmanager
def full_at(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    except OSError:
        print("failed")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
"""


def failures(code, folder):
    """The limit on a file's size holds for a whole process, so the code runs in one of its own."""
    variables = {**os.environ, "PYTHONPATH": os.path.dirname(os.path.dirname(xs.__file__))}
    result = subprocess.run([sys.executable, "-c", PRELUDE + code], cwd=folder, env=variables, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.count(b"failed")


CACHE = """
from xsampler.datasets.folder_cache import cached_listing
with full_at(100), warnings.catch_warnings(record=True) as caught:
    assert cached_listing("images", "mine").counts.tolist() == [1]
assert "Cannot write the cache" in str(caught[0].message)
"""


def test_a_cache_that_does_not_fit_costs_only_time(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "images/x.png").touch()
    assert failures(CACHE, tmp_path) == 0 and os.listdir(tmp_path) == ["images"]


TRACE = """
steps = [step for step, _ in xs.Stream(xs.Shuffled(12, 4)).steps()]
for size in range(0, 400, 3):
    trace = xs.Trace(f"cut-{size}")
    for step in steps:
        with full_at(size):
            trace.record(step)
            continue
        trace.record(step)
"""


def test_a_step_can_be_recorded_again_wherever_the_write_stopped(tmp_path):
    whole = xs.Trace(tmp_path / "whole")
    for step, _ in xs.Stream(xs.Shuffled(12, 4)).steps():
        whole.record(step)
    assert (tmp_path / "whole/rank-00000.jsonl").stat().st_size < 400 and failures(TRACE, tmp_path) > 100
    comparisons = [whole.diff(folder) for folder in tmp_path.glob("cut-*")]
    assert {(one.ok, one.steps) for one in comparisons} == {(True, 3)}


def test_a_class_index_that_does_not_fit_leaves_the_old_one(tmp_path):
    xs.ClassIndex([1, 0]).save(tmp_path / "index")
    assert failures("with full_at(5000): xs.ClassIndex(range(5000)).save('index')", tmp_path) == 1
    assert os.listdir(tmp_path) == ["index"] and len(xs.ClassIndex.load(tmp_path / "index")) == 2


# The system kills a process whose file passes the limit, once Python no longer ignores that signal.
KILLED = """
import signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
index = xs.ClassIndex(range(5000))
if not os.fork():
    with full_at(5000):
        index.save("index")
    os._exit(0)
assert os.WTERMSIG(os.wait()[1]) == signal.SIGXFSZ
"""


def test_a_save_that_is_killed_leaves_the_old_file_and_does_not_stop_the_next(tmp_path):
    xs.ClassIndex([1, 0]).save(tmp_path / "index")
    failures(KILLED, tmp_path)
    assert len(xs.ClassIndex.load(tmp_path / "index")) == 2 and len(list(tmp_path.glob(".xsampler-*.tmp"))) == 1
    xs.ClassIndex([1, 0, 2]).save(tmp_path / "index")
    assert len(xs.ClassIndex.load(tmp_path / "index")) == 3


def test_a_class_index_replaces_no_other_file(tmp_path):
    (tmp_path / "train.csv").write_text("precious")
    with pytest.raises(ValueError, match=r"is not a class index.*Pass another path"):
        xs.ClassIndex([1, 0]).save(tmp_path / "train.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="a device or a pipe"):
        xs.ClassIndex([1, 0]).save(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()
