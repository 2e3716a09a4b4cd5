"""`xsampler record` on jobs that never import xsampler, and the porting page."""

import json
import re
import shlex
import shutil
import signal
import sys

import pytest

import xsampler as xs
from tests.catalog import streams
from tests.processes import free_port, python, torchrun
from tests.snippets import ROOT, blocks

pytestmark = [pytest.mark.launch, pytest.mark.slow]
JOB, PAGE = ROOT / "tests/launch/unaware_job.py", ROOT / "docs/jobs/port.md"


def record(*command, **options):
    return python("-m", "xsampler", "record", "runs", "--", *command, **options)


def seen(folder, job, rank=0):
    return json.loads((folder / f"{job}-{rank}.json").read_text())


def test_a_job_under_torchrun_is_recorded_and_keeps_its_losses_bit_for_bit(tmp_path):
    assert "xsampler" not in JOB.read_text()
    shutil.copy(JOB, tmp_path / "train.py")
    torchrun(2, "train.py", cwd=tmp_path)
    unrecorded = [seen(tmp_path, "plain", rank) for rank in range(2)]
    *words, script = shlex.split(blocks(PAGE, "sh")[0])
    python("-m", *words, "--master-addr=127.0.0.1", f"--master-port={free_port()}", script, cwd=tmp_path)
    assert [seen(tmp_path, "plain", rank) for rank in range(2)] == unrecorded and unrecorded[0] != unrecorded[1]

    (folder,) = (tmp_path / "runs").iterdir()
    assert folder.name == "Photos-30"
    for stream, steps in zip(streams(xs.Replayed(folder), 2), unrecorded):
        assert [batch for _, batch in stream.run(epochs=2)] == [step["indices"] for step in steps]
        assert [x.tolist() for x, _ in xs.Trace(folder).batches(stream.rank)] == [step["x"] for step in steps]
    assert "holds another recording" in record("true", cwd=tmp_path, status=2)
    with pytest.raises(ValueError, match="one of its folders: Photos-30"):
        xs.Trace.load(tmp_path / "runs")


def test_the_trainer_and_lightning_are_recorded_with_their_validation_apart(tmp_path):
    record(sys.executable, JOB, "trainer", "lightning", cwd=tmp_path)
    names = sorted(folder.name for folder in (tmp_path / "runs").iterdir())
    assert names == ["Photos-20", "Photos-20-2", "Photos-30", "Photos-30-2"]
    for job, name in (("trainer", "Photos-30"), ("lightning", "Photos-30-2")):
        stream = xs.Stream(xs.Replayed(tmp_path / "runs" / name))
        assert [batch for _, batch in stream.run(epochs=2)] == [step["indices"] for step in seen(tmp_path, job)]
    validation = [list(range(start, min(start + 8, 20))) for start in (0, 8, 16)]
    assert list(xs.Replayed(tmp_path / "runs/Photos-20").batches(1)) == validation
    with_sanity_check = xs.Replayed(tmp_path / "runs/Photos-20-2", one_epoch=True)
    assert list(with_sanity_check.batches(0)) == validation[:2] + validation * 2


EXTRA_PASSES = """
import os
from torch.utils.data import DataLoader, DistributedSampler
data = range(8)
os.environ.update(WORLD_SIZE="2", LOCAL_RANK="1")
list(DataLoader(data, 4))  # as in Lightning's second process, before the group exists
for rank in range(2):
    if not os.fork():
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
        if rank == 0:
            list(DataLoader(data, 4))
        list(DataLoader(data, 2, sampler=DistributedSampler(data, 2, rank, shuffle=False)))
        os._exit(0)
    os.wait()
"""


def test_a_pass_before_the_rank_is_known_or_on_one_rank_gets_a_folder_of_its_own(tmp_path):
    record(sys.executable, "-c", EXTRA_PASSES, cwd=tmp_path)
    assert list(xs.Replayed(tmp_path / "runs/range-8").batches(0)) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert list(xs.Replayed(tmp_path / "runs/range-8-3").batches(0)) == [[0, 2], [1, 3], [4, 6], [5, 7]]


def test_the_output_the_signals_and_the_status_are_the_jobs_own(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.mine = True")
    code = "import sys; print(sys.argv[1:], sys.mine, 'numpy' in sys.modules); sys.exit(7)"
    paths = f"{tmp_path}:{ROOT}:{ROOT / 'backends'}"
    output = record(sys.executable, "-c", code, "--", "--keep", status=7, PYTHONPATH=paths)
    assert output == "['--', '--keep'] True False\n"
    assert record("sh", "-c", "trap 'echo stopped; exit 3' TERM; kill -TERM $$; sleep 9", status=3) == "stopped\n"
    record("sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)
    assert "Cannot run 'no-such-program'" in record("no-such-program", status=2)
    assert "The command is missing" in record(status=2)


def test_each_fault_on_the_porting_page_is_named_with_its_first_step(tmp_path):
    code = "\n".join(blocks(PAGE, "python")).partition("labels = np.repeat")[0]
    (tmp_path / "page.py").write_text(code, encoding="utf-8")
    printed = re.findall(r"first differ at epoch 0, rank 0, step (\d+): (.*)", python("page.py", cwd=tmp_path))
    rows = re.findall(r"^\| .* \| (\d+) \| `(.*)` \|$", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    assert len(rows) == len(printed) == 5
    for (step, words), (found, message) in zip(rows, printed):
        assert step == found and words in message
