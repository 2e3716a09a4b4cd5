"""The manual is true: its snippets run, its commands print what it shows, and its links lead somewhere."""

import re
import shlex

import pytest

from tests.processes import python, run
from tests.snippets import PAGES, ROOT, blocks, examples
from xsampler.config import plan_classes

ENGLISH = [page for page in PAGES if "zh-CN" not in page.name]
START = """
import sys, warnings, xsampler
warnings.simplefilter("error", xsampler.SamplerWarning)
sys.stdout = open("printed.txt", "w", buffering=1, encoding="utf-8")
"""


def pages_with(language):
    pages = [page for page in ENGLISH if blocks(page, language) and page.parent.name != "projects"]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def test_each_projects_page_is_read_by_that_projects_tests():
    tests = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests/projects").glob("*.py"))
    pages = [page.stem for page in ENGLISH if page.parent.name == "projects" and blocks(page, "python")]
    assert pages and [name for name in pages if f'page("{name}")' not in tests] == []


@pytest.mark.slow
@pages_with("python")
def test_a_pages_snippets_and_commands_run_in_order_and_print_what_is_shown(page, tmp_path):
    (tmp_path / "page.py").write_text(START + 'print(end="\\f")\n'.join(blocks(page, "python")), encoding="utf-8")
    python("page.py", cwd=tmp_path)  # It writes the files that the commands read.
    outputs = (tmp_path / "printed.txt").read_text(encoding="utf-8").split("\f")
    assert len(outputs) == len(examples(page))
    for (_, shown), printed in zip(examples(page), outputs):
        assert shown is None or printed == shown
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE):
        printed = run(*shlex.split(command), cwd=tmp_path, status=int("first differ" in shown))
        assert shown in printed


def test_no_page_has_commands_that_are_left_out_above():
    assert [page for page in ENGLISH if blocks(page, "console") and not blocks(page, "python")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_in_plain_markdown(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("language", ["python", "sh", "console", "yaml", "text"])
@pytest.mark.parametrize("page", [page for page in PAGES if page not in ENGLISH], ids=lambda page: page.stem)
def test_a_chinese_page_has_the_same_code_as_the_english(page, language):
    english = page.with_name(page.name.replace(".zh-CN", ""))
    assert blocks(page, "python")
    assert len({re.sub(" *#.*", "", "".join(blocks(one, language))) for one in (page, english)}) == 1


def test_every_plan_has_a_row_with_its_guarantee():
    rows = re.findall(r"^\| [^|]+ \| ([^|]+) \| [^|]+ \|$", (ROOT / "docs/plans.md").read_text("utf-8"), re.MULTILINE)
    assert {name for row in rows for name in re.findall(r"`(\w+)`", row)} == {*plan_classes()}


def test_the_table_of_projects_has_the_versions_that_nox_installs():
    rows = re.findall(r"^\| \[([\w-]+)\].*?\| ([\d., ]+) \|", (ROOT / "docs/limits.md").read_text("utf-8"), re.M)
    listed = {name.lower(): versions.split(", ") for name, versions in rows}
    pins = [pin for pin in re.findall(r'"([\w-]+)==([\d.]+)"', (ROOT / "noxfile.py").read_text()) if pin[0] in listed]
    assert len(pins) >= 11 and [pin for pin in pins if pin[1] not in listed[pin[0]]] == []
