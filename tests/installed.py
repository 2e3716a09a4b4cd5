"""What nox runs in a clean environment outside the checkout. The arguments are the frameworks that are installed."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

from snippets import ROOT, blocks

import xsampler

installed = set(sys.argv[1:])
missing = {"torch", "mindspore"} - installed
assert ROOT not in Path(xsampler.__file__).parents
for package in ("xsampler", "xsampler_torch", "xsampler_mindspore"):
    assert Path(importlib.util.find_spec(package).origin).with_name("py.typed").exists()

snippets = [code for code in blocks(ROOT / "README.md", "python") if not any(name in code for name in missing)]
assert len(snippets) == 1 + len(installed)
exec("\n".join(snippets))

Path("labels.csv").write_text("label\n玫瑰\n菊花\n", encoding="gbk")  # The decoder is a dependency.
assert xsampler.read_labels("labels.csv").tolist() == ["玫瑰", "菊花"]

command = Path(sys.executable).with_name("xsampler")
preview = subprocess.check_output([command, "preview", "100", "--batch-size=10", "--world-size=4", "--json"])
assert json.loads(preview)["steps_per_rank"] == [3] * 4

parity = subprocess.run([command, "parity", "100", "--batch-size=10"], capture_output=True, text=True)
assert parity.returncode == 2 and any(f'pip install ".[{name}]"' in parity.stderr for name in missing), parity.stderr
print("The command and the README's snippets ran with", " and ".join(installed) or "neither framework")
