"""Imports point one way, and what is optional stays so."""

import ast
import subprocess
import sys

import pytest

import xsampler
from tests.snippets import ROOT
from xsampler import backend

# A layer imports only from the rows below its own.
LAYERS = [
    ["xsampler.__main__"],
    ["xsampler.cli"],
    ["xsampler.verify", "xsampler.testing"],
    ["xsampler_torch", "xsampler_mindspore"],
    ["xsampler.backend"],
    ["xsampler.stream", "xsampler.config"],
    ["xsampler.plans", "xsampler.datasets"],
    ["xsampler.algorithms"],
    ["xsampler.labels", "xsampler.draw"],
    ["xsampler.arguments", "xsampler.environment", "xsampler.files", "xsampler.ragged", "xsampler.version"],
]
DEPTHS = {layer: depth for depth, row in enumerate(LAYERS) for layer in row}
OPTIONAL = ("torch", "mindspore", "cv2", "matplotlib", "pyarrow", "tqdm", "yaml")
SOURCES = {
    ".".join(path.relative_to(base).with_suffix("").parts): path
    for base in (ROOT, ROOT / "backends")
    for path in base.glob("xsampler*/**/*.py")
}
BACKENDS = [module for module in SOURCES if module.startswith("xsampler_")]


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
    assert ("xsampler_torch", "xsampler.backend") in edges and ("xsampler.stream", "xsampler.plans") in edges
    # The package itself loads each public name when it is first used, so it has no layer.
    edges = {(user, used) for user, used in edges if user != "xsampler" and used[9:] not in xsampler.__all__}
    assert [(user, used) for user, used in edges if DEPTHS[used] <= DEPTHS[user]] == []


def test_a_backend_uses_only_what_the_door_offers():
    used = {name for module in BACKENDS for name in imports_of(module) if name.split(".")[0] == "xsampler"}
    offered = {f"xsampler.backend.{name}" for name in backend.__all__}
    assert used <= offered | {f"xsampler.{name}" for name in xsampler.__all__}
    assert offered - used == {"xsampler.backend.MPIRUN"}  # The manual's example needs that one.


def test_a_samplers_help_shows_only_three_names_for_backends():
    public = {name: getattr(xsampler.Stream, name) for name in dir(xsampler.Stream) if not name.startswith("_")}
    assert [name for name, member in public.items() if "backend" in member.__doc__] == ["feed", "find_world", "share"]


def private_names(modules, defined):
    """The underscored attributes that these modules define, or else those that they mention."""
    nodes = [node for module in modules for node in ast.walk(ast.parse(SOURCES[module].read_text(encoding="utf-8")))]
    names = {n.attr for n in nodes if isinstance(n, ast.Attribute) and (not defined or isinstance(n.ctx, ast.Store))}
    names |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    return {name for name in names if name.startswith("_") and not name.endswith("__")}


def test_a_backend_touches_no_underscored_member_of_the_core():
    inherited = private_names(["xsampler.stream.stream"], defined=True)
    core = private_names(
        [name for name in SOURCES if name.startswith(("xsampler.stream", "xsampler.plans"))], defined=True
    )
    assert "_bookmark" in inherited
    for package in ("xsampler_torch", "xsampler_mindspore"):
        modules = [module for module in BACKENDS if module.startswith(package)]
        assert (private_names(modules, defined=False) - private_names(modules, defined=True)) & core == set()
        subclasses = [module for module in modules if "(BaseStream" in SOURCES[module].read_text(encoding="utf-8")]
        assert subclasses and private_names(subclasses, defined=False) & inherited == set()


def test_a_framework_is_imported_only_by_its_backend_and_the_parity_check():
    for framework in ("torch", "mindspore"):
        users = {module for module in SOURCES for name in imports_of(module) if name.split(".")[0] == framework}
        assert {layer_of(module) for module in users - {"xsampler.verify.parity"}} == {f"xsampler_{framework}"}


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


def test_every_warning_goes_through_the_one_function_that_gives_it_its_class():
    assert [name for name, path in SOURCES.items() if "warnings.warn(" in path.read_text(encoding="utf-8")] == [
        "xsampler.environment"
    ]
