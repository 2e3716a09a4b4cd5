"""A column is taken unasked only if no other could be meant. Once it is named, an ordinary file reads."""

import numpy as np
import pytest

import xsampler as xs
from tests.labels import gzipped
from tests.labels.conftest import lines
from tests.memory import peak_of

pytestmark = pytest.mark.filterwarnings("error")

FOXES = ["red fox", "arctic fox", "grey wolf", "timber wolf"]
SENTENCES = 'sentence\tlabel\n"Well, no\t0\nhe said "go" twice\t1\n"Fine," she said.\t1\na 5" nail\t0\n'


@pytest.mark.parametrize(
    ("content", "column", "values"),
    [
        ("image,weight,fold\na.jpg,0.5,0\nb.jpg,1.5,1\nc.jpg,2.5,0", "weight", [0.5, 1.5, 2.5]),
        ("path,n_frames,sample_rate\na.wav,101,8000\nb.wav,102,8000\nc.wav,103,8000", "n_frames", [101, 102, 103]),
        ("a.wav,310,0\nb.wav,120,1\nc.wav,250,0", 1, [310, 120, 250]),
        ("length,fold\n310,0\n120,1\n250,0", "length", [310, 120, 250]),
        ("image,weight,fold\na.jpg,1,0\nb.jpg,2,1\nc.jpg,3,0", "weight", [1, 2, 3]),
        ("clip,samples,channels\na,48000,1\nb,9600,2\nc,7200,1", "samples", [48000, 9600, 7200]),
        ("id,path,split\n7,a.jpg,train\n7,b.jpg,train\n9,c.jpg,val", "id", [7, 7, 9]),
        ("Image,Id,split\na.jpg,w1,train\nb.jpg,w1,train\nc.jpg,w2,val", "Id", ["w1", "w1", "w2"]),
        ("Image,Id,split\na.jpg,w1,train\nb.jpg,w3,train\nc.jpg,w2,val", "Id", ["w1", "w3", "w2"]),
        ("a.jpg 0 train\nb.jpg 1 train\nc.jpg 0 val", 2, ["train", "train", "val"]),
        (lines({"audio": "a.wav", "duration": 1.234}, {"duration": 2, "audio": "b.wav"}), "duration", [1.234, 2]),
    ],
)
def test_a_file_in_doubt_asks_for_the_column_and_then_reads(read, content, column, values):
    with pytest.raises(ValueError, match="column="):
        read(content)
    assert read(content, column=column) == values


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        (SENTENCES, {"column": "label"}, [0, 1, 1, 0]),
        ('text\tlabel\n"I left.\t1\nIt rained.\t0\nI came back."\t1', {"column": "label"}, [1, 0, 1]),
        ("id;Weight\na;0,125\nb;1,250\nc;2", {"column": "weight"}, [0.125, 1.25, 2]),
        ("id,label\n1,a\n,\n\n3,b", {"column": "label"}, ["a", "b"]),
        (gzipped(lines({"duration": 1.5}, {"duration": 2}).encode()), {"column": "duration"}, [1.5, 2]),
        ("species\n" + "\n".join(FOXES), {"column": "species"}, FOXES),
        ("ball games/v_1 golf\ndance/v_2 tango\nice and snow/v_3 golf", {}, ["golf", "tango", "golf"]),
        ("file.name,label\na.jpg,cat\nb.jpg,dog", {}, ["cat", "dog"]),
        ("audio.path label\na.wav 3\nb.wav 4", {}, [3, 4]),
        ("Filename;Roi.X1;ClassId\na.ppm;5;3\nb.ppm;6;4", {"column": "ClassId"}, [3, 4]),
        ("Sepal.Width,Species\n3.5,setosa\n3.0,virginica", {"column": "Species"}, ["setosa", "virginica"]),
        ("utt1,310,train\nutt2,120,val", {"column": 1, "header": False}, [310, 120]),
        ("a.png,y\nb.jpg,n\nc.jpg,y", {}, ["y", "n", "y"]),
        ("working class\nmiddle class\nworking class", {}, ["working class", "middle class", "working class"]),
        ('label\n"odd\n12"', {"delimiter": "\n"}, ['"odd', '12"']),
        ("0 a.jpg 5\n1 b.jpg 6", {"column": 2}, [5, 6]),
        ('"file" "species"\n"a.jpg" "sea lion"\n"b.jpg" "cat"', {"column": "species"}, ["sea lion", "cat"]),
        ('label,n\n"sea \nlion","1" \ncat,2', {"column": "label"}, ["sea \nlion", "cat"]),
        ('text,label\n"Hello, you\nand you, too",1\nbye,0', {}, [1, 0]),
        ("text,label\n" + "word " * 30000 + ",1\nbye,0", {"column": "label"}, [1, 0]),
        ("tench, Tinca\nshark, Lamna", {"delimiter": "\n", "header": False}, ["tench, Tinca", "shark, Lamna"]),
        ("a.jpg cat train\nb.jpg dog val", {"delimiter": " ", "column": 1}, ["cat", "dog"]),
        ("# one,1\ntwo,2", {"column": 1, "header": False}, [1, 2]),
        ("0\n3\n4", {"header": True}, [3, 4]),
        ("species\ny\nn", {"header": True}, ["y", "n"]),
        ("label\ncat", {"header": False}, ["label", "cat"]),
        (lines({"text": "a", "label": "猫"}, {"text": "b\u2028", "label": "dog"}), {}, ["猫", "dog"]),
        ("label\n医院\n学校\n桌子".encode("gb18030"), {}, ["医院", "学校", "桌子"]),
        ("label\n고양이\n개".encode("euc-kr"), {"encoding": "euc-kr"}, ["고양이", "개"]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_an_ordinary_file_reads_without_a_warning(read, content, options, values):
    assert read(content, **options) == values


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('label\n"1,2"\n"3"\n"2,10"', {}, "'1,2'.*read_label_sets"),
        ("file,label,note\na.jpg,1,x\nb.jpg\nc.jpg,2,y", {"column": "label"}, "line 3 has 1 cells"),
        ("text,label\nhello, you,1\nbye,0\nhi,1", {"column": "label"}, "line 2 has 3 cells"),
        ("a,1,x\nb,2,y,z\nc,3,w", {"column": -1}, "line 2 has 4 cells"),
        ("a,1,x\nb,2,y,z\nc,3,w", {"column": -1, "delimiter": ",", "header": False}, "line 2 has 4 cells"),
        ("1\n2", {"comment": ""}, "is no mark"),
        ("731\nab\t90\ncd\t75", {"column": 1}, r"begins \['731'\].*skip_rows="),
        ("a.flac\nb.flac\t90\nc.flac\t75", {"column": 1}, r"begins \['a.flac'\]"),
        ("path label fold\na.jpg sea lion 1\nb.jpg cat 2", {"column": "label"}, "line 2 has 2 cells, not 3"),
        ("label\tage\n1\t5\t30\n2\t7\t31", {"column": "label", "header": True}, "line 2 has 3 cells"),
        ('label,text\n1,"It cost\n1,200 dollars"\n0,bad', {"column": "label"}, "several lines, pass delimiter="),
        ('label\n"a\nb"\nc', {}, "line 2 has a stray quotation mark"),
        (lines({"n": [1]}, {"n": [1, 2]}), {"column": "n"}, "line 1 has .*use read_label_sets.$"),
        (lines({"n": 1}, {"m": 2}), {"column": "n"}, "line 2 has no field 'n'"),
        (lines({"n": 1}, {"n": None}), {"column": "n"}, "line 2 has"),
        (lines({"n": 1}) + '{"n": 2', {"column": "n"}, "line 2 is not JSON"),
        ("// made on Monday\n" + lines({"n": 1}, {"n": 2}), {"column": "n"}, "comment="),
        ("path;label\na.jpg;1", {"column": "label", "delimiter": ","}, "no column named.*delimiter="),
        (lines({"n": 1}, {"n": float("inf")}), {"column": "n"}, "line 2 has"),
        (lines({"n": "2,10"}, {"n": "3"}), {"column": "n"}, "several labels"),
        ("n\n1\xa0600\n48\xa0213\n77", {"column": "n"}, "line 2 has .*several labels"),
        ("1\n2", {"skip_rows": -1}, "skip_rows must be at least 0"),
        ("1\n2", {"skip_rows": 9}, "no samples"),
        ("id,label\n1,a\nid,label\n2,b", {"column": "label"}, "line 3 .* repeats the header"),
        ("u1,cat\nu2,label\nu3,cat", {"column": "label"}, "not clear whether .'u2', 'label'. is the header"),
        ('label,text\na,"one\nb,two\na,5"\nb,six', {"column": "label"}, "line 2 has a stray quotation mark"),
        ("1\n2", {"delimiter": "ab"}, "Pass one character"),
        ("1\n2", {"header": False, "column": "n"}, "header=False"),
    ],
)
def test_what_cannot_be_read_names_the_cause(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize("column", [None, "label", 1])
def test_two_stray_quotation_marks_do_not_swallow_the_rows_between_them(read, column):
    rows = [f"text {number},{'ab'[number % 2]}" for number in range(30)]
    rows[2], rows[6] = '"' + rows[2], rows[6].replace(",", '",')
    with pytest.raises(ValueError, match="line 4 has a stray quotation mark"):
        read("\n".join(["text,label", *rows]), column=column)


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("title", ["Training set\n\n", "Pets by mood\n", "Set 2, of 2019\n,\n", "# note\n", "sep=;\n"])
def test_a_title_needs_only_the_columns_name(read, delimiter, title):
    table = "id,MOOD\nu1,up\nu2,down\nu3,up\n".replace(",", delimiter)
    assert read(title + table, column="mood") == ["up", "down", "up"]


def test_one_long_label_does_not_multiply_the_memory(saved):
    labels = ["cat", "dog"] * 2500 + ["x" * 12000]
    path = saved("\n".join(["label", *labels]))
    found, peak = peak_of(lambda: xs.read_labels(path))
    assert found.tolist() == labels and peak < 10**7  # At a fixed width they would take 240 MB.
    assert xs.read_labels(saved("label\ncat\nsea lion")).dtype == np.dtype("U8")
