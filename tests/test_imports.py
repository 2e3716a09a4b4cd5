"""Imports point one way, and what is optional stays so."""

import ast
import subprocess
import sys

import pytest

from tests.snippets import ROOT

# A layer imports only from the rows below its own.
LAYERS = [
    ["xsampler.__main__"],
    ["xsampler.cli"],
    ["xsampler"],
    ["xsampler.checks", "xsampler.testing"],
    ["xsampler_torch", "xsampler_mindspore"],
    ["xsampler.stream"],
    ["xsampler.plans", "xsampler.data"],
    ["xsampler.frozen"],
    ["xsampler.inputs"],
    ["xsampler.system", "xsampler.ragged", "xsampler.version"],
]
DEPTHS = {layer: depth for depth, row in enumerate(LAYERS) for layer in row}
OPTIONAL = ("torch", "mindspore", "cv2", "matplotlib", "tqdm")
SOURCES = {
    ".".join(path.relative_to(base).with_suffix("").parts): path
    for base in (ROOT, ROOT / "backends")
    for path in base.glob("xsampler*/**/*.py")
}


def layer_of(module):
    parts = [part for part in module.split(".") if part != "__init__"]
    return ".".join(parts[: 2 if parts[0] == "xsampler" else 1])


def imports_of(module):
    for node in ast.walk(ast.parse(SOURCES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = module.split(".")[: -node.level] if node.level else []
            yield from (".".join(filter(None, [*package, node.module, alias.name])) for alias in node.names)


def test_imports_point_one_way():
    edges = {(layer_of(module), layer_of(name)) for module in SOURCES for name in imports_of(module)}
    edges = {(user, used) for user, used in edges if used.startswith("xsampler") and user != used}
    assert ("xsampler_torch", "xsampler.stream") in edges and ("xsampler.stream", "xsampler.plans") in edges
    assert [(user, used) for user, used in edges if DEPTHS[used] <= DEPTHS[user]] == []


def test_a_framework_is_imported_only_by_its_backend_and_the_parity_check():
    for framework in ("torch", "mindspore"):
        users = {module for module in SOURCES for name in imports_of(module) if name.split(".")[0] == framework}
        assert {layer_of(module) for module in users - {"xsampler.checks.parity"}} == {f"xsampler_{framework}"}


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT, timeout=120)


def test_the_core_and_the_command_load_nothing_optional():
    result = python(f"import sys, xsampler.cli.main, xsampler.testing; print(sys.modules.keys() & {OPTIONAL})")
    assert result.stdout == "set()\n"


@pytest.mark.parametrize(
    ("code", "extra"),
    [
        ("import xsampler_torch", "torch"),
        ("import xsampler_mindspore", "mindspore"),
        ("import xsampler; xsampler.ImageFolder('.')", "opencv-headless"),
        ("from xsampler.cli.main import main; main(['preview', '9', '--batch-size=3', '--plot=x.png'])", "plot"),
    ],
)
def test_a_missing_extra_gives_its_install_command(code, extra):
    result = python(f"import sys; sys.modules.update(dict.fromkeys({OPTIONAL})); {code}")
    assert f'pip install ".[{extra}]"' in result.stderr
