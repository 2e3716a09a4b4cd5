"""A user's plans with fields, and a dataset that shows what its draws say."""

import numpy as np

import xsampler as xs
from tests.catalog import OwnIndices


class Tagged(xs.WrappingPlan):
    """Each field follows from the sample's index, so a test can see whether it stayed with its sample."""

    def __init__(self, plan):
        super().__init__("tagged", plan, fields=["scale", "span", "tag"])

    def rewrite(self, batches, epoch, numbers):
        index = batches.indices
        pairs = np.stack([index, index + 2], axis=1)
        return batches.with_fields(scale=pairs, span=pairs, tag=[f"第{number}" for number in index])


def has_its_tags(draw, offset=0):
    index = draw - offset
    return (draw.scale, draw.span, draw.tag) == ((index, index + 2), slice(index, index + 2), f"第{index}")


def facts(draw):
    return [int(draw), draw.seed, draw.epoch, int(draw.filler), *(draw.scale or (-1, -1))]


class Telling(OwnIndices):
    def __getitem__(self, draw):
        assert draw.scale is None or has_its_tags(draw)
        return np.array(facts(draw), dtype=np.int64)


def told(batches):
    return [list(map(facts, batch)) for batch in batches]
