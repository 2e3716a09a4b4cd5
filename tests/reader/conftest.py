import pytest

import xsampler as xs


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "labels").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "labels"

    return saved


@pytest.fixture
def read(saved):
    return lambda content, **options: xs.read_labels(saved(content), **options).tolist()
