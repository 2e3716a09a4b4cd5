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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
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
        CSV.replace("path,label\n", ""),
        "label,path\n猫,a.jpg\nsea lion,b.jpg\n猫,c.jpg\n狗,d.jpg",
        "猫\nsea lion\n猫\n狗\n\n",
        npy(np.array(NAMES)),
        gzipped(CSV.encode("gbk"), 1),
    ],
)
def test_names_as_people_save_them(read, content):
    assert read(content) == NAMES


@pytest.mark.parametrize(
    "content",
    [
        LIST,
        LIST.replace("\n", " \n\n"),
        LIST.replace(" 3\n", "\t3\n"),
        "path label\n" + LIST,
        LIST.replace("x/", "é/").encode("cp1252"),
        "3\n0\n3\n12",
        "\uff13\n0\n3\n12",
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
        ("species\ncat\ncat", {"column": "species"}, ["cat", "cat"]),
        (",\nNN\n,\nNN\nVB", {}, [",", "NN", ",", "NN", "VB"]),
        ("id\n9007199254740993\n1", {}, [2**53 + 1, 1]),
        ("id\n9223372036854775808\n1", {}, [str(2**63), "1"]),
        ("label\n1_0\n2_0", {}, ["1_0", "2_0"]),
        ("y\nn\ny", {}, ["y", "n", "y"]),
        ("cat\ntarget\ncat", {}, ["cat", "target", "cat"]),
        ("class 1\nclass 2\nclass 1", {}, ["class 1", "class 2", "class 1"]),
        ("label\n01\n1", {}, ["01", "1"]),
        ("label\nNone\nmild", {}, ["None", "mild"]),
        ("label\n1\nX\n2\nX\n3\n4\n5", {}, ["1", "X", "2", "X", "3", "4", "5"]),
        ("weight\n0.5\n2", {}, [0.5, 2.0]),
        ("0\ndog\ncat\ndog", {"column": "0"}, ["dog", "cat", "dog"]),
        ("label\ncafé".encode("cp1252"), {"encoding": "cp1252"}, ["café"]),
        (npy(np.array([[1, 2], [3, 4]])), {"column": 1}, [2, 4]),
    ],
)
def test_what_is_said_or_plain_is_not_second_guessed(read, content, options, labels):
    assert read(content, **options) == labels


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no samples"),
        ("path,label\n", "no samples"),
        ("1\n2\n\n1\n", "line 3 is blank"),
        ("\n1\n2\n1\n", "line 1 is blank"),
        (CSV.replace("c.jpg,猫", "c.jpg,"), "line 4 has '', so it has no label"),
        ("label\n1\nNA\n2", "line 3 has 'NA' among numbers"),
        ("NA\n1\n2", "line 1 could be a header or a sample"),
        ("label\n1\n#DIV/0!\n2", "line 3 has '#DIV/0!', so it has no label"),
        ("label\n1\n2\nabout 1\n2", "line 4 has 'about 1' among numbers"),
        ("id;label\n1;3\n2;1.200", "could be for thousands"),
        ("id,file\n1,a.jpg\n2,b.jpg", "Pass column="),
        ("inf\n1\n2", "could be a header or a sample"),
        ("about 3\n1\n2", "could be a header or a sample"),
        ("1O\n1\n2", "could be a header or a sample"),
        (LIST.replace("c.JPG 3", "c.JPG"), "line 3 has '', so it has no label"),
        (LIST.replace("1.jpg 3", "1.jpg"), "line 1 has '1.jpg' as its label"),
        (LIST + "Total 4\n", "line 5"),
        ("id,label\n1,3\n2,4\nTotal,7", "line 4 .* like a total"),
        ("id,label\nA-1,3\nA-2,4\n合计,7", "line 4 .* like a total"),
        ("file,label\na.jpg,16 0\nb.jpg,3", "line 2 has '16 0'. If a sample has several labels"),
        ("file,x,y,species\na.jpg,1,5,ant\nb.jpg,1,5,ant\nc.jpg,2,6,bee", "Pass column="),
        ("0\ndog\ncat\ndog", "could be a header or a sample"),
        (CSV + CSV, "line 1 could be a header"),
        (CSV.replace("c.jpg", '"c.jpg'), "line 4 has a stray quotation mark"),
        ("species\ncat\ndog\ncat", "could be a header or a sample"),
        ("label,class\n1,2\n1,2", "Pass column="),
        (b"PK\x03\x04\x14\x00", "workbook"),
        (gzipped(CSV.encode())[:-12], "damaged gzip"),
        (LIST.replace("x/c.JPG 3", "my c.jpg"), "line 3 has 'c.jpg'"),
        ("id;label\n1;0,5\n2;1.200,0\n3;2,5\n4;1", "line 3 has '1.200,0'"),
        ("id;label\n1;0,5\n2;1.200", "line 3 has '1.200'. Its mark could be for thousands"),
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
def test_two_spellings_of_a_label_stay_apart(read, spelling):
    assert read(f"label\ncat\n{spelling}\ncat") == ["cat", spelling, "cat"]


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [(["Élan", "café"], "cp1252"), (["Käse", "Müsli"], "cp1252"), (["医院", "学校", "桌子"], "gbk")],
)
def test_labels_outside_ascii_need_no_encoding(read, labels, encoding):
    assert read("\n".join(["label", *labels]).encode(encoding)) == labels


def test_the_size_limit_holds_for_the_unpacked_text(read, monkeypatch):
    monkeypatch.setattr("xsampler.labels.files.MAX_FILE_BYTES", 1000)
    with pytest.raises(ValueError, match="past the limit of 1,000 bytes"):
        read(gzipped(b"1\n" * 501))
    assert read(gzipped(b"1\n" * 500)) == [1] * 500
