import pytest
import torch

import xsampler as xs
from tests.catalog import expected, flat
from tests.launch.sides import lines
from tests.processes import EXAMPLES, python, torchrun

pytestmark = [pytest.mark.launch, pytest.mark.slow]
PLAN = xs.Shuffled(40, 4)

SHARDED_TWICE = """
import accelerate, lightning, torch, transformers, xsampler as xs, xsampler_torch as xt
from tests.launch.sides import Torch

def loader(kind):
    if kind is None:
        return torch.utils.data.DataLoader(torch.zeros(40, 1), 4, sampler=xt.Sampler(xs.Shuffled(40, 4)))
    return kind(torch.zeros(40, 1), batch_sampler=xt.BatchSampler(xs.Shuffled(40, 4)))

class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch):
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

def refused(words, call):
    try:
        call()
    except (TypeError, ValueError) as error:
        assert words in str(error), error
        print("refused", flush=True)

side = Torch()
for kind in (torch.utils.data.DataLoader, xt.DataLoader, None):
    refused("prepare_data_loader", lambda: list(accelerate.Accelerator(cpu=True).prepare(loader(kind))))
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, logger=False)
    refused("use_distributed_sampler=False", lambda: trainer.fit(Module(), loader(kind)))
del trainer
side.end()
"""


@pytest.mark.parametrize(("trainer", "stops"), [("lightning", [7]), ("accelerate", [7, 10]), ("hf_trainer", [7])])
def test_the_recipe_resumes(trainer, stops, tmp_path):
    """An epoch has 5 steps. For Lightning and the Trainer, tests in one process also resume at an epoch's end."""
    script = EXAMPLES / f"trainers/with_{trainer}.py"
    for stop in (*stops, 15):
        arguments = script, tmp_path, "--seed=3", *[f"--stop={stop}"] * (stop < 15)
        python(*arguments) if trainer == "lightning" else torchrun(2, *arguments)
        for rank in range(2):
            unbroken = flat(expected(xs.Shuffled(40, 4, seed=3), epoch, rank=rank, world_size=2) for epoch in range(3))
            assert lines(tmp_path / f"rank-{rank}.txt") == unbroken[:stop]
    if trainer == "accelerate":  # It ends with an evaluation.
        assert lines(tmp_path / "results.json") == [list(range(14))]


def test_the_trainer_resumes_on_any_processes_that_keep_the_global_batch(tmp_path):
    """An epoch has updates of 4, 4 and 2 batches. On 4 processes, the last is shared out."""
    batches = flat([*expected(PLAN, epoch), [], []] for epoch in range(3))
    for count, start, stop in [(2, 0, 1), (4, 1, 4), (1, 4, 6), (2, 6, 9)]:
        torchrun(
            count, EXAMPLES / "trainers/with_hf_trainer.py", tmp_path, f"--stop={stop}", f"--accumulate={4 // count}"
        )
        files = [tmp_path / f"rank-{rank}.txt" for rank in range(count)]
        assert flat(flat(zip(*map(lines, files)))) == flat(batches[4 * start : 4 * stop])
        for file in files:
            file.unlink()


def test_being_sharded_a_second_time_is_an_error_with_the_recipe(tmp_path):
    (tmp_path / "twice.py").write_text(SHARDED_TWICE)
    assert torchrun(2, tmp_path / "twice.py").count("refused") == 12


def test_fillers_change_no_update_of_the_trainer(tmp_path):
    """39 packed batches, and 11 with a mean loss, on 1 process with 4 steps an update and on 2 with 2."""
    torchrun(1, "-m", "tests.launch.hf_worker", tmp_path / "one", 4)
    torchrun(2, "-m", "tests.launch.hf_worker", tmp_path / "two", 2)
    one, two = (torch.load(tmp_path / name / "weights.pt") for name in ("one", "two"))
    for name, wanted in [("tokens", "tokens"), ("resumed", "tokens"), ("mean", "mean")]:
        assert (two[name] - one[wanted]).abs().max() < 1e-4


def test_processes_that_share_a_model_share_their_batches(tmp_path):
    torchrun(4, "-m", "tests.launch.mesh_worker", tmp_path)
    for process in range(4):
        assert lines(tmp_path / f"{process}.txt") == [expected(xs.Shuffled(12, 2), rank=process // 2, world_size=2)] * 3
