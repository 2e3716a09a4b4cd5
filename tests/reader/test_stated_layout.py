"""With `column`, `delimiter` and `header`, the reader believes its user. `comment` says which lines to skip."""

import pytest

import xsampler as xs

pytestmark = pytest.mark.filterwarnings("error")

STATED = {"column": 1, "delimiter": ",", "header": False}
NOTES = '# made on Monday\n# by "Ann\n#\n# from three, or four, cameras\n# for training\n'


@pytest.mark.parametrize(
    ("content", "values", "doubt"),
    [
        ("a,1.125\nb,2\nc,1", [1.125, 2, 1], "thousands or decimals.*column=, delimiter= and header="),
        ("u1,3\nu2,4\ntotal,1", [3, 4, 1], "looks like a total.*column=, delimiter= and header="),
    ],
)
def test_what_is_in_doubt_is_read_once_the_layout_is_stated(read, content, values, doubt):
    with pytest.raises(ValueError, match=doubt):
        read(content, column=1)
    assert read(content, **STATED) == values


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("# 1 fan,pos\nso dull,neg", ["pos", "neg"]),
        ("text,label\nso dull,neg", ["label", "neg"]),
        ("a.jpg,1\nb.jpg,2\nc.jpg,1\nlast,2", [1, 2, 1, 2]),
    ],
)
def test_every_row_is_a_sample_if_there_is_no_header(read, content, values):
    assert read(content, **STATED) == values


@pytest.mark.parametrize(
    ("content", "options", "values", "message"),
    [
        ("a;1.200\nb;3", {"delimiter": ";"}, [1.2, 3], "read as a decimal point"),
        ("y\nn\ny", {"column": 0, "header": True}, ["n", "y"], "Line 3 repeats the header"),
        ('"a;x\nb";y\nc;z', {"delimiter": ";"}, ["y", "z"], "holds lines that look like rows"),
        ("# text,mood\nfoo,up\nbar,up", {"header": True}, ["up"], "Line 1 is skipped"),
    ],
)
def test_a_stated_layout_still_warns_where_the_file_looks_wrong(read, content, options, values, message):
    with pytest.warns(xs.SamplerWarning, match=message):
        assert read(content, **{**STATED, **options}) == values


def test_a_comma_in_a_number_is_not_settled_by_the_layout(read):
    with pytest.raises(ValueError, match="thousands or decimals"):
        read('a,"1,200"\nb,3', **STATED)


def test_a_title_above_a_stated_table_is_skipped(read):
    assert read("Pets\nid,label\n1,cat\n2,dog", **{**STATED, "header": True}) == ["cat", "dog"]


def test_the_error_for_comment_lines_names_the_argument(read):
    with pytest.raises(ValueError, match="pass comment='#'"):
        read(NOTES + "a,1\nb,2", column=1)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,1\nb,2\n# left out,9\nc,1", STATED),
        ("a,1\nb,2\n  # left out,9\nc,1", {}),
        ("\nid,label\na,1\nb,2\nc,1\n# end", {"column": "label"}),
        ("a.jpg 1\n# b.jpg 9\nmy c.jpg 2\nd.jpg 1", {}),
        ("a.jpg 1\n# b.jpg 9\nc.jpg 2\nd.jpg 1", {**STATED, "delimiter": " "}),
        ("\n1\n# 9\n2\n1", {}),
        ('{"n": 1}\n# {"n": 9}\n{"n": 2}\n{"n": 1}', {}),
    ],
)
def test_comment_lines_are_skipped_wherever_they_stand(read, saved, content, options):
    assert read(NOTES + content, comment="#", **options) == [1, 2, 1]
    assert xs.read_label_sets(saved(NOTES + content), comment="#", **options) == [[1], [2], [1]]


def test_only_whole_lines_outside_quotes_are_comments(read):
    assert read('a,C#\nb,"one\n# two"\n# c,d', comment="#", **STATED) == ["C#", "one\n# two"]
    assert read("// note\n# 1 fan,pos\nfine,pos", comment="//", column=1) == ["pos", "pos"]


def test_an_error_counts_comments_among_the_lines(read):
    with pytest.raises(ValueError, match="row 1, on line 7, has no label"):
        read(NOTES + "a,1\nb,\nc,1", comment="#", **STATED)
