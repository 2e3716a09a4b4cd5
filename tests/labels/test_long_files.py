"""The layout is found from the first lines, but a later line is read and checked like any other."""

import pytest

import xsampler as xs
from tests.memory import peak_of

pytestmark = pytest.mark.filterwarnings("error")

SIZE, RARE = 20_000, 12_346


def rows(form, rare=None):
    return "\n".join(rare if rare and number == RARE else form.format(number, number % 7) for number in range(SIZE))


@pytest.mark.parametrize(
    ("form", "rare", "label"),
    [
        ("{}.jpg cat", "x.jpg sea lion", "sea lion"),
        ("{}.jpg cat", "my x.jpg dog", "dog"),
        ("{}.jpg\tcat", '"x.jpg\tdog', "dog"),
    ],
)
def test_one_unusual_line_is_read_rightly(read, form, rare, label):
    assert read(rows(form, rare)) == ["cat"] * RARE + [label] + ["cat"] * (SIZE - RARE - 1)


@pytest.mark.parametrize(
    ("form", "rare", "message"),
    [
        ("{}.jpg {}", "x.jpg", "has '', so it has no label"),
        ("{}.jpg,{}", "x.jpg,1,2", "has 3 cells"),
        ("{}.jpg,{}", "x.jpg,1O", "has '1O' among numbers"),
        ("{}.jpg,{}", '"x.jpg,1', "has a stray quotation mark"),
        ("{1}", " ", "is blank"),
    ],
)
def test_one_bad_line_is_named(read, form, rare, message):
    with pytest.raises(ValueError, match=f"line {RARE + 1} {message}"):
        read(rows(form, rare))


@pytest.mark.parametrize(("first", "usual", "rare"), [("y", "n", "y"), ("X", "1", "X")])
def test_a_first_label_is_no_header_if_its_like_comes_much_later(read, first, usual, rare):
    text = f"{first}\n{rows(usual, rare)}"
    assert read(text, column=0) == text.split()


@pytest.mark.parametrize("form", ["train/{}.JPEG {}", "train/{}.JPEG,{}"])
def test_memory_is_about_one_string_a_line(saved, form):
    path = saved("\n".join([rows(form)] * 5))
    labels, peak = peak_of(lambda: xs.read_labels(path))
    assert labels.tolist() == [number % 7 for number in range(SIZE)] * 5 and peak < 200 * len(labels)
