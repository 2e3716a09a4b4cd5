"""The manual is true: its snippets run, its commands print what it shows, and its links lead somewhere."""

import re
import shlex

import pytest

import xsampler as xs
from tests.processes import python, run
from tests.snippets import PAGES, ROOT, blocks
from xsampler.cli.plan_options import plan_classes

ENGLISH = [page for page in PAGES if "zh-CN" not in page.name]


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in ENGLISH if blocks(page, language)], ids=lambda p: p.stem)


@pages_with("python")
def test_a_pages_snippets_run_in_order(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    python("page.py", cwd=tmp_path)


@pages_with("console")
def test_commands_print_what_is_shown(page, tmp_path):
    if blocks(page, "python"):  # They write the files that the commands read.
        python("-c", "\n".join(blocks(page, "python")), cwd=tmp_path)
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE):
        printed = run(*shlex.split(command), cwd=tmp_path, status=int("first differ" in shown))
        assert shown in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("language", ["python", "sh"])
def test_both_readmes_have_the_same_code(language):
    english, chinese = (re.sub(" *#.*", "", "".join(blocks(page, language))) for page in PAGES[:2])
    assert english and english == chinese


def test_every_public_name_is_in_the_manual():
    manual, choosing = "".join(page.read_text(encoding="utf-8") for page in ENGLISH), ROOT / "docs/plans.md"
    assert [name for name in xs.__all__ if name not in manual] == []
    assert [name for name in plan_classes() if f"`{name}(" not in choosing.read_text(encoding="utf-8")] == []
