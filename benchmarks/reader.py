"""`read_labels` beside `pandas.read_csv`, on lists like ImageNet's."""

import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
from timing import CLASSES, N, compare, header, ms, row

import xsampler as xs

# For each kind of file: its first line, the form of a row, and the layout.
FILES = {
    "`path label`": ("", "{} {}\n", {"column": 1, "delimiter": " ", "header": False}),
    "CSV": ("path,label\n", "{},{}\n", {"column": "label", "delimiter": ",", "header": True}),
    "CSV, paths in quotes": ("path,label\n", '"{}",{}\n', {"column": "label", "delimiter": ",", "header": True}),
    "CSV, weights that all differ": (
        "path,weight\n",
        "{},{}\n",
        {"column": "weight", "delimiter": ",", "header": True},
    ),
}
# A child inherits the peak that `resource` reports, but not this one. It exists only on Linux.
PEAK = "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"


def write(path, first, form, labels, values):
    with open(path, "w") as file:
        file.write(first)
        for number, (label, value) in enumerate(zip(labels.tolist(), values.tolist())):
            file.write(form.format(f"train/n{label:08}/n{label:08}_{number}.JPEG", value))


def peak(path, options):
    """The most memory that a new process has, if it only imports xsampler and reads the file."""
    code = f"import xsampler; xsampler.read_labels({path!r}, **{options!r}); {PEAK}"
    return f"{int(subprocess.check_output([sys.executable, '-c', code])) * 1024 / 1e6:,.0f} MB"


def measured(path, layout, options, rounds):
    def theirs(_):
        return pd.read_csv(path, sep=layout["delimiter"], header=0 if layout["header"] else None)

    own, other, ratio = compare(lambda _: xs.read_labels(path, **options), theirs, rounds)
    return ms(own), ms(other), f"{1 / ratio:.1f}", peak(path, options)


def report(rounds, only):
    header("File", "Layout", "`read_labels`", "`pandas.read_csv`", "Times as long", "Our peak")
    for size in (N, 10 * N):
        labels = np.sort(np.random.RandomState(0).randint(CLASSES, size=size))
        for kind, (first, form, layout) in FILES.items():
            name = f"{size:,} lines of {kind}"
            if only in name and (size == N or '"' not in form):
                with tempfile.TemporaryDirectory() as root:
                    path = f"{root}/labels.txt"
                    values = np.random.RandomState(0).rand(size) if "weight" in first else labels
                    write(path, first, form, labels, values)
                    least = {"column": "weight"} if "weight" in first else {}
                    assert np.array_equal(xs.read_labels(path, **least), values)
                    for how, options in (("found", least), ("stated", layout)):
                        row(name, how, *measured(path, layout, options, rounds if size == N else 1))
