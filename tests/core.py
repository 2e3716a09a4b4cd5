"""`python -m tests.core` tests the core quickly. No framework can be imported. Other arguments go to pytest."""

import sys

FRAMEWORKS = ("torch", "mindspore")
FOLDERS = ["xsampler", *(f"tests/{name}" for name in ("pinned", "config", "frozen", "inputs", "plans", "stream"))]
FILES = ["checks/test_trace", "checks/test_trace_columns", "data/test_concatenated", "data/test_seeded"]
FILES += ["data/test_tokens"]
NUMPY_ALONE = [
    *FOLDERS,
    "tests/reader",
    *(f"tests/{name}.py" for name in (*FILES, "data/test_wrappers", "test_imports")),
]


def pytest_configure():
    sys.modules.update(dict.fromkeys(FRAMEWORKS))  # An import of these now raises, in every worker.


if __name__ == "__main__":
    import pytest

    options = ["-q", "-p", "tests.core", "-n", "2", "--hypothesis-profile=quick", "--ignore=tests/plans/test_scale.py"]
    sys.exit(pytest.main([*options, *NUMPY_ALONE, *sys.argv[1:]]))
