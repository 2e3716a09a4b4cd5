"""Running scripts and launchers: on 127.0.0.1, within a time limit, leaving no process behind."""

import contextlib
import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
PATHS = [str(ROOT / folder) for folder in (".", "backends", "tests/startup")]
TIME_LIMIT = 280


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run(*command, cwd=None, status=0, **variables):
    """The command's output, if it ends with this status."""
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(filter(None, [*PATHS, os.environ.get("PYTHONPATH")])),
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "HF_HUB_OFFLINE": "1",
        **variables,
    }
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        process = psutil.Popen(
            list(map(str, command)),
            cwd=cwd or scratch,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        ended = _wait_and_clean_up(process)
        log.seek(0)
        output = log.read().decode(errors="replace")
    assert ended == status, f"{command} ended with {ended}:\n{output[-6000:]}"
    return output


def _wait_and_clean_up(process):
    descendants, deadline = {process}, time.monotonic() + TIME_LIMIT
    try:
        while time.monotonic() < deadline:
            with contextlib.suppress(psutil.NoSuchProcess):  # Launchers give their workers process groups of their own.
                descendants.update(process.children(recursive=True))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=0.2)
                return process.returncode
        return "the time limit"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        for descendant in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                descendant.kill()


def python(*arguments, **options):
    return run(sys.executable, *arguments, **options)


def torchrun(count, *arguments, **options):
    place = "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    return run("torchrun", f"--nproc-per-node={count}", *place, *arguments, **options)


@contextlib.contextmanager
def one_msrun_at_a_time():
    with open(Path(tempfile.gettempdir(), f"xsampler-msrun-{os.getuid()}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Its workers take fixed ports.
        yield


def msrun(count, *arguments, **options):
    with one_msrun_at_a_time():
        workers = f"--worker_num={count}", f"--local_worker_num={count}"
        return run(
            "msrun",
            *workers,
            "--master_addr=127.0.0.1",
            f"--master_port={free_port()}",
            "--join=True",
            *arguments,
            **options,
        )


def mpirun_on_loopback():
    """The start of a command for two processes. Without a suitable Open MPI, the test is skipped."""
    if not shutil.which("mpirun") and not os.environ.get("CI"):
        pytest.skip("Open MPI is not installed")
    if " 4." not in run("mpirun", "--version"):
        pytest.skip("only Open MPI 4 can be held to the loopback interface")
    return "mpirun --allow-run-as-root --oversubscribe -H 127.0.0.1:2 --mca oob_tcp_if_include lo"


LAUNCHERS = {"torch": torchrun, "mindspore": msrun}
