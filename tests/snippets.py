"""The code in the manual. Only the standard library is used, so that a bare installation can run it."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = [*sorted(ROOT.glob("README*.md")), ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def examples(page):
    """Each Python block, and what the page says that it prints: the `text` block straight after it, or None."""
    pattern = r"^```python\n(.*?)^```$(?:\n\n```text\n(.*?)^```$)?"
    return [match.groups() for match in re.finditer(pattern, page.read_text(encoding="utf-8"), re.M | re.S)]


def page(project):
    return ROOT / f"docs/projects/{project}.md"
