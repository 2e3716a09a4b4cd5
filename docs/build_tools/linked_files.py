"""A MkDocs hook. The pages link to files outside docs/, such as the examples, and the site gets a page for each.

So the same links work in the site and in plain Markdown. A link to a missing file still fails the build.
"""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#]+")


def page_of(path):
    """Where a file of the repository is in the site."""
    if DOCS in path.parents:
        return path.relative_to(DOCS).as_posix()
    return f"source/{path.relative_to(ROOT).as_posix()}.md"


def text_of(path):
    if path.is_dir():
        files = sorted(one for one in path.rglob("*") if one.suffix in (".py", ".sh"))
        return f"# {path.name}\n\n" + "".join(
            f"- [{one.relative_to(path)}]({one.relative_to(path.parent)})\n" for one in files
        )
    text = path.read_text(encoding="utf-8")
    return text if path.suffix == ".md" else f"# {path.name}\n\n````{path.suffix[1:]}\n{text}````\n"


def on_files(files, config):
    origins = {file.src_uri: Path(file.abs_src_path) for file in files.documentation_pages()}
    waiting = list(origins.values())
    while waiting:
        origin = waiting.pop()
        links = LINK.findall(text_of(origin)) if origin.suffix == ".md" or origin.is_dir() else []
        for path in ((origin.parent / link).resolve() for link in links):
            if path.exists() and DOCS not in path.parents and page_of(path) not in origins:
                origins[page_of(path)] = path
                files.append(File.generated(config, page_of(path), content=text_of(path)))
                waiting.append(path)
    config.extra["origins"] = origins


def on_page_markdown(markdown, page, config, files):
    origin, folder = config.extra["origins"][page.file.src_uri], os.path.dirname(page.file.src_uri)
    if origin.suffix != ".md" and not origin.is_dir():
        return markdown
    return LINK.sub(lambda link: os.path.relpath(page_of((origin.parent / link[0]).resolve()), folder), markdown)
