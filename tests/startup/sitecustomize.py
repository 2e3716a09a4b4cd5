"""Python runs this first in each process that a test starts. It fails one that ends with Gloo's threads still there.

Such a thread aborts the process if it frees a tensor while Python shuts down. That is rare, and this check is certain.
"""

import atexit
import contextlib
import os
import sys
import time
from pathlib import Path


def gloo_is_running():
    for thread in Path("/proc/self/task").glob("*"):
        with contextlib.suppress(OSError):  # The thread has ended meanwhile.
            if (thread / "comm").read_text().startswith("pt_gloo"):
                return True
    return False


@atexit.register  # The first to register is the last to run.
def check():
    deadline = time.monotonic() + 2  # Linux lists a thread for a moment after it was joined.
    while "torch" in sys.modules and gloo_is_running():
        if time.monotonic() > deadline:
            print('Gloo outlives this script. See "End a job" in docs/pytorch.md.', file=sys.stderr, flush=True)
            os._exit(1)
        time.sleep(0.01)
