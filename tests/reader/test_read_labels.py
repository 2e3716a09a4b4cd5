import codecs
import io

import numpy as np
import pytest

NAMES, NUMBERS = ["猫", "sea lion", "猫", "狗"], [3, 0, 3, 12]
CSV = "path,label\na 1.jpg,猫\n图/b.jpg,sea lion\nc.jpg,猫\nd.jpg,狗\n"
LIST = "x/a 1.jpg 3\nx/b,c.jpg 0\nx/c.JPG 3\nx/d.png 12\n"


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.filterwarnings("ignore:The file is read as GB18030")
def test_encodings_and_line_ends(read, encoding, newline):
    assert read(CSV.replace("\n", newline).encode(encoding)) == NAMES


@pytest.mark.parametrize(
    "content",
    [
        *(CSV.replace(",", delimiter) for delimiter in (";", "\t", "|", ", ", " ")),
        CSV.replace("\n", "\n\n"),
        CSV.replace("\n", ",\n"),
        CSV + ",\n,\n",
        CSV.rstrip(),
        CSV.replace("path,label", "Path, LABEL "),
        CSV.replace("path,label", "文件,类别"),
        CSV.replace("path,label", "photo,species"),
        CSV.replace("path,label\n", ""),
        CSV.replace("a 1.jpg,猫", '"a,\n1.jpg","猫"'),
        "Training set\n\n" + CSV,
        "Training set,\n,\n" + CSV,
        "Training set, version 2\n" + CSV,
        "# made on Monday\n" + CSV,
        "sep=;\n" + CSV.replace(",", ";"),
        "label,path\n猫,a.jpg\nsea lion,b.jpg\n猫,c.jpg\n狗,d.jpg",
        ",0\n0,猫\n1,sea lion\n2,猫\n3,狗\n",
        "猫\nsea lion\n猫\n狗\n\n",
        'Training set\n\nLabel\n猫\n"sea lion"\n猫\n狗\n',
        npy(np.array(NAMES)),
    ],
)
@pytest.mark.filterwarnings("ignore:Line 1 is skipped")
def test_names_as_people_save_them(read, content):
    assert read(content) == NAMES


@pytest.mark.parametrize(
    "content",
    [
        LIST,
        LIST.replace("\n", " \n\n"),
        LIST.replace(" 3\n", "\t3\n"),
        "path label\n" + LIST,
        "Training set of 2019\npath label\n" + LIST,
        LIST.replace("x/", "é/").encode("cp1252"),
        "3 x/a 1.jpg\n0 x/b.jpg\n3 x/c.jpg\n12 x/d.jpg",
        "id1 3\nid2 0\nid3 3\nid4 12",
        "3\n0\n3\n12",
        "\uff13\n0\n3\n12",
        "```\n3\n0\n3\n12\n```",
        "digit\n3.0\n0.0\n3.0\n1.2e1",
        "file;label\na.jpg;3,0\nb.jpg;0,0\nc.jpg;3,0\nd.jpg;12,0",
        "id,width,label\n7,64,3\n8,64,0\n9,32,3\n10,64,12",
        npy(np.array(NUMBERS, dtype=">i2")),
        npy(np.array(NUMBERS, dtype=np.float32)[:, None]),
    ],
)
def test_numbers_as_people_save_them(read, content):
    labels = read(content)
    assert labels == NUMBERS and {type(label) for label in labels} == {int}


@pytest.mark.parametrize(
    ("content", "options", "labels"),
    [
        ("a,b\n1,2\n1,2", {"column": "B"}, [2, 2]),
        ("v.mp4 300 7\nw.mp4 300 7", {"column": -1}, [7, 7]),
        ("species\ncat\ncat", {"column": "species"}, ["cat", "cat"]),
        ("dog\ncat\ncat", {"column": 0}, ["dog", "cat", "cat"]),
        ("y\nn\ny", {}, ["y", "n", "y"]),
        ("cat\ntarget\ncat", {}, ["cat", "target", "cat"]),
        ("class 1\nclass 2\nclass 1", {}, ["class 1", "class 2", "class 1"]),
        ("label\n01\n1", {}, ["01", "1"]),
        ("label\nNone\nmild", {}, ["None", "mild"]),
        ("label\n1\nX\n2\nX\n3\n4\n5", {}, ["1", "X", "2", "X", "3", "4", "5"]),
        ("weight\n0.5\n2", {}, [0.5, 2.0]),
        ("0\ndog\ncat\ndog", {"column": "0"}, ["dog", "cat", "dog"]),
        ("0\nA\nA", {"column": 0}, ["0", "A", "A"]),
        ("0,1\nann,dog\nbob,cat\ncy,dog", {}, ["dog", "cat", "dog"]),
        ("x,y,split\na.jpg,0,train\nb.jpg,1,train", {}, [0, 1]),
        ("0 train 5\n1 val 6\n2 train 5\n3 val 6", {"column": -1}, [5, 6, 5, 6]),
        ("11 Saab 2000\n12 A320\n13 Saab 2000\n14 A320", {}, ["Saab 2000", "A320"] * 2),
        ("word,label\napple,3\ntotal,4", {}, [3, 4]),
        ("label\ncafé".encode("cp1252"), {"encoding": "cp1252"}, ["café"]),
        (npy(np.array([[1, 2], [3, 4]])), {"column": 1}, [2, 4]),
    ],
)
def test_what_is_said_or_plain_is_not_second_guessed(read, content, options, labels):
    assert read(content, **options) == labels


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("path,label\n", "a header and no rows"),
        ("1\n2\n\n1\n", "line 3 is blank"),
        ("\n1\n2\n1\n", "line 1 is blank"),
        (CSV.replace("c.jpg,猫", "c.jpg,"), "row 2, on line 4, has no label"),
        ("label\n1\nNA\n2", "row 1, on line 3, has no label"),
        ("NA\n1\n2", "line 1 could be a header or a sample"),
        ("label\n1\n#DIV/0!\n2", "row 1, on line 3, has no label"),
        ("label\n1\n2\nabout 1\n2", "line 4 has the label 'about 1' among numbers"),
        ("id;label\n1;3\n2;1.200", "thousands or decimals"),
        ("id,file\n1,a.jpg\n2,b.jpg", "Pass column="),
        ("1O\n1\n2", "could be a header or a sample"),
        (LIST.replace("c.JPG 3", "c.JPG"), "line 3 has 1 cells"),
        (LIST.replace("1.jpg 3", "1.jpg"), "line 1 has 1 cells"),
        ("Training set of 2019\n" + LIST, "line 1 has no path"),
        (LIST + "Total 4\n", "line 5"),
        ("id,label\n1,3\n2,4\nTotal,7", "line 4 looks like a total"),
        ("id,label\nA-1,3\nA-2,4\n合计,7", "line 4 looks like a total"),
        ("file,label\na.jpg,16 0\nb.jpg,3", "line 2 has several labels"),
        ('text\tlabel\n"hi\t1\nfoo\t0\nis 5"\t1\nbaz\t0\nq\t1', "line 2 has a stray quotation mark"),
        ("file,x,y,species\na.jpg,1,5,ant\nb.jpg,1,5,ant\nc.jpg,2,6,bee", "Pass column="),
        ("0\ndog\ncat\ndog", "could be a header or a sample"),
        ("11 Saab 2000\n12 Falcon 900\n13 Saab 2000\n14 Falcon 900", "Pass column="),
        (CSV + CSV, "line 6 repeats the header"),
        (CSV.replace("c.jpg", '"c.jpg'), "line 4 has a stray quotation mark"),
        ("species\ncat\ndog\ncat", "could be a header or a sample"),
        ("label,class\n1,2\n1,2", "Pass column="),
        ("a.jpg 1 2\nb.jpg 1 2", "Pass column="),
        ("label\nÉlan\ncafé".encode("cp1252"), "Pass encoding="),
        (codecs.BOM_UTF16_LE + b"a", "is not utf-16"),
        (b"PK\x03\x04", "workbook"),
        ("[[1, 2], [3]]", "JSON"),
        (npy(np.array([{}])), "pickled"),
        (npy(np.arange(9))[:-3], "damaged"),
        (npy(np.eye(3)), "argmax"),
    ],
)
def test_doubt_is_an_error_that_names_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("spelling", ["Cat", "cat.", "\uff43\uff41\uff54"])
def test_two_spellings_of_a_label_stay_apart_and_warn(read, spelling):
    with pytest.warns(UserWarning, match="are read as two classes"):
        assert read(f"label\ncat\n{spelling}\ncat") == ["cat", spelling, "cat"]


@pytest.mark.parametrize(
    ("content", "options", "labels", "message"),
    [
        ("id,label\n1,a\n,\n3,b", {}, ["a", "b"], "Line 3 has only empty cells"),
        ("text,mood\nfoo,up\nbar,up", {"column": 1}, ["mood", "up", "up"], "If it is a header, pass column='mood'"),
    ],
)
def test_a_reading_that_could_shift_the_rows_warns(read, content, options, labels, message):
    with pytest.warns(UserWarning, match=message):
        assert read(content, **options) == labels
