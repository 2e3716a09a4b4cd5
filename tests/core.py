"""`python -m tests.core` tests the core quickly. No framework can be imported. Other arguments go to pytest."""

import sys

FRAMEWORKS = ("torch", "mindspore")
FOLDERS = ["xsampler", *(f"tests/{name}" for name in ("pinned", "config", "algorithms", "labels", "plans", "stream"))]
FILES = ["verify/test_trace", "verify/test_trace_columns", "datasets/test_concatenated", "datasets/test_seeded"]
FILES += ["datasets/test_tokens"]
NUMPY_ALONE = [
    *FOLDERS,
    *(f"tests/{name}.py" for name in (*FILES, "datasets/test_wrappers", "test_imports")),
]


def pytest_configure():
    sys.modules.update(dict.fromkeys(FRAMEWORKS))  # An import of these now raises, in every worker.


if __name__ == "__main__":
    import pytest

    options = ["-q", "-p", "tests.core", "-n", "2", "--hypothesis-profile=quick", "--ignore=tests/plans/test_scale.py"]
    sys.exit(pytest.main([*options, *NUMPY_ALONE, *sys.argv[1:]]))
