"""A column is taken unasked only if no other could be meant. Once it is named, an ordinary file reads."""

import json
import tracemalloc

import numpy as np
import pytest

import xsampler as xs

pytestmark = pytest.mark.filterwarnings("error")

FOXES = ["red fox", "arctic fox", "grey wolf", "timber wolf"]
MODELS = ["Saab 2000", "Audi S4 2012"]
ATTRIBUTES = "3\nBald Male Young \n01.jpg -1  1 -1\n02.jpg  1 -1  1\n03.jpg -1  1  1\n"
MANIFEST = "/data/speech/train\n19/a.flac\t160\n19/b.flac\t90\n26/c.flac\t75\n"
SENTENCES = 'sentence\tlabel\n"Well, no\t0\nhe said "go" twice\t1\n"Fine," she said.\t1\na 5" nail\t0\n'


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("content", "column", "values"),
    [
        ("image,weight,fold\na.jpg,0.5,0\nb.jpg,1.5,1\nc.jpg,2.5,0", "weight", [0.5, 1.5, 2.5]),
        ("path,n_frames,sample_rate\na.wav,101,8000\nb.wav,102,8000\nc.wav,103,8000", "n_frames", [101, 102, 103]),
        ("a.wav,310,0\nb.wav,120,1\nc.wav,250,0", 1, [310, 120, 250]),
        ("utt1,310,train\nutt2,120,val\nutt3,250,train", 1, [310, 120, 250]),
        ("length,fold\n310,0\n120,1\n250,0", 0, [310, 120, 250]),
        ("image,weight,fold\na.jpg,1,0\nb.jpg,2,1\nc.jpg,3,0", "weight", [1, 2, 3]),
        ("/data/speech.train\na.flac\t100\nb.flac\t200", 1, [100, 200]),
        ("/data/speech\n19/a\t100\n19/b\t200", 1, [100, 200]),
        ("clip,samples,channels\na,48000,1\nb,9600,2\nc,7200,1", "samples", [48000, 9600, 7200]),
        ("0.5,0\n1.5,1\n2.5,0", 0, [0.5, 1.5, 2.5]),
        ("7,310,0\n9,120,1\n4,250,0", 1, [310, 120, 250]),
        ("id,path,split\n7,a.jpg,train\n7,b.jpg,train\n9,c.jpg,val", "id", [7, 7, 9]),
        ("ann cat\nbob dog\ncy cat", -1, ["cat", "dog", "cat"]),
        ("Image,Id,split\na.jpg,w1,train\nb.jpg,w1,train\nc.jpg,w2,val", "Id", ["w1", "w1", "w2"]),
        ("Image,Id,split\na.jpg,w1,train\nb.jpg,w3,train\nc.jpg,w2,val", "Id", ["w1", "w3", "w2"]),
        ("\n".join(FOXES), 0, FOXES),
        ("\n".join(["target practice", *FOXES]), 0, ["target practice", *FOXES]),
        ("a.jpg 0 train\nb.jpg 1 train\nc.jpg 0 val", 1, [0, 1, 0]),
        ("a.jpg 0 train\nb.jpg 1 train\nc.jpg 0 val", 2, ["train", "train", "val"]),
        (ATTRIBUTES, "male", [1, -1, 1]),
        (ATTRIBUTES, 1, [-1, 1, -1]),
        (MANIFEST, 1, [160, 90, 75]),
        (lines({"audio": "a.wav", "duration": 1.234}, {"duration": 2, "audio": "b.wav"}), "duration", [1.234, 2]),
        ("file,species,note\na.jpg,ant\nb.jpg,bee,blurred\nc.jpg,ant", "species", ["ant", "bee", "ant"]),
        ("a.jpg,ant\nb.jpg,bee,blurred\nc.jpg,ant,dark", 1, ["ant", "bee", "ant"]),
        ("a.jpg 4 blurred\nb.jpg 5\nc.jpg 4 dark", 1, [4, 5, 4]),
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
        ('a|"Well|7\nb|no|8\nc|he said "go|7', {"column": 2}, [7, 8, 7]),
        ("path,label,note\na.jpg,1\nb.jpg,2", {"column": "label"}, [1, 2]),
        ("label,note\ncat\ndog,blurred\nant", {"column": "label"}, ["cat", "dog", "ant"]),
        ("id label\nann cat\nbob cat", {}, ["cat", "cat"]),
        ("species\n" + "\n".join(FOXES), {"column": "species"}, FOXES),
        ("Image,Id\na.jpg,w1\nb.jpg,w1\nc.jpg,w2", {}, ["w1", "w1", "w2"]),
        ("id1 sea lion\nid2 cat\nid3 sea lion", {}, ["sea lion", "cat", "sea lion"]),
        ("Pets,\nid,label\n1,cat\n2,cat", {"column": 1, "header": True}, ["cat", "cat"]),
        ("Pets\nid,label\n1,cat\n2,cat", {"column": 1, "header": True}, ["cat", "cat"]),
        ("it was good 1\nbad 0\nnot good 0", {}, [1, 0, 0]),
        ("id file label\n7 a.jpg sea lion\n9 my b.jpg cat", {}, ["sea lion", "cat"]),
        ("id file species\nu7 a.jpg sea lion\nu9 b.jpg red fox", {"column": -1}, ["sea lion", "red fox"]),
        ("ball games/v_1 golf\ndance/v_2 tango\nice and snow/v_3 golf", {}, ["golf", "tango", "golf"]),
        ("/data/speech\na.flac\t100", {"column": 1}, [100]),
        ("file.name,label\na.jpg,cat\nb.jpg,dog", {}, ["cat", "dog"]),
        ("file.name,species\na.jpg,cat\nb.jpg,dog", {"column": 1}, ["cat", "dog"]),
        ("audio.path label\na.wav 3\nb.wav 4", {}, [3, 4]),
        ("Filename;Roi.X1;ClassId\na.ppm;5;3\nb.ppm;6;4", {"column": "ClassId"}, [3, 4]),
        ("Sepal.Width,Species\n3.5,setosa\n3.0,virginica", {"column": "Species"}, ["setosa", "virginica"]),
        ("Sepal.Width,Species\n3.5,setosa\n3.0,virginica", {"column": 1}, ["setosa", "virginica"]),
        ("images,digit\n1007,3\n1003,4\n1009,3", {}, [3, 4, 3]),
        ("u1,sea lion\nu2,red fox", {"column": 1, "header": False}, ["sea lion", "red fox"]),
        ("1,n\n2,n\n3,y\n4,y", {"column": 1, "delimiter": ","}, ["n", "n", "y", "y"]),
        ("a.png,y\nb.jpg,n\nc.jpg,y", {}, ["y", "n", "y"]),
        ('"file" "label"\n"1" "a.jpg" "cat"\n"2" "b.jpg" "dog"', {}, ["cat", "dog"]),
        ('"label"\t"age"\n"1"\t5\t30\n"2"\t7\t31', {"column": "label", "header": True}, [5, 7]),
        ('"x"\n"1" 5\n"2" 7', {"column": "x"}, [5, 7]),
        ("# id label\n0 3\n1 5\n2 3", {"column": "label"}, [3, 5, 3]),
        ("# my training labels\nu1 3\nu2 5\nu3 3", {}, [3, 5, 3]),
        ("id_code,diagnosis\n000c1434d8d7,2\n123456789012,4\n0024cdab0c1e,2", {}, [2, 4, 2]),
        ("x7Qa golf\nbQzw tango\n9kPo golf", {}, ["golf", "tango", "golf"]),
        (",0\n2,5\n0,7\n1,5", {"column": 1}, [5, 7, 5]),
        ('"1"\t"ant"\n"2"\t"bee"\t"dark"\n"3"\t"ant"\t"far"', {"column": 1}, ["ant", "bee", "ant"]),
        ("v1;0,5\nv2;1,5", {"column": 1}, [0.5, 1.5]),
        ("name label\nann cat\nbob cat", {}, ["cat", "cat"]),
        ("working class\nmiddle class\nworking class", {}, ["working class", "middle class", "working class"]),
        ('label\n"odd\n12"', {"delimiter": "\n"}, ['"odd', '12"']),
        ("0 a.jpg 5\n1 b.jpg 6", {"column": 2}, [5, 6]),
        ('"file" "species"\n"a.jpg" "sea lion"\n"b.jpg" "cat"', {"column": "species"}, ["sea lion", "cat"]),
        ('label,n\n"sea \nlion","1" \ncat,2', {"column": "label"}, ["sea \nlion", "cat"]),
        ('text,label\n"Hello, you\nand you, too",1\nbye,0', {}, [1, 0]),
        ("text,label\n" + "word " * 30000 + ",1\nbye,0", {"column": "label"}, [1, 0]),
        ("a:1\nb:2\nc:1", {"delimiter": ":"}, [1, 2, 1]),
        ("tench, Tinca\nshark, Lamna", {"delimiter": "\n", "header": False}, ["tench, Tinca", "shark, Lamna"]),
        ("a.jpg cat train\nb.jpg dog val", {"delimiter": " ", "column": 1}, ["cat", "dog"]),
        ("# one,1\ntwo,2", {"column": 1, "header": False}, [1, 2]),
        ("```json\n" + lines({"n": 1}, {"n": 2}) + "```\n", {}, [1, 2]),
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
        ('label\n"1,2"\n"3"\n"2,10"', {}, "two labels.*read_label_sets"),
        ("file,label,note\na.jpg,1,x\nb.jpg\nc.jpg,2,y", {"column": "label"}, "line 3 has 1 cells"),
        ("text,label\nhello, you,1\nbye,0\nhi,1", {"column": "label"}, "line 2 has 3 cells"),
        ("a,1,x\nb,2,y,z\nc,3,w", {"column": -1}, "line 2 has 4 cells"),
        ("a,1,x\nb,2,y,z\nc,3,w", {"column": -1, "delimiter": ",", "header": False}, "line 2 has 4 cells"),
        ("1\n2", {"comment": ""}, "cannot begin a comment"),
        ("731\nab\t90\ncd\t75", {"column": 1}, "line 1 has 1 cells"),
        ("a.flac\nb.flac\t90\nc.flac\t75", {"column": 1}, "line 1 has 1 cells"),
        ("path label fold\na.jpg sea lion 1\nb.jpg cat 2", {"column": "label"}, "line 2 has 4 cells"),
        ("0 a.jpg 5 1\n1 b.jpg 6 1", {"column": 2}, "words before the file's name.*delimiter="),
        ("ann sea lion\nbob cat\ncy sea lion", {"column": 1}, "where the label begins.*delimiter="),
        ("label text\nyes it was good\nyes fine", {"column": "label"}, "where the label begins"),
        ("label\tage\n1\t5\t30\n2\t7\t31", {"column": "label", "header": True}, "line 2 has 3 cells"),
        ("ball games/v1 200 0\nball games/v2 210 0\ngolf/v3 220 1", {"column": 2}, "line 3 has 3 cells"),
        ('label,text\n1,"It cost\n1,200 dollars"\n0,bad', {"column": "label"}, "several lines, pass delimiter=','"),
        ("path label fold\nMy Photos/a.jpg 3 5\nMy Photos/b.jpg 4 5", {}, "words before the file's name"),
        ("id species split\n0 sea lion train\n1 cat val\n2 cat val", {}, "line 2 has 4 cells"),
        (ATTRIBUTES, {"column": 1, "header": True}, "line 2 has 3 cells"),
        ('label\n"a\nb"\nc', {}, "line 2 has a stray quotation mark"),
        (lines({"n": 1}, {"m": 2}), {"column": "n"}, "line 2 has no field 'n'"),
        (lines({"n": 1}, {"n": None}), {"column": "n"}, "on line 2, has no label"),
        (lines({"n": 1}) + '{"n": 2', {"column": "n"}, "line 2 is not JSON"),
        ("// made on Monday\n" + lines({"n": 1}, {"n": 2}), {"column": "n"}, "line 1 is not JSON.*comment='//'"),
        (lines({"f": "a"}, {"f": "b", "label": 1}), {}, "line 2 has a field that line 1 lacks"),
        ("path;label\na.jpg;1", {"column": "label", "delimiter": ","}, "no column named.*delimiter="),
        (lines({"n": 1}, {"n": float("inf")}), {"column": "n"}, "on line 2, has no label"),
        (lines({"n": "2,10"}, {"n": "3"}), {"column": "n"}, "two labels"),
        ("n\n1\xa0600\n48\xa0213\n77", {"column": "n"}, "line 2 .* a number in groups"),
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


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,label\na.jpg,Rain|Fog\nb.jpg,Rain", "read_label_sets"),
        ("a.jpg,Rain|Fog\nb.jpg,Sun|Fog", "read_label_sets"),
        ('file,label\na.jpg,"[1, 2]"\nb.jpg,[3]', "read_label_sets"),
        ("file\tlabel\na.jpg\t1,2\nb.jpg\t3", "read_label_sets"),
        ("a.jpg;2,50\nb.jpg;3", "is read as a number"),
        ("label\ncat\nNA\ndog", "'NA' is read as a class"),
        ("label\n고양이\n개".encode("euc-kr"), "GB18030"),
        ("label\n中\n文".encode("big5"), "GB18030"),
        ("sea lion a.jpg\ncat b.jpg\ncat c.jpg", "Only the first word"),
        ("a.jpg cat train\nb.jpg dog val", "delimiter=' '"),
        pytest.param("label\n" + "".join(f"yes it was {'o' * n}k\n" for n in range(150)), "few repeat", id="texts"),
    ],
)
def test_a_reading_that_may_not_be_meant_warns_at_the_callers_line(read, content, message):
    with pytest.warns(UserWarning, match=message) as caught:
        read(content)
    assert caught[0].filename.endswith("conftest.py")


@pytest.mark.parametrize(
    ("content", "options", "values", "message"),
    [
        ("310,0\n120,1\n250,0", {}, [0, 1, 0], "Column 1 is read, since column 0 looks like ids"),
        ("u1 61,108\nu2 59,108\nu3 14,108", {"column": 1}, [108] * 3, "but ' ' fits as well. Pass delimiter="),
        ("path,samples,bird\na.wav,900,owl\nb.wav,400,owl", {}, ["owl", "owl"], "'samples' looks like"),
        ("# 1 fan,pos\nso dull,neg\nfine,pos\nbad,neg", {}, ["neg", "pos", "neg"], "Line 1 is skipped: '# 1 fan"),
        ("clip,digit,samples\na,1,900\nb,1,400", {}, [1, 1], "'samples' looks like"),
        ("b,2,y\nc,3,w\nd,4,w", {"column": 2}, ["w", "w"], "Line 1 is skipped.*header=False"),
        ("no,grade\n5,0\n9,1\n14,0", {}, [0, 1, 0], "column 'no' looks like ids"),
        ("100,a.jpg,cat\n104,b.jpg,dog\n101,c.jpg,cat", {}, ["cat", "dog", "cat"], "column 0 looks like ids"),
        ("id,species\n7,ant\n7,ant\n9,bee", {}, ["ant", "ant", "bee"], "column 'id' looks like ids"),
        ("path,caption,pet\na.jpg,a cat,cat\nb.jpg,my cat,cat", {}, ["cat", "cat"], "'caption' looks like"),
        (
            "".join(f"{name} {'yes' if name < 'm' else 'no'}\n" for name in "abcdefghijmnopqrstuv"),
            {},
            ["yes"] * 10 + ["no"] * 10,
            "column=0",
        ),
        ("text label\nit was good yes\nit was bad no\nfine yes", {}, ["yes", "no", "yes"], "Only the last word"),
        ("we liked it yes\ndull no\nfine yes", {"column": -1}, ["yes", "no", "yes"], "Only the last word"),
        ("a.jpg,1,ant\nb.jpg,2,ant\nc.jpg,3,bee", {}, ["ant", "ant", "bee"], "column 1 looks like ids"),
        ('label,text\n1,"It cost\n1,200 yen"\n0,"bad, too"', {}, [1, 0], "line 2 holds lines that look like rows"),
        ('label,text\n1,"It cost\n1,200 yen"\n0,bad', {"delimiter": ","}, [1, 0], "look like rows"),
        ('s\tlabel\n"hi\t1\nhe is 5"\t0\nb "" c\t1', {"column": "label"}, [1, 0, 1], "read as text"),
        ("so, so|yes\nwell, no|no", {"column": 1, "header": False}, ["yes", "no"], "but ',' fits as well"),
        ("a.jpg 2012 BMW M3\nb.jpg 2007 Audi S4 Avant", {}, ["2012 BMW M3", "2007 Audi S4 Avant"], "as one label"),
        ("a.jpg 2012 BMW M3\nb.jpg 2007 Audi S4", {"column": -1}, ["2012 BMW M3", "2007 Audi S4"], "as one label"),
        ("a.jpg 0 sea lion\nb.jpg 1 cat", {"column": 1}, [0, 1], "Only the number in '0 sea lion'"),
        (
            "yes it was\nno dull\nno bad",
            {"column": 0, "delimiter": " ", "header": False},
            ["yes", "no", "no"],
            "more cells",
        ),
        ('label\n"odd\nbolt', {}, ['"odd', "bolt"], "line 2 is never closed"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_the_likelier_of_two_readings_is_taken_with_a_warning(read, content, options, values, message):
    with pytest.warns(UserWarning, match=message):
        assert read(content, **options) == values


@pytest.mark.parametrize("column", [None, 1, -1])
def test_a_name_may_end_in_a_number(read, column):
    assert read("a.jpg Saab 2000\nb.jpg Audi S4 2012\nc.jpg Cessna", column=column) == [*MODELS, "Cessna"]
    with pytest.warns(UserWarning, match="'Saab 2000' is read as one label"):  # The numbers could be a column.
        assert read("a.jpg Saab 2000\nb.jpg Audi S4 2012", column=column) == MODELS


def test_unquoted_tsv_whose_marks_happen_to_pair_up_keeps_every_row(read):
    with pytest.warns(UserWarning, match="line 2 is read as text"):
        assert read('text\tlabel\n"I left.\t1\nIt rained.\t0\nI came back."\t1', column="label") == [1, 0, 1]


def test_one_long_label_does_not_multiply_the_memory(saved):
    labels = ["cat", "dog"] * 2500 + ["x" * 12000]
    path = saved("\n".join(["label", *labels]))
    tracemalloc.start()
    try:
        found, peak = xs.read_labels(path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.tolist() == labels and peak < 10**7  # At a fixed width they would take 240 MB.
    assert xs.read_labels(saved("label\ncat\nsea lion")).dtype == np.dtype("U8")
