import json

import pytest

import xsampler as xs
from xsampler.cli import main as command

arrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    columns = {
        "Label": [3, 0, 3],
        "zip": ["007", "12", "007"],
        "pet": arrow.array(["猫", "dog", "猫"]).dictionary_encode(),
        "weight": [1.125, 2.0, 1.0],
        "tags": [["a", "b c"], [], ["a"]],
        "weather": ["Rain|Fog", "", "Rain"],
        "gap": [1, None, 2],
        "inner": [[1], [2], [None]],
        "image": [{"path": "a.jpg"}] * 3,
    }
    parquet.write_table(arrow.table(columns), tmp_path / "train", row_group_size=2)
    return tmp_path / "train"


@pytest.mark.parametrize(
    ("column", "values"),
    [(None, [3, 0, 3]), ("zip", ["007", "12", "007"]), (2, ["猫", "dog", "猫"]), ("WEIGHT", [1.125, 2, 1])],
)
def test_a_column_keeps_its_type(path, column, values):
    assert xs.read_labels(path, column=column).tolist() == values


@pytest.mark.parametrize(
    ("column", "sets"),
    [("tags", [["a", "b c"], [], ["a"]]), ("weather", [["Rain", "Fog"], [], ["Rain"]]), (0, [[3], [0], [3]])],
)
def test_label_sets(path, column, sets):
    assert xs.read_label_sets(path, column=column) == sets


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("gap", "row 1 has no label"),
        ("inner", "row 2 has no label"),
        ("tags", "read_label_sets"),
        ("species", "Parquet with the fields .'Label', 'zip'.*Pass column="),
        (9, "Pass column="),
        ("image", "a.jpg"),
    ],
)
def test_what_cannot_be_read_names_the_cause(path, column, message):
    with pytest.raises(ValueError, match=message):
        xs.read_labels(path, column=column)


def test_a_file_that_was_cut_short_is_refused(path, read):
    with pytest.raises(ValueError, match="damaged Parquet"):
        read(path.read_bytes()[:-20])


def test_the_command_reads_it(path, capsys):
    options = ["--column", "tags", "--plan", "RepeatFactor", "--batch-size", "2", "--json"]
    assert command.main(["preview", str(path), *options]) == 0
    plan = xs.RepeatFactor([["a", "b c"], [], ["a"]], 2)
    assert json.loads(capsys.readouterr().out)["fingerprint"] == plan.fingerprint
