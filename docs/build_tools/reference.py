"""A MkDocs hook. An API page lists names with a few words each, and the site adds each name's docstring below."""

import json
import re

PACKAGES = {"xs": "xsampler", "xt": "xsampler_torch", "xm": "xsampler_mindspore"}
STREAM = "plan rank world_size epoch start_step steps_per_epoch set_epoch epochs step steps run skip ban banned explain"
OPTIONS = {
    "xsampler.Stream": {"inherited_members": [*STREAM.split(), "checkpoint", "set_plan", "restore"]},
    "xsampler.Packed": {"inherited_members": ["tokens_per_batch"]},
    "xsampler.Chunked": {"inherited_members": ["tokens_per_batch"]},
    "xsampler.Seeded": {"inherited_members": ["check"]},
    "xsampler.Augmented": {"inherited_members": ["check"]},
    "xsampler.backend": {"filters": ["!^_", "!^(Plan|Step)$"], "show_root_full_path": True},
}


def on_page_markdown(markdown, page, config, files):
    if page.file.src_uri.startswith("api/"):
        for package, rest in re.findall(r"^- `(x[stm])(\.[\w.]+)`", markdown, re.MULTILINE):
            name = PACKAGES[package] + rest
            markdown += f"\n\n::: {name}\n    options: {json.dumps(OPTIONS.get(name, {}))}\n"
    return markdown
