"""The slow tests, old and new stacks, and clean installs. `nox` runs all but `old_torch`, which is a large download."""

import configparser
import contextlib
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
TORCH = "torch==2.13.0"
NEW_PIP = ["--upgrade-deps"]  # The pip that comes with Python 3.11 takes twice as long to install a framework.
NUMPY_ALONE = runpy.run_path(str(ROOT / "tests/core.py"))["NUMPY_ALONE"]
# pyarrow 26 needs NumPy 2, and MindSpore needs NumPy 1.
DATASETS = ["datasets==5.2.*", "pyarrow==25.*", "multiprocess", "xxhash"]
# LLaMA-Factory and ms-swift do not take the newest transformers.
OLDER_HUGGING_FACE = [
    *("transformers==4.57.6", "huggingface_hub==0.36.2", "tokenizers==0.22.2", "kernels==0.10.5", "peft==0.18.1"),
    *("accelerate==1.11.*", "trl==0.24.*", "pyarrow==25.*", "fsspec==2025.3.0", "dill==0.3.8"),
    *("multiprocess==0.70.16", "xxhash", "einops"),
]
# For each file in tests/projects, what it needs beyond the environment that runs nox.
PROJECTS = {
    "mindformers": [
        *("mindformers==2.1.0", "mindpet==1.0.4", *DATASETS),
        *("deprecated", "ftfy", "jieba", "pybind11", "rouge_chinese", "sentencepiece", "setproctitle"),
        *("tensorboardX", "tiktoken", "wcwidth", "wrapt"),
    ],
    "megatron": ["megatron-core==0.16.1"],
    "huggingface": ["trl==1.20.0", *DATASETS],
    "embeddings": ["sentence-transformers==6.3.0", *DATASETS],
    "llamafactory": [
        *("llamafactory==0.9.5", "datasets==4.0.0", *OLDER_HUGGING_FACE),
        *("omegaconf==2.3.0", "antlr4-python3-runtime==4.9.3"),
    ],
    "swift": [
        *("ms-swift==4.6.0", "modelscope==1.31.0", "datasets==4.8.4", *OLDER_HUGGING_FACE),
        *("addict", "binpacking", "dacite", "httpcore", "httpx", "json-repair"),
    ],
    "mindcv": ["mindcv==0.3.0"],
    "mindocr": [  # It does not import on MindSpore 2.10.
        *("mindocr==0.5.0", "mindspore==2.7.0", "huggingface_hub<0.26", "setuptools<81", "addict", "lmdb", "pyclipper"),
        *("pycocotools", "rapidfuzz", "sentencepiece", "seqeval", "shapely", "tiktoken"),
    ],
    "mindyolo": ["mindyolo==0.5.0", "setuptools<81", "pycocotools"],
    "monai": ["monai==1.6.2"],
    "mmengine": ["mmengine==0.10.7", "addict", "rich", "termcolor", "yapf"],
}

nox.options.default_venv_backend = "venv"  # virtualenv no longer makes environments for Python 3.7.
nox.options.allow_parallel = True  # So no session may build the project inside the checkout.
nox.options.error_on_missing_interpreters = False
nox.options.envdir = os.path.join(tempfile.gettempdir(), f"xsampler-nox-{ROOT.stat().st_ino}")  # outside the checkout

# pyenv's shims answer only for the versions that are switched on.
pyenv_bins = sorted(Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/*/bin"))
os.environ["PATH"] = os.pathsep.join([*map(str, pyenv_bins), os.environ["PATH"]])


@contextlib.contextmanager
def removed_afterwards(session):
    """An environment with a framework in it takes several GB."""
    try:
        yield
    finally:
        shutil.rmtree(session.virtualenv.location, ignore_errors=True)


def install(session, *requirements):
    session.install("--no-compile", *requirements)


def run_tests(session, requirements, paths):
    project = configparser.ConfigParser()
    project.read(ROOT / "setup.cfg")
    source = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "backends")])}
    with removed_afterwards(session):
        install(session, *requirements, *project["options.extras_require"]["test"].split())
        session.run("pytest", "-q", "-p", "no:cacheprovider", *paths, *session.posargs, env=source)


def run_overlaid(session, requirements, *paths):
    """Run tests with some packages laid over the environment that runs nox."""
    with tempfile.TemporaryDirectory() as scratch:
        # dill, which `datasets` uses, takes a module for the user's own unless it is in a folder of this name.
        folder = os.path.join(scratch, "site-packages")
        session.run(
            sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", folder, *requirements
        )
        path = os.pathsep.join([folder, str(ROOT), str(ROOT / "backends")])  # not another checkout that is installed
        variables = {"PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "HF_HUB_OFFLINE": "1"}
        pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "pytest_timeout"]
        session.run(*pytest, *paths, *session.posargs, env=variables)


@nox.session(python=False)  # It is the longest, so it starts first.
def slow(session):
    """What the README's test command leaves out: the launchers, the examples and the manual's code."""
    session.run(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "slow", *session.posargs)


@nox.session(python=False)
@nox.parametrize("name", list(PROJECTS), ids=list(PROJECTS))
def project(session, name):
    """xsampler inside the real project, and the recipes of its page."""
    run_overlaid(session, ["--no-deps", *PROJECTS[name]], f"tests/projects/test_{name}.py")


@nox.session(python=["3.7", "3.13"])
def core(session):
    """The core and its pinned streams, on the oldest Python and NumPy and on the newest."""
    run_tests(
        session, ["numpy==1.21.*" if session.python == "3.7" else "numpy"], [*NUMPY_ALONE, "--hypothesis-profile=quick"]
    )


@nox.session(python="3.9")
def pinned(session):
    """The pinned streams on NumPy 2.0, which changed how integers are promoted."""
    run_tests(session, ["numpy==2.0.*"], ["tests/pinned"])


@nox.session
@nox.parametrize("python,release", [("3.7", "2.0.0"), ("3.9", "2.7.0")], ids=["2.0.0", "2.7.0"])
def mindspore(session, release):
    """The MindSpore backend in one process, on older releases. The README's test command runs the newest."""
    run_tests(session, [f"mindspore=={release}", "numpy<2"], ["tests/backends/mindspore"])


@nox.session(python="3.11", venv_params=NEW_PIP)
def torchvision(session):
    """The recipes for torchvision and timm. torchvision does not load beside the small CPU build of torch."""
    requirements = ["torch==2.14.1", "torchvision==0.29.1", "timm==1.0.32", "psutil"]
    paths = ["tests/test_augmentation_recipes.py", "tests/projects/test_timm.py"]
    run_tests(session, requirements, [*paths, "-k", "torchvision or timm"])


@nox.session(python=False)
@nox.parametrize("release", ["transformers==4.46.3", "transformers==4.57.6", "transformers==5.0.0", "lightning==2.2.5"])
def old_trainers(session, release):
    """The trainers' glue on older releases."""
    name = release.split("==")[0]
    if name == "transformers":
        beside = ["numpy<2", "datasets<5", "pyarrow<22", "kernels<0.11"]
        run_overlaid(session, [release, *beside], *(f"tests/backends/torch/test_{n}.py" for n in (name, "collator")))
    else:  # Lightning would bring a torch of its own.
        run_overlaid(session, [release, "--no-deps", "setuptools<81"], "tests/backends/torch/test_lightning.py")


@nox.session(python="3.11")
def aarch64(session):
    """The pinned streams on an emulated ARM processor."""
    with removed_afterwards(session):
        session.run("bash", ".ci/aarch64", os.path.join(session.virtualenv.location, "emulator"), external=True)


@nox.session(python="3.7", default=False)
def old_torch(session):
    """The torch backend on the oldest release that it supports."""
    run_tests(
        session,
        ["torch==1.13.1", "numpy"],
        ["tests/backends/torch/test_loaders.py", "tests/backends/torch/test_drop_in.py"],
    )


@nox.session(python="3.11", venv_params=NEW_PIP)
@nox.parametrize("framework", ["", "torch", "mindspore"], ids=["neither", "torch", "mindspore"])
def installed(session, framework):
    """The command and the README's snippets, installed from the wheel, the sdist and the last commit in turn."""
    with removed_afterwards(session), tempfile.TemporaryDirectory() as scratch:
        install(session, "build", *([TORCH] if framework == "torch" else []))
        copy = shutil.copytree(ROOT, Path(scratch, "copy"), ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
        session.run("python", "-m", "build", "--outdir", scratch, str(copy), silent=True)
        built = [next(Path(scratch).glob(pattern)).as_uri() for pattern in ("*.whl", "*.tar.gz")]
        extra = f"[{framework}]" if framework else ""
        for origin in (*(f"xsampler{extra} @ {file}" for file in built), f"git+{ROOT.as_uri()}"):
            install(session, origin)
            with session.chdir(scratch):
                session.run("python", str(ROOT / "tests/installed.py"), *framework.split())
            session.run("pip", "uninstall", "--yes", "xsampler", silent=True)
