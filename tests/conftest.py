import atexit
import gc
import multiprocessing.util
import os

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.register_profile("quick", hypothesis.settings.get_profile("seeded"), max_examples=15)
hypothesis.settings.load_profile("seeded")

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests run side by side, so more threads would only wait.

collect_ignore = ["installed.py", "projects", "startup"]  # nox runs the first two, and launched scripts the third.

LAUNCHER_VARIABLES = (
    "RANK",
    "WORLD_SIZE",
    "LOCAL_",
    "NODE_RANK",
    "MS_WORKER",
    "MS_ROLE",
    "OMPI_",
    "PMI_",
    "SLURM_",
    "HOROVOD_",
    "PJRT_",
)


def pytest_collection_finish():
    """The frameworks are imported by now. Without this, each full collection would take a second to look at them."""
    gc.collect()
    gc.freeze()


@atexit.register  # It runs after the frameworks' own clean-up, and before `multiprocessing.util` waits for children.
def end_leftover_workers():
    """A worker of MindSpore's `.map` can outlive the tests. It would keep open the pipe that a CI job waits for."""
    for worker in multiprocessing.active_children():
        worker.kill()


@pytest.fixture(autouse=True)
def outside_any_launcher(monkeypatch):
    for name in list(os.environ):
        if name.startswith(LAUNCHER_VARIABLES):
            monkeypatch.delenv(name)
