import json
import warnings

import pytest

import xsampler as xs


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture(autouse=True)
def no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", xs.SamplerWarning)
        yield


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "labels").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "labels"

    return saved


@pytest.fixture
def read(saved):
    return lambda content, **options: xs.read_labels(saved(content), **options).tolist()
