"""The documentation site builds strictly, and its API reference has every public name."""

import importlib
import inspect
import re

import pytest

from tests.processes import ROOT, run

MODULES = [
    "xsampler",
    "xsampler.backend",
    "xsampler.testing",
    "xsampler_torch",
    "xsampler_torch.huggingface",
    "xsampler_torch.lightning",
    "xsampler_mindspore",
]


def public_names(module):
    """Each public class and function, by its full name. Constants and aliases can have no docstring."""
    values = {
        f"{module}.{name}": getattr(importlib.import_module(module), name)
        for name in importlib.import_module(module).__all__
    }
    return {name: value for name, value in values.items() if inspect.isclass(value) or inspect.isfunction(value)}


@pytest.fixture(scope="module")
def anchors(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    run("mkdocs", "build", "--site-dir", site, cwd=ROOT)
    pages = "".join(page.read_text(encoding="utf-8") for page in site.glob("api/*.html"))
    return set(re.findall(r'<h\d id="([^"]+)"', pages))


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_has_a_heading_in_the_reference(anchors, module):
    names = public_names(module)
    shown = {value for name, value in {**public_names("xsampler"), **names}.items() if name in anchors}
    assert names and [name for name, value in names.items() if value not in shown] == []


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_and_method_has_a_docstring(module):
    lacking = []
    for name, value in public_names(module).items():
        # A dataclass or a NamedTuple with no docstring gets its signature as one.
        lacking += [name] * (not value.__doc__ or value.__doc__.startswith(f"{value.__name__}("))
        for kind in (kind for kind in getattr(value, "__mro__", ()) if kind.__module__.startswith("xsampler")):
            members = {key for key, one in vars(kind).items() if inspect.isroutine(one) or isinstance(one, property)}
            lacking += [f"{name}.{key}" for key in members if key[0] != "_" and not documented(value, key)]
    assert lacking == []


def documented(kind, name):
    """A method that fills in one of a base class, ours or a framework's, is described there."""
    return any(name in vars(base) and getattr(base, name).__doc__ for base in kind.__mro__)
