"""With `header=True`, a line above the table must not shift the samples silently."""

import numpy as np
import pytest

import xsampler as xs

pytestmark = pytest.mark.filterwarnings("error::xsampler.SamplerWarning")


@pytest.mark.parametrize(("names", "delimiter"), [("id,length", ","), ("id length", " "), ("frames", ",")])
def test_the_header_that_savetxt_writes(tmp_path, names, delimiter):
    rows = [5, 6, 7] if names == "frames" else [[0, 5], [1, 6], [2, 7]]
    np.savetxt(tmp_path / "s.txt", rows, fmt="%d", header=names, delimiter=delimiter)
    assert xs.read_labels(tmp_path / "s.txt", column=-1, delimiter=delimiter, header=True).tolist() == [5, 6, 7]


def test_a_comment_above_a_header_is_still_a_comment(tmp_path):
    (tmp_path / "s.txt").write_text("# made, today\nid,frames\n0,5\n1,6\n")
    assert xs.read_labels(tmp_path / "s.txt", column=1, delimiter=",", header=True).tolist() == [5, 6]


@pytest.mark.parametrize("text", ["# animal,split\ncat,train\ndog,val\n", "My data\nanimal,split\ncat,train\n"])
def test_a_header_in_doubt_gets_a_warning(tmp_path, text):
    (tmp_path / "s.txt").write_text(text)
    with pytest.warns(xs.SamplerWarning, match="Line 1 is (skipped|taken as the header)"):
        xs.read_labels(tmp_path / "s.txt", column=0, delimiter=",", header=True)


def test_a_spare_cell_that_shifts_the_label_is_an_error(tmp_path):
    (tmp_path / "s.txt").write_text("great, really,pos\nbad,neg\nok,pos\n")
    with pytest.raises(ValueError, match="3 cells, not 2"):
        xs.read_labels(tmp_path / "s.txt", column=1, delimiter=",", header=False)
