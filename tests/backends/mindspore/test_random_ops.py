"""Every op of the installed MindSpore is known to be random or not, and the random ones stay random."""

import contextlib
import importlib
import inspect

import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore.dataset import vision

import xsampler as xs
import xsampler_mindspore as xm
from tests.backends.mindspore.routes import iterator
from xsampler_mindspore.random_ops import RANDOM_OPS

DRAW_NOTHING = set(
    """
    AdjustBrightness AdjustContrast AdjustGamma AdjustHue AdjustSaturation AdjustSharpness Affine AutoContrast
    CenterCrop ConvertColor Crop Decode DecodeVideo Equalize Erase FiveCrop GaussianBlur Grayscale HWC2CHW
    HorizontalFlip HsvToRgb Invert LinearTransformation Normalize NormalizePad Pad PadToSize Perspective Posterize
    Rescale Resize ResizeWithBBox ResizedCrop RgbToBgr RgbToHsv Rotate SlicePatches SoftDvppDecodeResizeJpeg Solarize
    TenCrop ToNumpy ToPIL ToTensor ToType VerticalFlip

    Compose Concatenate Duplicate Fill Mask OneHot OneHotOp PadEnd Plugin Slice TypeCast Unique

    AllpassBiquad AmplitudeToDB Angle BandBiquad BandpassBiquad BandrejectBiquad BassBiquad Biquad ComplexNorm
    ComputeDeltas Contrast DBToAmplitude DCShift DeemphBiquad DetectPitchFrequency EqualizerBiquad Fade Filtfilt Flanger
    Gain HighpassBiquad InverseSpectrogram LFCC LFilter LowpassBiquad MFCC Magphase MaskAlongAxis MelScale
    MelSpectrogram MuLawDecoding MuLawEncoding Overdrive PhaseVocoder Phaser PitchShift Resample RiaaBiquad
    SlidingWindowCmn SpectralCentroid Spectrogram TimeStretch TrebleBiquad Vad Vol

    AddToken BasicTokenizer BertTokenizer CaseFold FilterWikipediaXML JiebaTokenizer Lookup Ngram NormalizeUTF8
    PythonTokenizer RegexReplace RegexTokenizer SentencePieceTokenizer SlidingWindow ToNumber ToVectors Truncate
    TruncateSequencePair UnicodeCharTokenizer UnicodeScriptTokenizer WhitespaceTokenizer WordpieceTokenizer
    """.split()  # noqa: SIM905
)
IMAGE = np.random.RandomState(0).randint(256, size=(60, 60, 3), dtype=np.uint8)
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


def module(name):
    with contextlib.suppress(ModuleNotFoundError):
        return importlib.import_module(f"mindspore.dataset.{name}")


def installed_ops():
    for area in ("vision", "transforms", "audio", "text"):
        for found in filter(None, (module(f"{area}.{prefix}transforms") for prefix in ("", "c_", "py_"))):
            for name, kind in inspect.getmembers(found, inspect.isclass):
                callable_op = kind.__module__ == found.__name__ and any("__call__" in vars(k) for k in kind.__mro__)
                if callable_op and not name.endswith("Operation"):
                    yield name, kind


def test_every_installed_op_is_sorted():
    names = {name for name, _ in installed_ops()}
    assert len(names) > 150 and names - RANDOM_OPS - DRAW_NOTHING == set() and not RANDOM_OPS & DRAW_NOTHING


def test_the_image_ops_that_are_easy_to_build_behave_as_they_are_sorted():
    arguments, varies = {"size": 9, "length": 20, "degrees": 30, "padding": 1, "kernel_size": 3, "gamma": 2.0}, {}
    for name, kind in installed_ops():
        needed = [one.name for one in inspect.signature(kind).parameters.values() if one.default is one.empty]
        if kind.__module__ == vision.CutOut.__module__ and set(needed) <= set(arguments):
            with contextlib.suppress(AttributeError, RuntimeError, TypeError, ValueError):  # It takes other data.
                results = set()
                for seed in range(8):
                    ds.config.set_seed(seed)
                    results.add(np.asarray(kind(*map(arguments.get, needed))(IMAGE)).tobytes())
                varies[name] = len(results) > 1
    assert varies["CutOut"] and sum(varies.values()) > 10 and len(varies) > 30
    assert {name for name in varies if varies[name]} <= RANDOM_OPS


OPS = {"cut-out": lambda: vision.CutOut(9, 4)}
if module("vision.c_transforms"):
    OPS["old-crop"] = lambda: module("vision.c_transforms").RandomCrop(9)
    OPS["old-compose"] = lambda: module("transforms.c_transforms").Compose([OPS["old-crop"]()])


class Calling(list):
    def __init__(self, op):
        super().__init__([IMAGE] * 16)
        self.op = op

    def __getitem__(self, index):
        return self.op(IMAGE)


def mapped(sampler, op):
    return ds.GeneratorDataset([IMAGE] * 16, "x", sampler=sampler).map(op, num_parallel_workers=1).batch(2)


USES = {
    "transform": lambda sampler, op: xm.batched_dataset([IMAGE] * 16, "x", sampler, transform=[op]),
    "getitem": lambda sampler, op: xm.batched_dataset(Calling(op), "x", sampler),
    "map": mapped,
    "map-function": lambda sampler, op: mapped(sampler, lambda image: op(image)),
}


def images(dataset):
    return [image.tobytes() for row in iterator(dataset) for image in row[0]]


@pytest.mark.parametrize(("seed", "debugging"), [(1, False), (1, True), (None, True)])
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", OPS)
def test_samples_epochs_and_shards_differ(name, use, seed, debugging):
    ds.config.set_debug_mode(debugging, [])
    if seed:
        ds.config.set_seed(seed)
    seen = []
    for shard in (0, 1):
        sampler = xm.Sampler(xs.Sequential(16, 2), num_shards=2, shard_id=shard)
        dataset = USES[use](sampler, OPS[name]())
        seen += [image for _ in sampler.epochs(2) for image in images(dataset)]
    assert len(seen) == 32 and len(set(seen)) > 29


@pytest.mark.parametrize("name", OPS)
def test_with_seeds_they_are_exact(name):
    sampler, source = xm.BatchSampler(xs.Sequential(16, 2), seeded=True), xs.Seeded(Calling(OPS[name]()))
    direct = [source[draw].tobytes() for batch in sampler for draw in batch]
    assert images(xm.batched_dataset(source, "x", sampler)) == direct and len(set(direct)) > 14
    first, again = (images(USES["transform"](sampler, OPS[name]())) for _ in range(2))
    assert first == again and len(set(first)) > 14


def test_two_flips_in_one_map_happen_together_but_not_as_a_transform():
    """The first is a stated limit, and the second is its way out."""
    source = [(np.uint8([[0, 1], [2, 3]]).reshape(2, 2, 1).repeat(3, axis=2),)] * 64
    flips = [vision.RandomHorizontalFlip(), vision.RandomVerticalFlip()]
    plan = xs.Sequential(64, batch_size=64)
    ds.config.set_seed(1)
    mapped = ds.GeneratorDataset(source, ["x"], sampler=xm.Sampler(plan)).map(flips, "x").batch(64)
    whole = xm.batched_dataset(source, ["x"], xm.BatchSampler(plan), transform=flips)
    corners = [set(next(iterator(dataset))[0][:, 0, 0, 0]) for dataset in (mapped, whole)]
    assert corners == [{0, 3}, {0, 1, 2, 3}]
