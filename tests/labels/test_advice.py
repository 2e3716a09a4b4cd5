"""A file that leaves doubt gets an error, and the error's advice reads it."""

import numpy as np
import pytest

import xsampler as xs

ONE_HOT = "image,0,1,2\na.jpg,0,1,0\nb.jpg,1,0,0\nc.jpg,0,0,1\n"
MARKS = "id,smiles\nu1,1\nu2,\nu3,1\n"
FOXES = ["red fox", "arctic fox", "grey wolf"]
ATTRIBUTES = "3\nBald Male\n01.jpg -1  1\n02.jpg  1 -1\n"


@pytest.mark.parametrize(
    ("content", "options", "advice", "values"),
    [
        (ONE_HOT, {"column": 1}, {"header": True}, [0, 1, 0]),
        ("text,mood\nfoo,up\nbar,up", {"column": 1}, {"header": True}, ["up", "up"]),
        ("0,1\n0,5\n1,7", {"column": 1}, {"header": True}, [5, 7]),
        (",0\n2,5\n0,7\n1,5", {"column": 1}, {"header": True}, [5, 7, 5]),
        ("dog\ncat\ncat", {}, {"header": False}, ["dog", "cat", "cat"]),
        ("y\nn\ny", {"column": "y"}, {"header": True}, ["n", "y"]),
        ("a,b\n1,2", {"column": 2, "header": True}, {"column": 1}, [2]),
        (",store,stars\n0,Target,5\n1,Walmart,3", {"column": 2}, {"header": True}, [5, 3]),
        ("1,n\n2,n\n3,y", {"column": 1}, {"header": False}, ["n", "n", "y"]),
        ("u1,sea lion\nu2,red fox", {"column": 1, "header": False}, {"delimiter": ","}, ["sea lion", "red fox"]),
        ("a,b\n1,2", {"column": "c"}, {"column": "b"}, [2]),
        ("1,a.jpg\n2,b.jpg", {}, {"column": 0}, [1, 2]),
        ('{"n": 1}\n{"n": 2}', {}, {"column": "n"}, [1, 2]),
        ("\n".join(FOXES), {"header": False}, {"delimiter": "\n"}, FOXES),
        ("id1 3\nid2 0", {"column": -1, "header": False}, {"delimiter": " "}, [3, 0]),
        ("v1;0,5\nv2;1,5", {"column": 1, "header": False}, {"delimiter": ";"}, [0.5, 1.5]),
        ("u1 61,108\nu2 59,108", {"column": 0, "header": False}, {"delimiter": " "}, ["u1", "u2"]),
        ("a.jpg 0 train\nb.jpg 1 val", {"column": 1}, {"delimiter": " "}, [0, 1]),
        ("a.jpg Saab 2000\nb.jpg Audi S4 2012", {}, {"delimiter": "path"}, ["Saab 2000", "Audi S4 2012"]),
        ("path,label,note\na.jpg,1\nb.jpg,2,dark", {"column": "label"}, {"delimiter": ","}, [1, 2]),
        ('label,text\n1,"It cost\n1,200 yen"\n0,bad', {"column": "label"}, {"delimiter": ","}, [1, 0]),
        ('label\n"a\nb"\nc', {}, {"delimiter": ","}, ["a\nb", "c"]),
        ('label\n"odd\nbolt', {}, {"delimiter": "\n"}, ['"odd', "bolt"]),
        ("[1],n\na,2", {"column": "n"}, {"delimiter": ","}, [2]),
        ("Pets\nid,label\n1,cat", {"column": 1, "header": True}, {"skip_rows": 1}, ["cat"]),
        ("Pets,\nid,label\n1,cat", {"column": 1, "header": True}, {"skip_rows": 1}, ["cat"]),
        ("# id,length\n0,5\n1,6", {"column": 1, "header": True}, {"skip_rows": 0}, [5, 6]),
        ("ann,target\nbob,other\ncy,target", {"column": 1}, {"header": False}, ["target", "other", "target"]),
        ("/data/speech\na.flac\t100\nb.flac\t200", {"column": 1}, {"skip_rows": 1}, [100, 200]),
        ("label,version two\nid,label\n1,cat", {"column": "label"}, {"skip_rows": 1}, ["cat"]),
        ("\n1\n2\n1", {}, {"skip_rows": 1}, [1, 2, 1]),
        (ATTRIBUTES, {"column": 2, "delimiter": " "}, {"skip_rows": 2}, [1, -1]),
        ("```\nlabel\ncat\n```", {"column": "label"}, {"comment": "```"}, ["cat"]),
        ("# made in 2024\n1\n2", {}, {"comment": "#"}, [1, 2]),
        ("label\n猫\n狗".encode("utf-16-le"), {}, {"encoding": "utf-16-le"}, ["猫", "狗"]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_the_error_names_the_argument_that_reads_the_file(read, content, options, advice, values):
    with pytest.raises(ValueError, match=f"{min(advice)}="):
        read(content, **options)
    assert read(content, **{**options, **advice}) == values


def test_one_hot_columns(read):
    with pytest.raises(ValueError, match=r"one-hot, read each one.*np.argmax\(columns, axis=0\)"):
        read(ONE_HOT)
    columns = [read(ONE_HOT, column=name) for name in "012"]
    assert np.argmax(columns, axis=0).tolist() == [1, 0, 2]


def test_a_blank_that_means_not_marked(read, saved):
    with pytest.raises(ValueError, match=r"line 3.*not marked.*write 0.*read_label_sets"):
        read(MARKS, column="smiles")
    assert read(MARKS.replace(",\n", ",0\n"), column="smiles") == [1, 0, 1]
    assert xs.read_label_sets(saved(MARKS), column="smiles") == [[1], [], [1]]


def test_an_empty_row_among_marks_could_be_a_sample(saved):
    with pytest.raises(ValueError, match=r"line 3 is blank.*\[\]"):
        xs.read_label_sets(saved("cat,dog\n1,\n,\n,1"), column="dog")
    assert xs.read_label_sets(saved("cat,dog\n1,\n,[]\n,1"), column="dog") == [[], [], [1]]


def test_a_separator_that_no_cell_holds_keeps_each_cell_whole(saved):
    path = saved("file,label\na.jpg,sea lion\nb.jpg,cat")
    with pytest.raises(ValueError, match=r"separator=.*a mark that no cell holds"):
        xs.read_label_sets(path)
    assert xs.read_label_sets(path, separator="|") == [["sea lion"], ["cat"]]
