import pytest

import xsampler as xs
from tests.labels.conftest import lines

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("content", "options", "sets"),
    [
        ("file,labels\na.jpg,Rain|Fog\nb.jpg,\nc.jpg,sea spray", {}, [["Rain", "Fog"], [], ["sea spray"]]),
        ('labels\n"1,2"\n"3"\n"2,10"', {}, [[1, 2], [3], [2, 10]]),
        ("1,2\n3\n2,10", {"separator": ",", "delimiter": "\n"}, [[1, 2], [3], [2, 10]]),
        (
            "v1,Rain|Fog\nv2,Sun|Fog\nv3,Rain|Fog",
            {"column": 1, "delimiter": ",", "header": False},
            [["Rain", "Fog"], ["Sun", "Fog"], ["Rain", "Fog"]],
        ),
        ("id,Target\na1,16 0\nb2,7", {}, [[16, 0], [7]]),
        ("file,tags\na.jpg,haze road\nb.jpg,haze", {"column": "tags", "separator": " "}, [["haze", "road"], ["haze"]]),
        ("a.jpg 1 2\nb.jpg\nc.jpg 3", {"separator": " "}, [[1, 2], [], [3]]),
        ('file,labels\na.jpg,"[1, 2]"\nb.jpg,[]\nc.jpg,[3 4]', {}, [[1, 2], [], [3, 4]]),
        ("file\tlabels\na.jpg\t['a, b', 'c']\nb.jpg\t['c' 'd']", {}, [["a, b", "c"], ["c", "d"]]),
        ("file\tlabels\na.jpg\t['a, b' 'c']\nb.jpg\t[]", {}, [["a, b", "c"], []]),
        (lines({"tags": ["a", "b c"]}, {"tags": []}), {"column": "tags"}, [["a", "b c"], []]),
        (lines([1, 2], [], [3]), {}, [[1, 2], [], [3]]),
        (lines([3], [1, 2], [1, 4]), {}, [[3], [1, 2], [1, 4]]),
    ],
)
def test_label_sets(saved, content, options, sets):
    found = xs.read_label_sets(saved(content), **options)
    assert found == sets and xs.RepeatFactor(found, 2).dataset_size == len(sets)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["haze road", "haze"], "separator="),
        (["a|b", "a;c"], "separator="),
        (["[[1], [2]]", "[1]"], "not a flat list"),
        (["1|2", "NaN"], "line 3 has 'NaN'"),
    ],
)
def test_label_sets_in_doubt(saved, cells, message):
    with pytest.raises(ValueError, match=message):
        xs.read_label_sets(saved("file\tlabels\n" + "".join(f"a.jpg\t{cell}\n" for cell in cells)))


def test_labels_under_unnamed_columns_are_not_dropped_silently(saved):
    with pytest.raises(ValueError, match="line 2 has 5 cells, not 2"):
        xs.read_label_sets(saved("id,tags,,,\na,x,y,,\nb,z,,,"), column="tags")
    assert xs.read_label_sets(saved("id,tags,,,\na,x,,,\nb,z,,,"), column="tags") == [["x"], ["z"]]
