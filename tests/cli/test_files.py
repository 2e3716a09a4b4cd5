import json
import shlex

import pytest

import xsampler as xs
from xsampler.cli import main as command

FILES = {
    "folds.csv": "image,label,weight,fold\na.jpg,1,0.5,0\nb.jpg,2,1.5,1\nc.jpg,1,2.5,0\n",
    "audio.csv": "path,n_frames,sample_rate\na.wav,30,8000\nb.wav,10,8000\nc.wav,20,8000\n",
    "both.csv": "label,length,index\n1,30,2\n1,10,0\n2,20,1\n",
    "audio.json": '{"file": "a", "duration": 30}\n{"file": "b", "duration": 10}\n{"file": "c", "duration": 20}\n',
    "colons.txt": "0:1\na:4\nb:5\n",
    "weather.csv": "file,labels\na.jpg,Rain|Fog\nb.jpg,Rain\nc.jpg,\n",
    "tags.tsv": "file\ttags\na.jpg\tRain Fog\nb.jpg\tRain\nc.jpg\tRain\n",
    "noted.csv": "# made on Monday\n# by me\n# for training\na,1.125\nb,2\n",
    "shapes.txt": "u1 61,108\nu2 59,108\nu3 14,108\n",
    "titled.csv": "Sizes\nid,n\na,4\nb,5\n",
    "names.txt": "red fox\ncat\ncat\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)


def planned(line):
    return command.planned(command._parser().parse_args(["preview", *shlex.split(line), "--batch-size", "2"]))[0]


@pytest.mark.parametrize(
    ("line", "plan"),
    [
        ("folds.csv --plan Weighted", xs.Weighted([0.5, 1.5, 2.5], 2)),
        ("audio.json --plan Bucketed --column duration", xs.Bucketed([30, 10, 20], batch_size=2)),
        ("colons.txt --plan Weighted --delimiter : --column 1 --header", xs.Weighted([4, 5], 2)),
        ("colons.txt --plan Weighted --delimiter : --column 1 --no-header", xs.Weighted([1, 4, 5], 2)),
        ("3 --plan LengthSorted --lengths both.csv", xs.LengthSorted(xs.Shuffled(3, 2), [30, 10, 20])),
        (
            "3 --plan LengthSorted --lengths audio.csv --lengths-column n_frames",
            xs.LengthSorted(xs.Shuffled(3, 2), [30, 10, 20]),
        ),
        ("noted.csv --plan Weighted --comment '#' --column 1 --delimiter , --no-header", xs.Weighted([1.125, 2], 2)),
        ("3 --plan Remapped --indices both.csv", xs.Remapped(xs.Shuffled(3, 2), [2, 0, 1])),
        ("weather.csv --plan RepeatFactor --threshold 1", xs.RepeatFactor([[1, 2], [1], []], 2, threshold=1)),
        (
            "tags.tsv --plan RepeatFactor --threshold 1 --column tags --separator space --delimiter tab",
            xs.RepeatFactor([[1, 2], [1], [1]], 2, threshold=1),
        ),
        (
            "names.txt --plan RepeatFactor --threshold 1 --no-header --separator '|'",
            xs.RepeatFactor([1, 2, 2], 2, threshold=1),
        ),
        ("titled.csv --plan Weighted --column 1 --skip-rows 1 --header", xs.Weighted([4, 5], 2)),
        ("shapes.txt --plan Grouped --column 0 --delimiter space --no-header", xs.Grouped(["u1", "u2", "u3"], 2)),
        ("shapes.txt --plan Grouped --delimiter none", xs.Grouped(FILES["shapes.txt"].splitlines(), 2)),
        ("2 --plan LengthSorted --lengths titled.csv --lengths-column n", xs.LengthSorted(xs.Shuffled(2, 2), [4, 5])),
    ],
)
def test_the_plan_gets_the_column_that_was_meant(line, plan):
    for epoch in range(5):
        assert list(planned(line).batches(epoch)) == list(plan.batches(epoch))


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("audio.csv --plan Weighted", 2, "Pass --column with its name"),
        ("3 --plan LengthSorted --lengths audio.csv", 2, "Pass --lengths-column with its name"),
        ("3 --plan Remapped --indices audio.csv", 2, "Pass --indices-column with its name"),
        ("names.txt", 2, "Pass --header if it is a header, or --no-header"),
        ("weather.csv --separator '|'", 2, "Pass --plan RepeatFactor"),
        ("folds.csv --column column=", 2, "no column named 'column='"),
        ("noted.csv --column 1", 2, "pass --skip-rows or --comment."),
        (
            "noted.csv --column 1 --comment '#' --no-header",
            2,
            "pass --column, --delimiter and --header or --no-header.",
        ),
        ("shapes.txt --column 1", 2, "or --delimiter space, or --delimiter none for one column"),
        ("titled.csv --column 1", 2, "pass --skip-rows or --comment."),
        (
            "2 --plan LengthSorted --lengths titled.csv --lengths-column 1",
            2,
            "from 0. Pass --lengths-column with a name",
        ),
        ("sets.csv --plan Balanced", 2, "use --plan RepeatFactor."),
    ],
)
def test_messages_name_the_flags(tmp_path, capsys, line, status, message):
    (tmp_path / "sets.csv").write_text(FILES["weather.csv"].replace("c.jpg,\n", ""))
    assert command.main(["preview", *shlex.split(line), "--batch-size", "2"]) == status
    assert message in capsys.readouterr().err


def test_a_coco_file_gets_a_short_error_that_says_what_to_do(tmp_path, capsys):
    entries = [{"id": number, "file_name": f"{number}.jpg", "bbox": [0, 1, 2, 3]} for number in range(50)]
    (tmp_path / "coco.json").write_text(json.dumps({"images": entries, "annotations": entries, "categories": entries}))
    assert command.main(shlex.split("preview coco.json --plan RepeatFactor --batch-size 2")) == 2
    error = capsys.readouterr().err
    assert len(error) < 200 and "Save a JSON list with an entry for each sample" in error


def test_a_preview_of_label_sets_counts_each_sample_under_its_rarest_label(capsys):
    assert command.main(shlex.split("preview weather.csv --plan RepeatFactor --batch-size 3 --json")) == 0
    text = json.dumps(json.loads(capsys.readouterr().out))
    assert '"Fog"' in text and '"(no label)"' in text and "Rain|Fog" not in text
