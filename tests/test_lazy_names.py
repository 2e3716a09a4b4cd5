"""A public name is imported when it is first used, and behaves as if it had always been there."""

import ast
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import xsampler as xs

INIT = Path(xs.__file__)


def modules_after(code, given=b""):
    """Our modules that a new process has loaded once it has run the code."""
    report = "import sys; print(*(name for name in sys.modules if name.startswith('xsampler')))"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\n{report}"], input=given, capture_output=True, cwd=INIT.parents[1], timeout=120
    )
    assert done.returncode == 0, done.stderr.decode()
    return set(done.stdout.decode().split())


def test_the_import_and_dir_load_only_the_version():
    code = "import xsampler; assert {'Shuffled', 'audit', '__version__'} <= set(dir(xsampler))"
    assert modules_after(code) == {"xsampler", "xsampler.version"}


def test_a_worker_loads_no_plan_and_no_stream_for_a_seeded_dataset():
    code = "import pickle, sys; dataset, draw = pickle.load(sys.stdin.buffer); assert dataset[draw] == 'b'"
    loaded = modules_after(code, pickle.dumps((xs.Seeded(["a", "b"]), xs.Draw(1, seed=5))))
    assert xs.Seeded.__module__ in loaded
    assert not loaded & {one.__module__ for one in (xs.Plan, xs.Step, xs.Trace, xs.read_labels, xs.ImageFolder)}


def test_any_name_may_be_the_first():
    """A circle of imports fails only if it is entered at the wrong place."""
    code = """
import importlib, sys
for name in importlib.import_module("xsampler").__all__:
    for module in [module for module in sys.modules if module.startswith("xsampler")]:
        del sys.modules[module]
    getattr(importlib.import_module("xsampler"), name)
"""
    assert "xsampler" in modules_after(code)


def test_a_config_finds_a_plan_that_was_never_imported():
    code = "from xsampler import from_config; from_config({'type': 'Interval', 'n': 9, 'interval': 3})"
    assert xs.Interval.__module__ in modules_after(code)


def test_type_checkers_see_the_names_that_a_program_gets():
    nodes = ast.walk(ast.parse(INIT.with_suffix(".pyi").read_text(encoding="utf-8")))
    declared, starred = {}, {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.level:
            for alias in node.names:
                exec(f"from xsampler.{node.module} import {alias.name} as {alias.asname}", {}, declared)
    exec("from xsampler import *", {}, starred)
    assert starred == declared and "Shuffled" in starred


def test_an_unknown_name_is_the_usual_error():
    with pytest.raises(AttributeError, match="module 'xsampler' has no attribute 'Shufled'"):
        xs.Shufled  # noqa: B018
