"""The mmengine recipe, in the real Runner."""

import uuid

import pytest
import torch
from mmengine import Config
from mmengine.dataset import BaseDataset
from mmengine.model import BaseModel
from mmengine.registry import DATASETS, MODELS
from mmengine.runner import Runner

import xsampler as xs
from tests.catalog import flat
from tests.snippets import blocks, page

_, SAMPLER, CONFIG = blocks(page("timm-and-mmengine"), "python")
LABELS = [0] * 12 + [1] * 4
REST = """
model = dict(type="Noting")
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.1))
custom_imports = dict(imports=["plan_sampler"])
"""


@DATASETS.register_module()
class Numbers(BaseDataset):
    def load_data_list(self):
        return [{"x": index, "gt_label": label} for index, label in enumerate(LABELS)]


@MODELS.register_module()
class Noting(BaseModel):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def forward(self, x, **_):
        self.seen.append(x.tolist())
        return {"loss": self.layer(x[:, None] / 16).mean()}


@pytest.fixture
def train(tmp_path, monkeypatch):
    (tmp_path / "plan_sampler.py").write_text(SAMPLER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # mmengine's checkpoints hold its own objects.

    def train(epochs, seed=7, version=None, more="resume = True\n"):
        run = f"train_cfg = dict(by_epoch=True, max_epochs={epochs})\nwork_dir = {str(tmp_path)!r}\n"
        run += f"experiment_name = {uuid.uuid4().hex!r}\n"  # Each has its own MessageHub, as a new process would.
        config = 'dataset = dict(type="Numbers")\n' + CONFIG.replace("seed=7", f"seed={seed}") + REST + run + more
        config += f'train_dataloader["sampler"]["plan"].update(version={version})\n' if version else ""
        (tmp_path / "job.py").write_text(config)
        return Runner.from_cfg(Config.fromfile(tmp_path / "job.py")).train().seen

    return train


def test_the_runner_trains_on_the_plan_and_resumes(train):
    plan = xs.Balanced(LABELS, 4, version=2, seed=7)
    assert train(1) == list(plan.batches(0))
    assert train(3) == flat(map(plan.batches, (1, 2)))


def test_a_resume_with_another_plan_is_refused(train, tmp_path):
    train(1)
    with pytest.raises(ValueError, match=r"another plan.*load_from") as caught:
        train(2, seed=8)
    assert "seed is 7 there and 8 here" in str(caught.value.__cause__)
    weights = f"load_from = {str(tmp_path / 'epoch_1.pth')!r}\nresume = False\n"
    assert train(1, seed=8, more=weights) == list(xs.Balanced(LABELS, 4, seed=8).batches(0))


def test_a_checkpoint_with_no_state_of_ours_means_version_1(train, tmp_path):
    train(1, version=1)
    saved = torch.load(tmp_path / "epoch_1.pth")
    for entries in ("runtime_info", "resumed_keys"):
        del saved["message_hub"][entries]["xsampler"]
    torch.save(saved, tmp_path / "epoch_1.pth")
    plan = xs.Balanced(LABELS, 4, version=1, seed=7)
    assert train(2) == list(plan.batches(1))
    assert train(4) == flat(map(plan.batches, (2, 3)))
