"""Files that were once read wrongly with no message."""

import pytest

import xsampler as xs

STATED = {"delimiter": ",", "header": True}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "labels.txt").write_bytes(text.encode(encoding))
        return tmp_path / "labels.txt"

    return save


@pytest.mark.parametrize("names", ["猫狗", "鱼鸟", "是否", "红绿", "男女"])
def test_short_chinese_names_in_gbk(saved, names):
    path = saved("文件名,类别\n" + "".join(f"img_{row}.jpg,{names[row % 2]}\n" for row in range(300)), "gbk")
    assert xs.read_labels(path, column="类别").tolist() == list(names) * 150


@pytest.mark.parametrize(
    ("names", "encoding"), [(["医院", "学校"], "gbk"), (["医院", "学校"], "utf-8"), (["café", "Müller"], "utf-8")]
)
def test_bytes_that_may_be_valid_in_two_encodings(saved, names, encoding):
    path = saved("".join(f"img_{row}.jpg,{names[row % 2]}\n" for row in range(100)), encoding)
    assert xs.read_labels(path).tolist() == names * 50


def test_a_header_of_one_name_means_one_column(saved):
    path = saved("weight\n0,25\n0,5\n2,5\n")
    with pytest.raises(ValueError, match="2 cells, not 1"):
        xs.read_labels(path, column="weight", **STATED)
    assert xs.read_labels(path, column="weight", delimiter="\n", header=True).tolist() == [0.25, 0.5, 2.5]


def test_numbers_after_a_path_may_be_columns(saved):
    with pytest.raises(ValueError, match="If each word is a column"):
        xs.read_labels(saved("path label\na.jpg 0 train\nb.jpg 1 val\nc.jpg 0 val\n"), column="label")
    path = saved("v/a 300 0\nv/b 250 1\nv/c 90 1\n")
    with pytest.raises(ValueError, match="If each word is a column"):
        xs.read_label_sets(path, column=-1)
    assert xs.read_label_sets(path, column=-1, delimiter=" ", header=False) == [[0], [1], [1]]


def test_an_empty_cell_in_quotes_is_a_sample(saved):
    path = saved('labels\na|b\n""\nc\n""\n')
    assert xs.read_label_sets(path, column="labels") == [["a", "b"], [], ["c"], []]
    with pytest.raises(ValueError, match=r"line 4.*no label"):
        xs.read_labels(saved('label\ncat\ndog\n""\n'), column="label")


def test_a_stated_header_is_believed_even_if_a_label_is_its_name(saved):
    path = saved("subject,target\nann,target\nbob,nontarget\n")
    assert xs.read_labels(path, column="target", **STATED).tolist() == ["target", "nontarget"]


def test_a_header_with_a_name_too_few_can_be_skipped(saved):
    path = saved('"file" "label"\n"1" "a.jpg" "cat"\n"2" "b.jpg" "dog"\n')
    with pytest.raises(ValueError, match="skip it too, and pass column= as a number"):
        xs.read_labels(path, column="label")
    assert xs.read_labels(path, column=2, skip_rows=1, delimiter=" ").tolist() == ["cat", "dog"]


@pytest.mark.parametrize(
    ("text", "words"), [("id,weight\n1,2\n2,3\n3,4\n,9\n", "total"), ("id;weight\na;1.200\nb;13.000\n", "thousands")]
)
def test_a_spreadsheets_sum_and_its_thousands_are_doubted(saved, text, words):
    with pytest.raises(ValueError, match=words):
        xs.read_labels(saved(text), column="weight")


def test_a_chinese_comma_may_part_labels(saved):
    path = saved("file,labels\na.jpg,猫\uff0c狗\nb.jpg,猫\n")
    with pytest.raises(ValueError, match="separator="):
        xs.read_label_sets(path)
    assert xs.read_label_sets(path, separator="\uff0c") == [["猫", "狗"], ["猫"]]


def test_a_table_of_signs_is_no_list_of_classes():
    signs = [[1, -1]] * 20 + [[-1, 1]]
    with pytest.raises(ValueError, match=r"only -1, 0 and 1.*matrix > 0"):
        list(xs.Stream(xs.RepeatFactor(signs, 2)))
