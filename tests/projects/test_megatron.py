"""TokenFile on the files that megatron-core writes."""

import pytest
import torch
from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder

import xsampler as xs
from tests.tokens import TOKEN_TYPES, check_builder


@pytest.mark.parametrize("multimodal", [False, True])
@pytest.mark.parametrize("kind", TOKEN_TYPES)
def test_each_type_of_token_is_read(tmp_path, kind, multimodal):
    check_builder(IndexedDatasetBuilder, tmp_path / "tokens", kind, multimodal)


def test_sentences_and_merged_files_are_read_as_megatron_reads_them(tmp_path):
    for name in ("part", "whole"):
        builder = IndexedDatasetBuilder(f"{tmp_path}/{name}.bin")
        builder.add_item(torch.tensor([1, 2])), builder.add_item(torch.tensor([3])), builder.end_document()
        if name == "whole":
            builder.add_index(f"{tmp_path}/part")
        builder.finalize(f"{tmp_path}/{name}.idx")
    theirs = IndexedDataset(f"{tmp_path}/whole")
    assert [one.tolist() for one in xs.TokenFile(tmp_path / "whole")] == [theirs[n].tolist() for n in range(4)]
