import numpy as np
import pandas as pd
import pytest

import xsampler as xs

NAMES = ["dog", "cat", "dog", "ant", "cat", "dog"]


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(NAMES, index=[5, 3, 1, 0, 2, 4]),
        pd.Series(NAMES, index=list("uvwxyz"), dtype="string"),
        pd.Series(pd.Categorical(NAMES, categories=["dog", "unused", "cat", "ant"])),
        pd.Series([2, 1, 2, 0, 1, 2], index=[7] * 6, dtype="Int64"),
        pd.Series([20, 1, 20, -4, 1, 20], dtype="category"),
        pd.DataFrame({"label": NAMES}),
    ],
)
def test_labels_go_by_position_whatever_the_index_and_type(labels):
    assert list(xs.Balanced(labels, 3).batches(0)) == list(xs.Balanced(NAMES, 3).batches(0))


@pytest.mark.parametrize("values", [["a", "b", None], [1, 2, None]])
@pytest.mark.parametrize("dtype", [None, "category", "nullable"])
def test_a_missing_label_is_named_by_its_row(values, dtype):
    labels = pd.Series(values, index=[9, 8, 7])
    with pytest.raises(ValueError, match="no label in row 2"):
        xs.ClassIndex(labels.convert_dtypes() if dtype == "nullable" else labels.astype(dtype or labels.dtype))


def test_value_counts_as_proportions_go_by_class():
    labels = pd.Series(NAMES)
    batch = xs.Balanced(labels, 6, proportions=labels.value_counts()).batch(0, 0)
    assert sorted(np.array(NAMES)[batch]) == sorted(NAMES)
