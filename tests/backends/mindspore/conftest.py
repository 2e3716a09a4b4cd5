import mindspore.dataset as ds
import pytest


@pytest.fixture(autouse=True)
def with_mindspores_settings_put_back():
    seed, error_mode = ds.config.get_seed(), ds.config.get_error_samples_mode()
    yield
    ds.config.set_debug_mode(False)
    ds.config.set_error_samples_mode(error_mode)
    ds.config.set_seed(seed)
