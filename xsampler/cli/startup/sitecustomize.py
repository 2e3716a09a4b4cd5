"""`xsampler record` puts this folder on PYTHONPATH, so Python runs this file first in each of the job's processes.

It imports nothing heavy until the job has imported torch, because a job may set variables for NumPy and torch first.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any


class _Finder:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._is_asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        settings = self._settings
        if name in settings["homes"]:  # The job's own environment need not have xsampler.
            return importlib.machinery.PathFinder.find_spec(name, [settings["homes"][name]])
        if name != "torch" or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_watch(module: Any) -> None:
                load(module)
                importlib.import_module("xsampler.cli.record").watch_every_loader(settings["folder"], settings["keep"])

            spec.loader.exec_module = load_and_watch
        return spec


def _start() -> None:
    if "XSAMPLER_RECORD" in os.environ:
        sys.meta_path.insert(0, _Finder(json.loads(os.environ["XSAMPLER_RECORD"])))
    # This file hides any `sitecustomize` of the job's own. So run that one too.
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(hidden)
        hidden.loader.exec_module(sys.modules["sitecustomize"])


if __name__ == "sitecustomize":
    _start()
