"""With `column`, `delimiter` and `header`, the reader believes its user. `comment` says which lines to skip."""

import pytest

import xsampler as xs

pytestmark = pytest.mark.filterwarnings("error")

STATED = {"column": 1, "delimiter": ",", "header": False}
NOTES = '# made on Monday\n# by "Ann\n#\n# from three, or four, cameras\n# for training\n'


@pytest.mark.parametrize(
    ("content", "values", "doubt"),
    [
        ("a,1.125\nb,2\nc,1", [1.125, 2, 1], "for thousands.*column=, delimiter= and header="),
        ("u1,EU\nu2,NA\nu3,EU", ["EU", "NA", "EU"], "'NA'.*column=, delimiter= and header="),
        ("u1,a|b\nu2,c\nu3,a|b\nu4,c", ["a|b", "c"] * 2, "read_label_sets.*column=, delimiter= and header="),
        ('u1,"0,5"\nu2,3', [0.5, 3], "for decimals.*pass column=, delimiter= and header="),
        ("u1,3\nu2,4\ntotal,1", [3, 4, 1], "like a total.*column=, delimiter= and header="),
    ],
)
def test_what_is_in_doubt_is_read_once_the_layout_is_stated(read, content, values, doubt):
    with pytest.raises(ValueError, match=doubt):
        read(content, column=1, header=False)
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
    ("content", "options", "values"),
    [
        (",store,stars\n0,Target,5\n1,Walmart,3", {"column": 2, "header": True}, [5, 3]),
        (",store,stars\n0,Target,5\n1,Walmart,3", {"column": "stars", "header": True}, [5, 3]),
        ("a;1.200\nb;3", {"delimiter": ";"}, [1.2, 3]),
        ("y\nn\ny", {"column": 0, "header": True}, ["n", "y"]),
        ('"a;x\nb";y\nc;z', {"delimiter": ";"}, ["y", "z"]),
        ("a,1\nb,2\nc,3", {"skip_rows": 2}, [3]),
        ('He said "hi\n\nid,n\na,1', {"skip_rows": 2, "header": True}, [1]),
        ('title\n{"n": 1}\n{"n": 2}', {"skip_rows": 1, "column": "n", "delimiter": None, "header": None}, [1, 2]),
    ],
)
def test_what_is_stated_is_believed(read, content, options, values):
    assert read(content, **{**STATED, **options}) == values


def test_a_comma_in_a_number_is_not_settled_by_the_layout(read):
    with pytest.raises(ValueError, match="thousands or decimals"):
        read('a,"1,200"\nb,3', **STATED)


def test_the_error_for_comment_lines_names_the_argument(read):
    with pytest.raises(ValueError, match="comment="):
        read(NOTES + "a,1\nb,2", column=1)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,1\nb,2\n# left out,9\nc,1", STATED),
        ("a,1\nb,2\n  # left out,9\nc,1", {"column": 1, "header": False}),
        ("\nid,label\na,1\nb,2\nc,1\n# end", {"column": "label"}),
        ("a.jpg 1\n# b.jpg 9\nmy c.jpg 2\nd.jpg 1", {}),
        ("a.jpg 1\n# b.jpg 9\nc.jpg 2\nd.jpg 1", {**STATED, "delimiter": " "}),
        ("\n1\n# 9\n2\n1", {}),
        ('{"n": 1}\n# {"n": 9}\n{"n": 2}\n{"n": 1}', {"column": "n"}),
    ],
)
def test_comment_lines_are_skipped_wherever_they_stand(read, saved, content, options):
    assert read(NOTES + content, comment="#", **options) == [1, 2, 1]
    assert xs.read_label_sets(saved(NOTES + content), comment="#", **options) == [[1], [2], [1]]


def test_only_whole_lines_outside_quotes_are_comments(read):
    assert read('a,C#\nb,"one\n# two"\n# c,d', comment="#", **STATED) == ["C#", "one\n# two"]
    assert read("// note\n# 1 fan,pos\nfine,pos", comment="//", column=1, header=False) == ["pos", "pos"]


def test_an_error_counts_comments_among_the_lines(read):
    with pytest.raises(ValueError, match="line 7 has ''"):
        read(NOTES + "a,1\nb,\nc,1", comment="#", **STATED)
