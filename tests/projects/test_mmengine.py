"""The mmengine recipe, in the real Runner."""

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


def train(folder, epochs):
    run = f"train_cfg = dict(by_epoch=True, max_epochs={epochs})\nwork_dir = {str(folder)!r}\nresume = True\n"
    (folder / "job.py").write_text('dataset = dict(type="Numbers")\n' + CONFIG + REST + run)
    return Runner.from_cfg(Config.fromfile(folder / "job.py")).train().seen


def test_the_runner_trains_on_the_plan_and_resumes(tmp_path, monkeypatch):
    (tmp_path / "plan_sampler.py").write_text(SAMPLER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # mmengine's checkpoints hold its own objects.
    plan = xs.Balanced(LABELS, 4, version=2, seed=7)
    assert train(tmp_path, 1) == list(plan.batches(0))
    assert train(tmp_path, 3) == flat(map(plan.batches, (1, 2)))
